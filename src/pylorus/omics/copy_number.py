"""High amplifications and deep deletions, from GISTIC's thresholded calls."""

from collections.abc import Collection

import numpy as np

from pylorus.cohort.cells import table_name
from pylorus.core.errors import PylorusError
from pylorus.core.options import TableArg
from pylorus.omics.alterations import Alterations
from pylorus.omics.matrix import read_matrix

AMPLIFIED = "amplified"
DELETED = "deleted"
# cBioPortal shows -1.5, a deletion of part of the gene, as a deep deletion.
_CHANGES = {2: AMPLIFIED, 1: "", 0: "", -1: "", -1.5: DELETED, -2: DELETED}
_ENOUGH_CALLS = 20


def read_copy_number(source: TableArg, genes: Collection[str]) -> Alterations:
    matrix = read_matrix(source, genes, numeric=True)
    values = matrix.to_numpy()
    if len(wrong := values[~np.isin(values, list(_CHANGES)) & ~np.isnan(values)]):
        raise PylorusError(
            f"{table_name(source)} holds {wrong[0]:g}, but GISTIC calls are -2, -1, 0, 1 or 2. "
            "Use all_thresholded.by_genes.txt, or cBioPortal's data_cna.txt."
        )
    known = values[~np.isnan(values)]
    if len(known) >= _ENOUGH_CALLS and known.min() >= 0 and (known == 2).mean() > 0.5:
        raise PylorusError(
            f"Most values in {table_name(source)} are 2, so it seems to count copies. Give GISTIC "
            "calls, in which 0 is normal and 2 is a high amplification."
        )
    calls = (
        (sample, gene, _CHANGES.get(value))
        for gene, row in zip(matrix.index, values.tolist(), strict=True)
        for sample, value in zip(matrix.columns, row, strict=True)
    )
    return Alterations.gather(calls, matrix.columns)
