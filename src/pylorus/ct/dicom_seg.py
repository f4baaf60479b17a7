"""A DICOM-SEG's frames as voxels."""

from math import ceil
from typing import Any

import numpy as np
import pydicom
from pydicom import Dataset
from pydicom.uid import ImplicitVRLittleEndian

from pylorus.core.errors import InputError
from pylorus.ct.alignment import paint
from pylorus.ct.dicom import plane_axes, refuse_other_frame
from pylorus.ct.labels import Label, choose_label
from pylorus.ct.volume import Volume


def paint_segment(
    mask: np.ndarray, header: Dataset, ct: Volume, label: str | None, name: str
) -> None:
    is_map = header.SegmentationType == "LABELMAP"
    # Some versions of dcmqi give the kind of tissue as the label, and the name as the description.
    labels = [
        Label(
            int(part.SegmentNumber),
            *(str(part.get(tag) or "") for tag in ("SegmentLabel", "SegmentDescription")),
        )
        for part in header.SegmentSequence
        if part.SegmentNumber or not is_map  # A label map's background.
    ]
    number = labels[choose_label(labels, label, name)].number
    named = [str(s.get("SeriesInstanceUID")) for s in header.get("ReferencedSeriesSequence", [])]
    series = ct.series if ct.series in named else ""
    refuse_other_frame(header.get("FrameOfReferenceUID"), series, ct, name)

    def group(frame: Dataset, keyword: str) -> Any:
        for holder in (frame, *header.get("SharedFunctionalGroupsSequence", [])):
            if holder.get(keyword):
                return holder[keyword][0]
        raise InputError(
            f"{name} does not say where its frames lie or what they show (it has no {keyword}): "
            "export the outline as a label image."
        )

    frames = header.PerFrameFunctionalGroupsSequence
    origins = np.array(
        [group(f, "PlanePositionSequence").ImagePositionPatient for f in frames], float
    )
    normal = plane_axes(group(frames[0], "PlaneOrientationSequence").ImageOrientationPatient)[0]
    step = ct.spacing[np.abs(ct.axes @ normal).argmax()]
    gaps = np.diff(np.sort(origins @ normal))
    gaps = gaps[gaps > 0.01]
    unstated = step if series or not len(gaps) else gaps.min()
    for frame, origin, plane in zip(frames, origins, _planes(header, len(frames)), strict=True):
        if is_map:
            inside = plane == number
        elif group(frame, "SegmentIdentificationSequence").ReferencedSegmentNumber == number:
            inside = plane > header.get("MaximumFractionalValue", 1) / 2
        else:
            continue
        measures = group(frame, "PixelMeasuresSequence")
        axes = plane_axes(group(frame, "PlaneOrientationSequence").ImageOrientationPatient)
        stated = abs(measures.get("SpacingBetweenSlices") or unstated)
        # Some writers state the gap between the few slices that were drawn as the spacing.
        thickness = min(stated, max(step, measures.get("SliceThickness") or step))
        spacing = np.array([thickness, *measures.PixelSpacing], float)
        paint(mask, Volume(inside, spacing, origin, axes), ct, name)


def _planes(header: Dataset, count: int) -> np.ndarray:
    file = pydicom.dcmread(str(header.filename), force=True)
    shape, pixels = (count, 1, file.Rows, file.Columns), file.Rows * file.Columns
    syntax = file.file_meta.setdefault("TransferSyntaxUID", ImplicitVRLittleEndian).value
    # Frames of single bits should run on without a break, but some writers start each on a byte.
    padded, unbroken = count * ceil(pixels / 8), 2 * ceil(count * pixels / 16)
    if (
        file.BitsAllocated == 1
        and not syntax.is_compressed
        and len(file.PixelData) >= padded > unbroken
    ):
        rows = np.frombuffer(file.PixelData, np.uint8, padded).reshape(count, -1)
        return np.unpackbits(rows, 1, pixels, "little").reshape(shape)
    return file.pixel_array.reshape(shape)
