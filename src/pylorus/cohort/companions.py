"""Pairing slides with their annotations, and images and scans with their masks."""

import filecmp
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pandas as pd

from pylorus.cohort.folders import MASK_ENDING, Found
from pylorus.cohort.ids import input_id, name_key, patient_key, without_uuid
from pylorus.cohort.owners import Owners
from pylorus.cohort.table import as_column
from pylorus.core.errors import listing
from pylorus.core.progress import note

_COMPANION = {"slide": "annotation", "image": "mask", "ct": "mask"}
# What browsers, Windows and macOS add to a second copy, and people to an export.
_COPY = re.compile(r"( ?\(\d+\)|( -)? copy( \d+)?)+$")
_EXPORT = re.compile(r"[ _.-]+(annotations?|anno|objects|qupath)$")


def with_companions(
    rows: pd.DataFrame, role: str, found: list[Found], owners: Owners
) -> pd.DataFrame:
    """Add the annotation or mask that is named after each input, or is alone with it."""
    companion = _COMPANION.get(role)
    if companion is None or companion in rows:
        return rows
    used = set(rows[role])
    kinds = {item.kind for item in found if item.path in used}
    inputs = [item.path for item in found if item.kind in kinds]
    files = [item.path for item in found if item.kind == companion]
    paired = pair_by_name(inputs, files)
    taken = {file for own in paired.values() for file in own}
    alone = _alone_together(inputs, set(files) - taken) if role == "ct" else {}
    paths = []
    for path, patient in zip(rows[role], rows["patient"], strict=True):
        own = [f for f in paired.get(path, []) if not _is_anothers(f, path, patient, owners)]
        own = own or [f for f in alone.get(path, []) if _may_be_of(f, patient, owners)]
        paths.append(only_one(own, path, companion))
    if any(paths) and (unused := sorted(set(files) - taken - set(paths))):
        names = listing((file.name for file in unused), 5)
        note(
            f"These {companion} files are not named after one {role} file, and are unused: {names}."
        )
    return rows.assign(**{companion: as_column(paths, rows)}) if any(paths) else rows


def pair_by_name(inputs: Iterable[Path], companions: Iterable[Path]) -> dict[Path, list[Path]]:
    """Each input's companions. Among inputs of one name, a companion goes to the nearest alone."""
    by_name: dict[str, list[Path]] = defaultdict(list)
    by_folder: dict[tuple[str, str], list[Path]] = defaultdict(list)
    for path in dict.fromkeys(inputs):
        for name in set(map(name_key, (path.name, input_id(path), without_uuid(input_id(path))))):
            by_name[name].append(path)
            for folder in set(path.parent.parts):
                by_folder[name, folder].append(path)
    paired = defaultdict(list)
    for file in companions:
        if not (name := next((n for n in _names(file) if n in by_name), "")):
            continue
        # The folder that the fewest of them share with it is the one that tells them apart.
        shared = (by_folder.get((name, folder)) for folder in file.parent.parts)
        namesakes = min(filter(None, shared), key=len, default=by_name[name])
        if len(namesakes) > 1:
            namesakes = [path for path in namesakes if path.parent == file.parent]
        if len(namesakes) == 1:
            paired[namesakes[0]].append(file)
    return paired


def only_one(files: Sequence[Path], path: Path, companion: str) -> Path | None:
    """None unless there is one file, or all are copies of one."""
    if all(filecmp.cmp(files[0], other, shallow=False) for other in files[1:]):
        return next(iter(files), None)
    note(
        f"{path.name} has {len(files)} {companion} files that differ "
        f"({listing(file.name for file in files)}), so none is used. Remove all but one, or name "
        f"it in the table's '{companion}' column."
    )
    return None


def _names(companion: Path) -> Iterator[str]:
    """What its input may be called, the likeliest first. `a.svs.geojson` gives `a.svs`."""
    yield (name := name_key(input_id(companion)))
    for ending in (_COPY, _EXPORT, MASK_ENDING):
        yield (name := ending.sub("", name))


def _is_anothers(file: Path, path: Path, patient: str, owners: Owners) -> bool:
    """A namesake in another patient's folder is that patient's, even if their input is absent."""
    return (
        owners.is_in_anothers_folder(file, patient)
        and owners.in_folders(file) != owners.in_folders(path)
        and owners.in_name(input_id(file)) != patient_key(patient)
    )


def _alone_together(scans: list[Path], masks: set[Path]) -> dict[Path, list[Path]]:
    """The masks inside each DICOM series, or else beside the only scan of a folder."""
    scans_in, masks_in = defaultdict(list), defaultdict(list)
    for scan in scans:
        scans_in[scan.parent].append(scan)
    for mask in sorted(masks):
        masks_in[mask.parent].append(mask)
    return {
        scan: masks_in[scan] or (masks_in[scan.parent] if len(scans_in[scan.parent]) == 1 else [])
        for scan in scans
    }


def _may_be_of(mask: Path, patient: str, owners: Owners) -> bool:
    """`tumour_mask` may be anyone's, but `P2_mask` is not P1's for want of another."""
    name = input_id(mask)
    if owner := owners.in_name(name):
        return owner == patient_key(patient)
    return not owners.looks_like_id(name)
