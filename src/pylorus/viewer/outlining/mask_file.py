"""The saved mask. Its header says which slices were drawn, so one write saves everything."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from pylorus.core.errors import InputError
from pylorus.core.settings import Frozen
from pylorus.ct.itk_files import read_itk, read_tags, write_nrrd
from pylorus.ct.lesion import Lesion
from pylorus.ct.volume import Volume
from pylorus.viewer.outlining.outline import Outline
from pylorus.viewer.outlining.stack import Stack
from pylorus.viewer.outlining.summary import Kind

_TAG = "pylorus_outline"
_NUMBER = re.compile(r"(?:number:|value:)?([1-9]\d{0,8})(?:\.0)?")


class _Record(Frozen, extra="ignore"):
    kind: Kind
    drawn: list[int]
    fill: bool
    scan: int  # its checksum


def write_mask(
    path: Path, lesion: Lesion, outline: Outline, kind: Kind, stack: Stack, label: str | None
) -> None:
    """It answers to the row's `label`, which the row's second outline may also need."""
    record = _Record(kind=kind, drawn=sorted(outline.drawn), fill=outline.fill, scan=stack.checksum)
    tags, voxels = {_TAG: record.model_dump_json()}, lesion.mask
    if label and (number := _NUMBER.fullmatch(label.strip())):
        voxels = voxels * np.min_scalar_type(int(number[1])).type(number[1])
    elif label:
        name = label.strip().removeprefix("name:")
        tags |= {"Segment0_Name": name, "Segment0_LabelValue": "1", "Segment0_Layer": "0"}
    write_nrrd(path, lesion.ct.holding(voxels), tags)


def saved_kind(path: Path) -> Kind:
    """From the header alone. A mask that another program saved again may have lost the record."""
    record = _record(read_tags(path).get(_TAG))
    return record.kind if record else Kind.UNKNOWN


def read_outline(path: Path, stack: Stack) -> Outline:
    image = read_itk(path)
    mask, ct = Volume.from_itk(image), stack.ct
    record = _record(image.GetMetaData(_TAG) if image.HasMetaDataKey(_TAG) else None)
    fits = mask.voxels.shape == ct.voxels.shape and np.allclose(
        mask.corners(), ct.corners(), rtol=0, atol=ct.spacing.min() / 10
    )
    if not fits or (record and record.scan != stack.checksum):
        raise InputError(
            f"{path} was drawn on another scan or series. Choose another folder with -o, or move "
            "that file away."
        )
    found = Outline.of(stack.view(mask.voxels != 0))
    if not record or not record.fill:
        return found
    drawn = {index: found.drawn[index] for index in record.drawn if index in found.drawn}
    resumed = replace(found, drawn=drawn, fill=True)
    # If it was corrected in another program, filling it again would undo that work.
    is_unchanged = all(
        np.array_equal(resumed.plane(index, True), found.plane(index, True))
        for index in {*resumed.saved, *found.saved}
    )
    return resumed if is_unchanged else found


def _record(text: str | None) -> _Record | None:
    try:
        return _Record.model_validate_json(text or "")
    except ValueError:
        return None
