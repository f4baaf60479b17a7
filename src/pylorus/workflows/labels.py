"""`labels`: pathway labels for each patient, from mutations and copy number."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from pylorus.cohort.cells import table_name
from pylorus.core.errors import PylorusError, listing
from pylorus.core.options import Names, PathArg, TableArg, split_names
from pylorus.core.result import Exclusion, Result
from pylorus.omics.alterations import Alterations
from pylorus.omics.copy_number import read_copy_number
from pylorus.omics.matrix import gene_symbol
from pylorus.omics.mutations import read_mutations
from pylorus.omics.pathways import (
    ALTERED,
    BUILT_IN,
    UNALTERED,
    Pathway,
    caveat_for,
    label_patients,
    read_pathways,
)
from pylorus.results.single_table import write_result_table


@dataclass(frozen=True, kw_only=True, repr=False)
class Labelled(Result):
    table: pd.DataFrame


def labels(
    mutations: TableArg,
    copy_number: TableArg | None = None,
    output: PathArg | None = None,
    *,
    pathways: TableArg | None = None,
    genes: Names | None = None,
) -> Labelled:
    """Label each patient as altered or unaltered in each pathway, and in each of `genes`."""
    lists = read_pathways(BUILT_IN if pathways is None else pathways)
    lists |= {f"{gene}_mutation": {gene: None} for gene in map(gene_symbol, split_names(genes))}
    wanted = {gene for pathway in lists.values() for gene in pathway}
    mutated = _covering(read_mutations(mutations, wanted), mutations, wanted)
    copies = None
    if copy_number is not None:
        copies = _covering(read_copy_number(copy_number, wanted), copy_number, wanted)
        if not copies.found.keys() & mutated.found.keys():
            raise PylorusError(
                f"The two files share no patient: one has {listing(mutated.found, 2)}, the other "
                f"{listing(copies.found, 2)}. Give the samples the same names in both."
            )
    table = label_patients(lists, mutated, copies)

    lines = [f"{len(table):,} patients.", *(_counts(table[name]) for name in lists)]
    lines += _uncovered(lists, mutated, copies)
    left_out = dict.fromkeys([*mutated.left_out, *(copies.left_out if copies else ())])
    reason = "It is normal tissue, or the patient's primary tumour was used instead."
    if left_out:
        lines.append(f"Normal and non-primary samples left out: {listing(left_out, 3)}.")
    if pathways is None:
        lines += filter(None, map(caveat_for, lists))
        lines.append(f"To change the gene lists, edit a copy of {BUILT_IN} and pass --pathways.")
    file = None if output is None else Path(output).expanduser()
    if file:
        write_result_table(file, table, (mutations, copy_number, pathways))
        lines.append(f"Labels: {file}")
    return Labelled(
        summary="\n".join(lines),
        output=file,
        excluded=tuple(Exclusion(sample, reason, failed=False) for sample in left_out),
        table=table,
    )


def _covering(assay: Alterations, source: TableArg, wanted: set[str]) -> Alterations:
    if not assay.genes():
        raise PylorusError(
            f"There is no tumour sample with a result for {listing(sorted(wanted), 3)} in "
            f"{table_name(source)}. Genes must be named by their symbols, such as TP53."
        )
    return assay


def _counts(column: pd.Series) -> str:
    altered, unaltered = (int((column == label).sum()) for label in (ALTERED, UNALTERED))
    missing = f", {count:,} missing" if (count := column.isna().sum()) else ""
    return f"  {column.name}: {altered:,} altered, {unaltered:,} unaltered{missing}"


def _uncovered(
    lists: Mapping[str, Pathway], mutated: Alterations, copies: Alterations | None
) -> list[str]:
    """What the labels could not take into account."""
    pairs = [pair for pathway in lists.values() for pair in pathway.items()]
    lines = []
    unclear = Counter(
        words for genes in mutated.unclear.values() for found in genes.values() for words in found
    )
    if unclear:
        named = listing((f"'{words}' ({count:,})" for words, count in unclear.most_common()), 20)
        lines.append(
            f"Pylorus does not know whether these variants alter the protein: {named}. A label "
            "that depends on one is left empty. To count them, give them a standard MAF class "
            "such as Missense_Mutation or Silent."
        )
    if absent := {gene for gene, _ in pairs} - mutated.genes():
        lines.append(f"No mutation data for {listing(sorted(absent), 20)}.")
    if copies is None:
        lines.append("No --copy-number was given, so only mutations count.")
    elif absent := {gene for gene, change in pairs if change} - copies.genes():
        lines.append(f"No copy number for {listing(sorted(absent), 20)}.")
    return lines
