"""Expression tables on a log scale."""

import numpy as np
import pandas as pd

from pylorus.cohort.cells import table_name
from pylorus.core.errors import PylorusError
from pylorus.core.options import TableArg
from pylorus.core.progress import note
from pylorus.omics.matrix import read_gene_matrix

_LARGEST_LOG = 50


def read_log_expression(source: TableArg) -> pd.DataFrame:
    """Genes by samples. Counts and TPM are logged; logs and z-scores are left as they are."""
    matrix = read_gene_matrix(source)
    if matrix.empty:
        raise PylorusError(f"{table_name(source)} names no genes. Give their symbols a column.")
    if matrix.min(axis=None) >= 0 and matrix.max(axis=None) > _LARGEST_LOG:
        note(f"{table_name(source)} is not on a log scale, so log2(value + 1) is used.")
        return np.log2(matrix + 1)
    return matrix
