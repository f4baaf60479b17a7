"""Gene lists, and the label that each gives a patient."""

from pathlib import Path

import pandas as pd

from pylorus.cohort.cells import table_name
from pylorus.cohort.roles import header_key
from pylorus.cohort.table import read_table
from pylorus.core.errors import PylorusError, listing, unknown
from pylorus.core.options import TableArg
from pylorus.omics.alterations import Alterations
from pylorus.omics.copy_number import AMPLIFIED, DELETED
from pylorus.omics.matrix import GENE_NAMES, gene_symbol

BUILT_IN = Path(__file__).with_name("pathways.csv")
ALTERED, UNALTERED = "altered", "unaltered"
_ROLES = {"oncogene": AMPLIFIED, "og": AMPLIFIED, "suppressor": DELETED, "tsg": DELETED}

#: Each gene, with the copy-number change that alters it; None where only mutations count.
Pathway = dict[str, str | None]


def read_pathways(source: TableArg = BUILT_IN) -> dict[str, Pathway]:
    table = read_table(source)
    columns = {header_key(name): column.tolist() for name, column in table.items()}
    genes = next((columns[name] for name in GENE_NAMES if name in columns), None)
    if "pathway" not in columns or genes is None:
        raise PylorusError(
            f"Gene lists need the columns pathway, gene and role, but {table_name(source)} has "
            f"{listing(table.columns)}."
        )
    roles = columns.get("role") or columns.get("ogtsg") or [None] * len(table)
    pathways: dict[str, Pathway] = {}
    for name, gene, role in zip(columns["pathway"], genes, roles, strict=True):
        if not name or not gene:
            raise PylorusError(
                f"In {table_name(source)}, '{name or gene}' lacks a pathway or gene."
            )
        key = (role or "").casefold().removeprefix("tumour ").removeprefix("tumor ")
        if key and key not in _ROLES:
            raise unknown(f"role for {gene} named", role, _ROLES)
        pathways.setdefault(name, {})[gene_symbol(gene)] = _ROLES.get(key)
    return pathways


def caveat_for(target_name: str) -> str:
    """What a report on this target must say of its labels; "" if there is nothing to say."""
    if header_key(target_name) != "metastaticpotential":
        return ""
    return (
        "The built-in 'metastatic_potential' label of `pylorus labels` rests on a model-written "
        "list of ten genes that has not been validated, and it does not say that a patient has or "
        "will develop metastases."
    )


def label_patients(
    pathways: dict[str, Pathway], mutations: Alterations, copies: Alterations | None
) -> pd.DataFrame:
    """A row for each patient: every pathway's label, then the evidence for each."""
    patients = sorted({*mutations.found, *(copies.found if copies else ())})
    labels, evidence = {}, {}
    for name, pathway in pathways.items():
        # Genes that a file has for nobody are reported once, rather than making everyone missing.
        sequenced = mutations.genes().intersection(pathway)
        profiled = {gene for gene in (copies.genes() if copies else ()) if pathway.get(gene)}
        verdicts = []
        for patient in patients:
            changes = _changes(patient, pathway, mutations, copies)
            gaps = _gaps(patient, sequenced, mutations, "not sequenced") or (
                "" if sequenced else "not sequenced"
            )
            if copies and not gaps:
                gaps = _gaps(patient, profiled, copies, "no copy number")
            gaps = _unclear(patient, pathway, mutations) or gaps
            verdicts.append((ALTERED, changes) if changes else (None if gaps else UNALTERED, gaps))
        labels[name] = [label for label, _ in verdicts]
        evidence[f"{name}_evidence"] = [text or None for _, text in verdicts]
    return pd.DataFrame({"patient": patients, **labels, **evidence}, dtype=object)


def _changes(
    patient: str, pathway: Pathway, mutations: Alterations, copies: Alterations | None
) -> str:
    mutated = mutations.found.get(patient, {})
    copied = copies.found.get(patient, {}) if copies else {}
    changes = []
    for gene, counts in pathway.items():
        found = [*mutated.get(gene, []), *(c for c in copied.get(gene, []) if c == counts)]
        changes += [f"{gene} {change}" for change in found]
    return "; ".join(changes)


def _unclear(patient: str, pathway: Pathway, mutations: Alterations) -> str:
    unclear = mutations.unclear.get(patient, {})
    variants = [f"{gene} '{words}'" for gene in pathway for words in unclear.get(gene, [])]
    return f"effect unknown: {', '.join(dict.fromkeys(variants))}" if variants else ""


def _gaps(patient: str, genes: set[str], assay: Alterations, words: str) -> str:
    untested = genes - assay.tested.get(patient, set())
    if not untested:
        return ""
    return words if untested == genes else f"{words}: {', '.join(sorted(untested))}"
