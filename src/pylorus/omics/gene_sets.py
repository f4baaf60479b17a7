"""GMT files, and the over-representation of chosen genes in their sets."""

from collections.abc import Collection, Mapping
from pathlib import Path

import pandas as pd
from scipy.stats import hypergeom

from pylorus.core.errors import PylorusError
from pylorus.omics.matrix import gene_symbol
from pylorus.stats.multiple import adjusted

SMALLEST_SET, LARGEST_SET = 5, 500
_COLUMNS = ["gene_set", "measured", "hits", "expected", "genes"]


def read_gmt(path: Path) -> dict[str, set[str]]:
    """Each line is a name, a description and genes, with tabs between."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeError:
        raise PylorusError(f"{path.name} is not UTF-8 text. Give an unpacked .gmt file.") from None
    sets: dict[str, set[str]] = {}
    for line in lines:
        # Spreadsheets put quotes around cells.
        name, *rest = (" ".join(cell.split()).strip('"') for cell in line.split("\t"))
        # Enrichr writes a weight after each gene.
        if genes := {gene_symbol(cell.partition(",")[0]) for cell in rest[1:]} - {""}:
            sets.setdefault(name, set()).update(genes)
    if not sets:
        raise PylorusError(
            f"{path.name} holds no gene sets. Each line of a GMT file has a name, a description "
            "and then genes, separated by tabs."
        )
    return sets


def over_representation(
    chosen: Collection[str], measured: Collection[str], sets: Mapping[str, set[str]]
) -> pd.DataFrame:
    """Hypergeometric p and Benjamini-Hochberg q, with the measured genes as the universe.

    Sets without a hit stay in, because they were tested too.
    """
    universe = set(measured)
    wanted = universe.intersection(chosen)
    rows = []
    for name, genes in sets.items():
        if SMALLEST_SET <= (size := len(genes & universe)) <= LARGEST_SET:
            hits = sorted(genes & wanted)
            rows.append((name, size, len(hits), size * len(wanted) / len(universe), " ".join(hits)))
    if not rows:
        raise PylorusError(
            f"No gene set has from {SMALLEST_SET} to {LARGEST_SET} of the measured genes. "
            "Check that the sets and the expression table both use gene symbols."
        )
    table = pd.DataFrame(rows, columns=_COLUMNS)
    p = hypergeom.sf(table["hits"] - 1, len(universe), table["measured"], len(wanted))
    table.insert(4, "p", p)
    table.insert(5, "q", adjusted(p))
    return table.sort_values("p", kind="stable", ignore_index=True)
