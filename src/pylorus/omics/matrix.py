"""Gene-by-sample matrices, whichever way round they were saved."""

import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice

import numpy as np
import pandas as pd

from pylorus.cohort.cells import Row, stream_table, table_name
from pylorus.cohort.columns import try_numbers
from pylorus.cohort.ids import barcode_site, is_normal_sample, patient_id, sample_type
from pylorus.cohort.roles import PATIENT_NAMES, header_key
from pylorus.cohort.table import missing_words
from pylorus.core.errors import PylorusError, listing
from pylorus.core.options import TableArg
from pylorus.core.progress import note

GENE_NAMES = (
    "hugosymbol",
    "hgncsymbol",
    "genesymbol",
    "genename",
    "externalgenename",
    "symbol",
    "gene",
    "genes",
    "generefgene",
    "基因",
    "geneid",
)
SAMPLE_NAMES = (
    "tumorsamplebarcode",
    "sampleid",
    "sample",
    "samplename",
    "studyid:sampleid",
    *PATIENT_NAMES,
)
# Headings, as `header_key` gives them, of columns that are neither a sample nor a gene.
_DESCRIPTIVE = re.compile(
    r"|#|no|id|index|row|unnamed:\d+|name|description|remarks?|notes?|comments?|pathway|altered|studyid|compositeelementref|"
    r"(entrez|ensembl|ncbi|locus|transcript|probe)(gene)?(id)?|(gene|transcript)?(bio)?type|"
    r"cytoband|chr|chrom|chromosome(name)?|(start|end)(position)?|strand|(gene|effective)?length"
)
# Rows and columns that sum up the others, and the reads that HTSeq and STAR could not assign.
_SUMMARY = re.compile(
    r"(grand |row |column )?(totals?|sum)([ _:].*)?|subtotal|mean|average|median|合计|总计|__\w+|"
    r"n_(unmapped|multimapping|nofeature|ambiguous)",
    re.IGNORECASE,
)
_WORD = re.compile(r"^(?!-?inf)[^\W\d]", re.IGNORECASE)
_TELLING_MARK = re.compile(r"-?(0,\d+|\d+,(\d\d?|\d{4,})|\d+(,\d{3})+[.,]\d+|\d+(\.\d{3})+,\d+)")
_NUMBER_OR_ENSEMBL = re.compile(r"[-+\u2212]?[\d.,]+(e[-+]?\d+)?|ENS[A-Z]*\d+\S*", re.IGNORECASE)
_COMMON_GENES = {"TP53", "ACTB", "GAPDH", "EGFR", "KRAS", "PIK3CA", "PTEN", "CD274", "CD8A"}
_MISSING = missing_words(["NP", "NS"])  # cBioPortal: not profiled, not sequenced


def read_gene_matrix(source: TableArg, genes: Collection[str] | None = None) -> pd.DataFrame:
    """Floats, genes by samples, NaN where missing. A gene with several rows gets their mean."""
    matrix = read_matrix(source, genes, numeric=True)
    if len(twice := matrix.index[matrix.index.duplicated()].unique()):
        note(f"Genes listed twice in {table_name(source)} are averaged: {listing(twice, 5)}.")
        matrix = matrix.groupby(level=0, sort=False).mean()
    return matrix


def by_patient(matrix: pd.DataFrame) -> pd.DataFrame:
    """Genes by patients: the mean of each one's tumour samples."""
    patients = tumour_patients(matrix.columns)
    kept = matrix.loc[:, matrix.columns.isin(list(patients))]
    names = kept.columns.map(patients)
    return kept.set_axis(names, axis=1) if names.is_unique else kept.T.groupby(names).mean().T


def tumour_patients(samples: Iterable[str]) -> dict[str, str]:
    """The patient of each sample that counts: no normals, and no metastasis beside a primary."""
    tumours = {name: patient_id(name) for name in samples if not is_normal_sample(name)}
    primary = {patient for name, patient in tumours.items() if sample_type(name) == 1}
    return {
        name: patient
        for name, patient in tumours.items()
        if patient not in primary or sample_type(name) in (1, None)
    }


def gene_symbol(text: str) -> str:
    """`tp53` and `TP53|7157` are both TP53."""
    return text.partition("|")[0].strip().upper()


def read_matrix(source: TableArg, genes: Collection[str] | None, numeric: bool) -> pd.DataFrame:
    """Genes by samples, duplicates kept. Only one row at a time is ever held as text."""
    header, rows = stream_table(source)
    head = list(islice(rows, 50))
    keys = [header_key(name) for name in header]
    key = _naming_column(keys, head, numeric)
    wide = _data_columns(header, head, key, numeric)
    if not head or not wide:
        raise PylorusError(f"{table_name(source)} is not a matrix of genes and samples.")
    wanted = None if genes is None else set(map(gene_symbol, genes))
    labels = [row[key].strip() for row in head]
    across = _genes_across([header[i] for i in wide], labels, keys[key], wanted or set())
    if across and wanted is not None:
        wide = [i for i in wide if gene_symbol(header[i]) in wanted]
    columns = [gene_symbol(header[i]) if across else header[i] for i in wide]

    # One row may not show whether 1,234 is a decimal, so each is read beside a cell that does.
    example = list(islice((r[i] for r in head for i in wide if _TELLING_MARK.fullmatch(r[i])), 1))
    index, values = [], []
    for name, row in _named_rows(chain(head, rows), key, across, wanted):
        cells = [row[i] for i in wide]
        index.append(name)
        values.append(_floats(cells + example, name, source)[: len(cells)] if numeric else cells)
    if keys[key] == "studyid:sampleid":  # cBioPortal's sample matrix
        index = [name.partition(":")[2] or name for name in index]
    array = np.array(values, dtype=float if numeric else object).reshape(len(index), len(wide))
    matrix = pd.DataFrame(array, index=index, columns=columns, dtype=array.dtype)
    return matrix.T if across else matrix


def _naming_column(keys: list[str], head: list[Row], numeric: bool) -> int:
    """The column that names each row: by its heading, unless another has the gene symbols."""
    headed = [keys.index(name) for name in (*GENE_NAMES, *SAMPLE_NAMES) if name in keys]
    # In a matrix of numbers, a column of names stands out whatever its heading.
    for i in (*headed, *(range(len(keys)) if numeric else ())):
        if keys[i] in SAMPLE_NAMES or are_names([row[i].strip() for row in head]):
            return i
    return headed[0] if headed else 0


def are_names(cells: list[str]) -> bool:
    """Rather than numbers, Ensembl ids, or a few words that recur."""
    filled = [cell for cell in cells if cell.casefold() not in _MISSING]
    return 2 * len({cell for cell in filled if not _NUMBER_OR_ENSEMBL.fullmatch(cell)}) > len(
        filled
    )


def _data_columns(header: Row, head: list[Row], key: int, numeric: bool) -> list[int]:
    """Those of samples or genes, on either side of the column that names the rows."""
    counted = [[str(n + first) for n in range(len(head))] for first in (0, 1)]
    found, textual = [], set()
    for i, heading in enumerate(header):
        name, cells = header_key(heading), [row[i].strip() for row in head]
        if i == key or name in (*GENE_NAMES, *SAMPLE_NAMES) or _DESCRIPTIVE.fullmatch(name):
            continue
        if _SUMMARY.fullmatch(heading) or (i < key and len(head) > 2 and cells in counted):
            continue
        found.append(i)
        filled = [cell for cell in cells if cell.casefold() not in _MISSING]
        if numeric and filled and all(_WORD.search(cell) for cell in filled):
            textual.add(i)
    # A table with nothing but text is kept, to be refused for what it holds.
    return [i for i in found if i not in textual] or found


def _named_rows(
    rows: Iterable[Row], key: int, samples: bool, wanted: set[str] | None
) -> Iterator[tuple[str, Row]]:
    for row in rows:
        name = row[key].strip() if samples else gene_symbol(row[key])
        if name in ("", "?") or _SUMMARY.fullmatch(name):
            continue
        if samples or wanted is None or name in wanted:
            yield name, row


def _genes_across(header: list[str], labels: list[str], corner: str, known: set[str]) -> bool:
    """Whether genes are the columns, by the strongest sign that there is."""
    known = known | _COMMON_GENES
    if any(map(barcode_site, labels)) or known.intersection(map(gene_symbol, header)):
        return True
    if any(map(barcode_site, header)) or known.intersection(map(gene_symbol, labels)):
        return False
    if corner in GENE_NAMES or labels[0].startswith("ENSG"):
        return False
    # Xena heads its column of genes "sample".
    if (corner in SAMPLE_NAMES and corner != "sample") or header[0].startswith("ENSG"):
        return True
    return _variety(header[:50]) > _variety(labels)


def _variety(names: list[str]) -> float:
    """Samples are numbered from a stem or two; genes have many."""
    return len({re.sub(r"[\d\W_]+", "", name) for name in names}) / len(names)


def _floats(cells: list[str], name: str, source: TableArg) -> np.ndarray:
    try:
        values = np.array(cells, dtype=float)
    except ValueError:
        text = [None if cell.strip().casefold() in _MISSING else cell for cell in cells]
        column = pd.Series(text, dtype=object, name=name)
        values = try_numbers(column).to_numpy()
        if len(wrong := column[np.isnan(values)].dropna()):
            raise PylorusError(
                f"{table_name(source)} should hold numbers, but row '{name}' has '{wrong.iloc[0]}'."
            ) from None
    return np.where(np.isfinite(values), values, np.nan)
