"""Finding the slides, scans, features, masks and annotations in a folder."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pylorus.cohort.ids import input_id, kind_by_extension

_MASK_FOLDER = re.compile(r"masks?|segs?|segmentations?|labels(tr|ts)?", re.IGNORECASE)
MASK_ENDING = re.compile(r"[ _.-](mask|seg|segmentation|label|roi)$", re.IGNORECASE)
_SOP_CLASS = re.compile(rb"1\.2\.840\.10008\.5\.1\.4\.1\.1\.([\d.]+)")
_DICOM_KINDS = {b"77.1.6": "slide", b"481.3": "mask", b"66.4": "mask"}


class Found(NamedTuple):
    kind: str
    path: Path
    id: str


def kind_of_file(path: Path) -> str | None:
    """slide, image, features, ct, mask or annotation; None for any other file."""
    kind = kind_by_extension(path.name)
    return _dicom_kind(path) if kind in (None, "dicom") else kind


def scan(folder: Path) -> list[Found]:
    """Everything under the folder. A DICOM series counts once, as its folder."""
    found = list(_walk(Path(os.path.normpath(folder.absolute())), set(), top=True))
    # CLAM keeps each slide's features twice, and only the .h5 has coordinates.
    with_coordinates = {item.id for item in found if item.path.suffix == ".h5"}
    return [f for f in found if f.path.suffix != ".pt" or f.id not in with_coordinates]


def _walk(
    folder: Path, visited: set[Path], top: bool = False, in_results: bool = False
) -> Iterator[Found]:
    if (real := folder.resolve()) in visited:
        return
    visited.add(real)
    with os.scandir(folder) as listed:
        entries = sorted((e.name, e.is_dir()) for e in listed if not e.name.startswith((".", "~$")))
    names = {name for name, _ in entries}
    # Pictures beside our own results are thumbnails and figures.
    in_results = in_results or "excluded.csv" in names
    # Results that were replaced, and a map's own outlines, are nobody's inputs.
    if in_results and (folder / ".pylorus.json").exists():
        entries = [entry for entry in entries if entry[0] not in ("earlier", "qupath")]
    of_masks = not top and _MASK_FOLDER.fullmatch(folder.name)
    series = None
    for name, is_folder in entries:
        path = folder / name
        if is_folder:
            if f"{name}.mrxs" not in names and os.access(path, os.R_OK):
                yield from _walk(path, visited, in_results=in_results)
            continue
        kind, stem = kind_by_extension(name), input_id(name)
        if kind in (None, "dicom"):
            kind = _dicom_kind(path)
            if kind != "mask":
                series = series or kind
                continue
        elif kind == "image" and in_results:
            continue
        elif kind in ("image", "ct") and (of_masks or _named_as_mask(name, stem)):
            kind = "mask"
        yield Found(str(kind), path, stem)
    if series:
        yield Found(series, folder, input_id(folder))


def _named_as_mask(name: str, stem: str) -> bool:
    bare = _MASK_FOLDER.fullmatch(stem) or name.lower().endswith(".seg.nrrd")
    return bool(bare or MASK_ENDING.search(stem))


def _dicom_kind(path: Path) -> str | None:
    """The storage class stands in a file's first bytes, so no DICOM library is needed."""
    try:
        with path.open("rb") as stream:
            start = stream.read(1024)
    except OSError:
        return None
    named = kind_by_extension(path.name) == "dicom"
    if (named or start[128:132] == b"DICM") and (storage := _SOP_CLASS.search(start)):
        return _DICOM_KINDS.get(storage[1], "ct")
    return None
