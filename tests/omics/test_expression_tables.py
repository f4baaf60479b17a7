"""One expression table, laid out in different ways."""

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from pylorus.omics.expression import read_log_expression
from pylorus.omics.gene_sets import read_gmt

GENES = ["CXCL9", "IDO1", "MAX", "GZMB"]
VALUES = pd.DataFrame(
    {"P1": [15.5, 12.125, 14, 13], "P2": [16, 11.375, 13, 15], "P3": [14, 13.625, 12, 19.0]}, GENES
)
PLAIN = VALUES.rename_axis("gene").reset_index()
ENSEMBL = [f"ENSG0000013875{n}.5" for n in range(4)]


def before(**columns):
    return pd.DataFrame(columns).join(VALUES.reset_index(drop=True))


LAYOUTS = {
    "total row": pd.concat([PLAIN, pd.DataFrame([{"gene": "Total", **VALUES.sum()}])]),
    "unassigned reads": pd.concat([PLAIN, pd.DataFrame([{"gene": "__no_feature", "P1": 9e6}])]),
    "total column": PLAIN.assign(Sum=VALUES.sum(axis=1).to_numpy()),
    "genes last": PLAIN[["P1", "P2", "P3", "gene"]],
    "genes in the middle": PLAIN[["P1", "gene", "P2", "P3"]],
    "numbered rows": before(Nr=[1, 2, 3, 4], Gen=GENES),
    "GCT": before(Name=ENSEMBL, Description=GENES),
    "annotated": before(gene_id=ENSEMBL, chr="4", start=9, end=99, kind="coding", symbol=GENES),
    "remarks": PLAIN.assign(QC="checked"),
    "samples as rows": VALUES.T.assign(Total=99, patient=VALUES.columns),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_same_matrix(tmp_path, layout):
    LAYOUTS[layout].to_csv(tmp_path / "a.csv", index=False)
    assert_frame_equal(read_log_expression(tmp_path / "a.csv"), VALUES)


def test_the_whole_table_shows_that_a_comma_is_a_decimal_mark(tmp_path):
    PLAIN.to_csv(tmp_path / "a.csv", index=False, sep=";", decimal=",")
    assert_frame_equal(read_log_expression(tmp_path / "a.csv"), VALUES)


def test_gene_sets_saved_with_quotes(tmp_path):
    (tmp_path / "a.gmt").write_text('"T cells, CD8"\t"na"\t"CD8A"\t"GZMB"\t\t\n')
    assert read_gmt(tmp_path / "a.gmt") == {"T cells, CD8": {"CD8A", "GZMB"}}
