"""Protein-altering mutations, from a MAF file or a mutation matrix."""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple
from unicodedata import normalize

from pylorus.cohort.cells import Row, stream_table, table_name
from pylorus.cohort.roles import header_key
from pylorus.cohort.table import missing_words
from pylorus.core.errors import PylorusError
from pylorus.core.options import TableArg
from pylorus.core.progress import note
from pylorus.omics.alterations import Alterations, Call
from pylorus.omics.effects import alters_protein
from pylorus.omics.matrix import GENE_NAMES, SAMPLE_NAMES, are_names, gene_symbol, read_matrix

_CLASS_NAMES = (
    "variantclassification",
    "mutationtype",
    "consequence",
    "effect",
    "exonicfuncrefgene",
    "funcrefgene",
)
_PROTEIN_NAMES = ("hgvspshort", "proteinchange", "aminoacidchange", "hgvsp", "aachange")
_NOT_SOMATIC = ("germline", "wildtype", "loh", "uncalled")
_WILD_TYPE = re.compile(
    r"wt|wild([ _-]?type)?|0([.,]0*)?(%|e[-+]?0+)?|no?|false|none|neg(ative)?|-|no (alteration|mutation)|"
    r"(not |non-?|un)(mutated|mutant|altered)|not detected|野生型?|阴性",
    re.IGNORECASE,
)
_MUTATED = re.compile(
    r"\d*[.,]?\d+(%|e[-+]?\d+)?|y(es)?|true|mt|mut(ant|ated|ation)?|altered|pos(itive)?|\+|突变型?|阳性",
    re.IGNORECASE,
)
_CURATION = re.compile(r"\s*\((driver|vus|putative \w+|unknown significance)\)", re.IGNORECASE)
_UNCLEAR = "?"
_UNTESTED = missing_words(["NS", "NP", "ND", "not sequenced", "not profiled", "not tested"])


class _Columns(NamedTuple):
    gene: int
    sample: int
    kinds: list[int]
    proteins: list[int]
    status: list[int]


def read_mutations(source: TableArg, genes: Collection[str]) -> Alterations:
    header, rows = stream_table(source)
    keys = [header_key(name) for name in header]
    gene, sample, kinds, proteins, status = (
        [keys.index(name) for name in names if name in keys]
        for names in (GENE_NAMES, SAMPLE_NAMES, _CLASS_NAMES, _PROTEIN_NAMES, ["mutationstatus"])
    )
    if gene and sample and (kinds or proteins):
        columns = _Columns(gene[0], sample[0], kinds, proteins, status)
        return _from_maf(rows, genes, columns, table_name(source))
    if gene and (sample or kinds):
        raise PylorusError(
            f"{table_name(source)} looks like a MAF file, which needs the columns Hugo_Symbol, "
            "Tumor_Sample_Barcode and Variant_Classification."
        )
    return _from_matrix(source, genes)


def _from_maf(rows: Iterable[Row], genes: Collection[str], at: _Columns, file: str) -> Alterations:
    """A sample with any row was sequenced, for every gene."""
    samples: dict[str, None] = {}
    calls: list[Call] = []
    unclear, symbols = [], set()
    for row in rows:
        if name := row[at.sample].strip():
            samples[name] = None
        symbols.add(symbol := gene_symbol(row[at.gene]))
        if symbol not in genes or any(row[i].strip().casefold() in _NOT_SOMATIC for i in at.status):
            continue
        if not name:
            raise PylorusError(
                f"In {file}, a row for {symbol} has no sample. Name it in every row."
            )
        kinds = [cell for i in at.kinds if (cell := row[i].strip())]
        proteins = [
            row[i].strip() for i in at.proteins if row[i].strip().casefold() not in _UNTESTED
        ]
        # The first of these columns that says either way decides.
        verdicts = ((words, alters_protein(words)) for words in (*kinds, *proteins))
        words, alters = next((pair for pair in verdicts if pair[1] is not None), ("", None))
        if alters:
            calls.append((name, symbol, (proteins[0] if proteins else words).removeprefix("p.")))
        elif alters is None:
            unclear.append((name, symbol, [*kinds, *proteins, "no class"][0]))
    # Without gene symbols, nobody has a result: everyone would seem to be free of mutations.
    if symbols.intersection(genes) or are_names(list(symbols)):
        calls += [(name, symbol, "") for name in samples for symbol in genes]
    return Alterations.gather(calls, samples, unclear)


def _from_matrix(source: TableArg, genes: Collection[str]) -> Alterations:
    matrix = read_matrix(source, genes, numeric=False)
    cells = set(matrix.to_numpy().ravel())
    if wrong := sorted(cell for cell in cells if re.fullmatch(r"[-\u2212]\d[\d.,]*", cell.strip())):
        raise PylorusError(
            f"{table_name(source)} holds '{wrong[0]}', which is not a mutation. "
            "If it is a GISTIC table, pass it as --copy-number."
        )
    changes = {cell: _change(cell.strip()) for cell in cells}
    unknown = {cell for cell, change in changes.items() if change == _UNCLEAR}
    changes |= dict.fromkeys(unknown, "")
    blanks = [cell for cell in cells if not cell.strip()]
    if blanks and not any(_WILD_TYPE.fullmatch(cell.strip()) for cell in cells):
        note(f"{table_name(source)} never says WT or 0, so its empty cells are read as wild type.")
        changes |= dict.fromkeys(blanks, "")
    entries = [
        (sample, gene, cell)
        for gene, row in zip(matrix.index, matrix.to_numpy(), strict=True)
        for sample, cell in zip(matrix.columns, row, strict=True)
    ]
    calls = ((sample, gene, changes[cell]) for sample, gene, cell in entries)
    unclear = [(sample, gene, cell.strip()) for sample, gene, cell in entries if cell in unknown]
    return Alterations.gather(calls, matrix.columns, unclear)


def _change(cell: str) -> str | None:
    """The evidence to show: "" for none, and None for a gene that was not tested."""
    cell = _CURATION.sub("", normalize("NFKC", cell)).rstrip(".;")
    if cell.casefold() in _UNTESTED:
        return None
    if _WILD_TYPE.fullmatch(cell):
        return ""
    if _MUTATED.fullmatch(cell):
        return "mutated"
    if (alters := alters_protein(cell)) is None:
        return _UNCLEAR
    parts = [
        part for part in re.split(r"[\s,;]+", cell) if part and alters_protein(part) is not False
    ]
    return " ".join(part.removeprefix("p.") for part in parts) if alters else ""
