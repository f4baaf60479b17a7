import numpy as np
import pandas as pd
import pytest

import pylorus
from pylorus import PylorusError
from pylorus.cohort.cohort import read_cohort
from pylorus.cohort.labels import read_labels
from pylorus.omics.matrix import by_patient, read_gene_matrix
from pylorus.omics.pathways import caveat_for

P53 = pd.DataFrame({"Pathway": "p53", "Gene": ["TP53", "mdm2"], "OG_TSG": ["TSG", "OG"]})
MAF = """#version 2.4
Hugo_Symbol\tTumor_Sample_Barcode\tVariant_Classification\tHGVSp_Short
TP53\tTCGA-AA-0001-01A-11D\tMissense_Mutation\tp.R175H
TP53\tTCGA-AA-0001-01B-11D\tMissense_Mutation\tp.R175H
TP53\tTCGA-AA-0002-01A-11D\tSilent\tp.T125T
TP53\tTCGA-AA-0002-06A-11D\tNonsense_Mutation\tp.R213*
TTN\tTCGA-AA-0003-01A-11D\tMissense_Mutation\tp.A1V
TP53\tTCGA-AA-0003-11A-11D\tSplice_Site\t.
TP53\tTCGA-AA-0004-01A-11D\tSplice_Site\t.
"""


def verdicts(result):
    return result.table[["p53", "p53_evidence"]].to_numpy().tolist()


@pytest.fixture
def maf(tmp_path):
    (tmp_path / "study.maf").write_text(MAF)
    return tmp_path / "study.maf"


def test_maf_counts_non_silent_mutations_of_the_primary_tumour(maf):
    result = pylorus.labels(maf, pathways=P53)
    assert verdicts(result) == [
        ["altered", "TP53 R175H"],
        ["unaltered", None],
        ["unaltered", None],
        ["altered", "TP53 Splice_Site"],
    ]
    assert [item.id[8:15] for item in result.excluded] == ["0002-06", "0003-11"]


@pytest.mark.parametrize("turned", [False, True])
def test_matrices_either_way_round(turned):
    columns = list("abcdefg")
    mutations = pd.DataFrame(
        [
            ["R175H Y220=", "T125=", "WT", "NS", "WT", "NS", "WT"],
            ["WT"] * 3 + ["NS", "WT", "NS", "WT"],
        ],
        index=["TP53", "MDM2"],
        columns=columns,
    )
    copies = pd.DataFrame(
        [[0, 2, -2, 0, None, 0, 0], [0, -2, 0, 0, None, 2, 1], [0, 0, 0, 0, None, 0, 2]],
        index=["TP53", "MDM2", "MDM2"],
        columns=columns,
    )
    tables = [table.T if turned else table for table in (mutations, copies)]
    assert verdicts(pylorus.labels(*tables, pathways=P53)) == [
        ["altered", "TP53 R175H"],
        ["unaltered", None],
        ["altered", "TP53 deleted"],
        [None, "not sequenced"],
        [None, "no copy number"],
        ["altered", "MDM2 amplified"],
        ["altered", "MDM2 amplified"],
    ]


def test_an_empty_cell_is_untested_only_beside_a_word_for_wild_type():
    def labelled(*cells):
        matrix = pd.DataFrame({"sample": list("abc"), "TP53": cells})
        return pylorus.labels(matrix).table

    assert labelled("1", "0", "")["p53"].tolist() == ["altered", "unaltered", None]
    assert labelled("R175H", "", "")["p53"].tolist() == ["altered", "unaltered", "unaltered"]
    assert labelled("1", "0", "0")["pten"].tolist() == [None] * 3


def test_the_unvalidated_gene_list_carries_its_caveat(maf):
    caveat = caveat_for("Metastatic potential")
    assert "model-written" in caveat
    assert caveat in pylorus.labels(maf).summary
    assert caveat_for("p53") == ""


def test_wrong_files_are_explained(maf):
    def matrix(value, gene="TP53"):
        return pd.DataFrame({"Hugo_Symbol": [gene], "s1": [value]})

    for arguments, message in [
        ([matrix(-2)], "pass it as --copy-number"),
        ([maf, matrix(0.37)], "GISTIC calls are -2"),
        ([maf, matrix("R175H")], "should hold numbers"),
        ([maf, matrix(2)], "share no patient"),
        ([matrix(1, "ENSG00000141510")], "named by their symbols"),
        (
            [pd.DataFrame({"Hugo_Symbol": ["TP53"], "Tumor_Sample_Barcode": "a"})],
            "looks like a MAF",
        ),
    ]:
        with pytest.raises(PylorusError, match=message):
            pylorus.labels(*arguments)


def test_the_command_writes_a_clinical_table_and_destroys_nothing(cli, maf, tmp_path):
    (output := tmp_path / "labels.csv").write_text("mine")
    run = cli("labels", "--mutations", maf, "-o", output)
    assert run.status == 0
    assert "p53: 2 altered, 2 unaltered" in run.text
    assert (tmp_path / "labels.earlier-1.csv").read_text() == "mine"
    slides = pd.DataFrame({"patient": [f"TCGA-AA-000{n}-01Z-00-DX1" for n in (2, 1, 9)]})
    labels, classes = read_labels(read_cohort(slides, {"clinical": output}).rows["p53"])
    assert (labels.tolist(), classes[1]) == (["unaltered", "altered", None], "altered")
    (same := tmp_path / "maf.csv").write_text(MAF)
    assert "one of the inputs" in cli("labels", "--mutations", same, "-o", same).text


@pytest.mark.parametrize("turned", [False, True])
def test_expression_with_duplicate_genes_and_normal_samples(turned):
    samples = ["TCGA-AA-0001-01A", "TCGA-AA-0001-01B", "TCGA-AA-0001-11A", "TCGA-AA-0002-01A"]
    values = [[1, 3, 99, 5], [3, 5, 99, None], [0, 0, 99, 1]]
    table = pd.DataFrame(values, index=["cxcl9|4283", "CXCL9", "IDO1"], columns=samples)
    matrix = by_patient(read_gene_matrix(table.T if turned else table))
    assert matrix.to_dict("index") == {
        "CXCL9": {"TCGA-AA-0001": 3, "TCGA-AA-0002": 5},
        "IDO1": {"TCGA-AA-0001": 0, "TCGA-AA-0002": 1},
    }


def test_orientation_without_any_known_name():
    table = pd.DataFrame(np.eye(3), index=["IDO1", "GZMB", "PRF1"], columns=["P1", "P2", "P3"])
    assert list(read_gene_matrix(table.T).index) == list(read_gene_matrix(table).index)
    assert list(read_gene_matrix(table).index) == ["IDO1", "GZMB", "PRF1"]


def test_tp53_is_mutated_in_158_of_182_real_esca_samples(data):
    source = data / "tables/cbioportal/stad_esca_mutations.tsv"
    samples = pd.read_csv(source, sep="\t", usecols=["STUDY_ID", "SAMPLE_ID"])
    esca = samples["SAMPLE_ID"][samples["STUDY_ID"].str.startswith("esca")].str[:12]
    by_matrix, by_maf = (
        pylorus.labels(path, genes="TP53").table.set_index("patient")["TP53_mutation"]
        for path in (source, data / "tables/TCGA-ESCA.mc3.maf.gz")
    )
    assert by_matrix[esca].value_counts().to_dict() == {"altered": 158, "unaltered": 24}
    assert by_maf[esca].tolist() == by_matrix[esca].tolist()
