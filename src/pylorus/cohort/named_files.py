"""Finding the files that a table names, in a folder that may be laid out otherwise."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PureWindowsPath

from pylorus.cohort.folders import Found
from pylorus.cohort.ids import (
    barcode_site,
    file_name,
    input_id,
    name_key,
    patient_key,
    without_uuid,
)
from pylorus.cohort.owners import Owners, name_starts


def by_file_name(
    written: Sequence[str | None], patients: Sequence[str], files: Sequence[Found], owners: Owners
) -> list[list[Found]]:
    """Each row's file. No other stands in for one that is absent."""
    by_key = defaultdict(list)
    for item in files:
        for key in dict.fromkeys(_keys(item)):
            by_key[key].append(item)
    keys = [name_key(input_id(text)) if text else "" for text in written]
    rows_with = defaultdict(set)
    for key, text, patient in zip(keys, written, patients, strict=True):
        rows_with[key].add((_folders(text or ""), patient_key(patient)))
    matches = []
    for key, text, patient in zip(keys, written, patients, strict=True):
        items = by_key.get(key, []) if text else []
        items = [item for item in items if name_key(item.id) == key] or items
        if text and items:
            items = _likeliest(text, patient, items, owners, rows_with[key])
        matches.append(items)
    return matches


def _keys(item: Found) -> Iterator[str]:
    yield name_key(item.id)
    yield name_key(input_id(item.id))  # a.svs.h5
    # Tables give TCGA's names without their UUID, or only as far as the sample or the patient.
    if barcode_site(barcode := without_uuid(input_id(item.id))):
        yield name_key(barcode)
        if barcode.replace("-", "").isalnum():
            yield from (start for start in name_starts(barcode) if barcode_site(start))


def _likeliest(
    text: str,
    patient: str,
    items: list[Found],
    owners: Owners,
    namesakes: set[tuple[tuple[str, ...], str]],
) -> list[Found]:
    """Of files with the right name. `namesakes` are the folders and patients of rows that have it."""
    folders, own = _folders(text), patient_key(patient)

    def shared(item: Found) -> int:
        return len(set(folders) & set(_folders(str(item.path))))

    if len({written for written, _ in namesakes}) > 1:
        # Only their folders tell these rows' files apart.
        telling = set(folders) - set.intersection(*(set(written) for written, _ in namesakes))
        items = [item for item in items if telling <= set(_folders(str(item.path)))]
    if len(items) > 1 or len(namesakes) > 1 or own in folders:
        items = [item for item in items if not owners.is_in_anothers_folder(item.path, patient)]
    ranks = [
        (shared(item), name_key(item.path.name) == name_key(file_name(text))) for item in items
    ]
    return [item for item, rank in zip(items, ranks, strict=True) if rank == max(ranks)]


def _folders(path: str) -> tuple[str, ...]:
    return tuple(map(name_key, PureWindowsPath(path).parent.parts))
