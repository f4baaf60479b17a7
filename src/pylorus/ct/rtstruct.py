"""An RTSTRUCT's contours as voxels."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from pydicom import Dataset

from pylorus.core.errors import InputError
from pylorus.ct.alignment import refuse_outside
from pylorus.ct.dicom import refuse_other_frame
from pylorus.ct.labels import Label, choose_label
from pylorus.ct.volume import Box, Volume

# In voxels: how far rounded coordinates may stray from a voxel's centre, and from a slice.
_OFF_CENTRE, _OFF_SLICE = 0.05, 0.2
_HAIR = np.array([1e-6, 3e-7]).reshape(2, 1, 1)
_HOLE_INSIDE = 0.95  # A smoothed hole may cross the contour around it a little.


def paint_structure(
    mask: np.ndarray, file: Dataset, ct: Volume, label: str | None, name: str
) -> None:
    closed: dict[int, list[Dataset]] = defaultdict(list)
    for region in file.get("ROIContourSequence", []):
        closed[int(region.ReferencedROINumber)] += [
            contour
            for contour in region.get("ContourSequence", [])
            if "CLOSED" in contour.get("ContourGeometricType", "") and "ContourData" in contour
        ]
    regions = [r for r in file.get("StructureSetROISequence", []) if closed[int(r.ROINumber)]]
    labels = [Label(int(r.ROINumber), str(r.get("ROIName") or "")) for r in regions]
    region = regions[choose_label(labels, label, name)]
    series = _series_drawn_on(file, ct)
    refuse_other_frame(region.get("ReferencedFrameOfReferenceUID"), series, ct, name)
    drawn = closed[int(region.ROINumber)]
    outlines = [points for points in map(_points, drawn) if len(points)]
    if not outlines:
        return
    points = np.concatenate(outlines)
    refuse_outside(points, ct, name, f"points from {points.min(0)} to {points.max(0)} mm")

    contours = [ct.patient_to_index(outline) for outline in outlines]
    tilt = np.max([np.ptp(contour, axis=0) for contour in contours], axis=0)
    # A contour of one or two points is flat along more than one axis.
    axis = int(tilt.round(1).argmin())
    if tilt[axis] > 0.5:
        raise InputError(
            f"The contours in {name} do not lie in the slices of this CT: give the series on "
            "which they were drawn."
        )
    depths = np.array([contour[:, axis].mean() for contour in contours])
    _refuse_other_slices(depths, series, ct, axis, name)

    rings = [np.delete(contour, axis, 1) for contour in contours]
    traced = all(np.abs(ring - ring.round()).max() < _OFF_CENTRE for ring in rings)
    exclusive = any("XOR" in contour.ContourGeometricType for contour in drawn)
    stack = np.moveaxis(mask, axis, 0)
    by_slice = defaultdict(list)
    for depth, ring in zip(depths, rings, strict=True):
        by_slice[round(depth)].append(ring)
    for index, on_slice in by_slice.items():
        if 0 <= index < len(stack):
            _paint_slice(stack[index], on_slice, traced, exclusive, name)


def _points(contour: Dataset) -> np.ndarray:
    data = contour.ContourData or []
    if isinstance(data, bytes):  # Too long for explicit DICOM's decimal strings.
        data = data.rstrip(b"\0 ").split(b"\\")
    return np.array(data, float).reshape(-1, 3)


def _series_drawn_on(file: Dataset, ct: Volume) -> str:
    """The CT's own series if the file names it; otherwise any that it names."""
    named = [
        str(series.get("SeriesInstanceUID") or "")
        for frame in file.get("ReferencedFrameOfReferenceSequence", [])
        for study in frame.get("RTReferencedStudySequence", [])
        for series in study.get("RTReferencedSeriesSequence", [])
    ]
    return ct.series if ct.series in named else next(iter(named), "")


def _refuse_other_slices(depths: np.ndarray, series: str, ct: Volume, axis: int, name: str) -> None:
    """A contour says nothing of the tissue between its own slice and the next."""
    offsets = depths - depths.round()
    gaps = np.diff(np.unique(depths.round(1)))
    between = np.ptp(offsets) > _OFF_SLICE or np.abs(offsets).max() > 2 * _OFF_SLICE
    thicker = series and ct.series and series != ct.series and len(gaps) and gaps.min() > 1.5
    if between or thicker:
        step = ct.spacing[axis]
        apart = f", {np.median(gaps) * step:.2g} mm apart," if len(gaps) else ""
        which = f" (--series {series})" if series and series != ct.series else ""
        raise InputError(
            f"The contours in {name}{apart} were not drawn on the slices of this CT, which are "
            f"{step:.2g} mm apart. Give the series on which they were drawn{which}, or export the "
            "outline as a label image."
        )


def _paint_slice(
    plane: np.ndarray, rings: Iterable[np.ndarray], traced: bool, exclusive: bool, name: str
) -> None:
    """Largest first: a contour within what is painted is a hole, and any other adds to it."""
    distinct = {np.unique(ring.round(2), axis=0).tobytes(): ring for ring in rings}
    shapes = [_filled(ring, plane.shape, traced) for ring in distinct.values()]
    for box, covered, interior in sorted(shapes, key=lambda shape: -shape[1].sum()):
        size, shared = covered.sum(), plane[box][covered].sum()
        if exclusive:
            plane[box] ^= covered
        elif shared <= size / 2:
            plane[box] |= covered
        elif shared >= min(_HOLE_INSIDE * size, size - 2):
            plane[box] &= ~interior
        else:
            raise InputError(
                f"In {name}, {shared / size:.0%} of one contour lies inside another of the same "
                "structure, so it could be a hole or an addition. Merge them in the planning "
                "system, or export the outline as a label image."
            )


def _filled(
    ring: np.ndarray, shape: tuple[int, ...], traced: bool
) -> tuple[Box, np.ndarray, np.ndarray]:
    """A box, the voxels in it that the contour covers, and those that it would clear as a hole.

    Contours `traced` from a label image, as by rt-utils, run through the centres of the
    structure's outermost voxels, around holes too.
    """
    import cv2
    import shapely

    low, high = (
        np.clip(end, 0, shape).astype(int) for end in (ring.min(0), ring.max(0).round() + 1)
    )
    box = tuple(map(slice, low, high, strict=True))
    if traced and (high > low).all():
        corners = [np.ascontiguousarray((ring.round() - low)[:, ::-1], np.int32)]
        covered = cv2.fillPoly(np.zeros(high - low, np.uint8), corners, 1)
        return box, covered > 0, cv2.polylines(covered.copy(), corners, True, 0) > 0
    polygon = shapely.Polygon(ring if len(ring) > 2 else None)
    # A hair to either side of each centre, or the channel to a keyhole would cut voxels out.
    sides = (np.mgrid[box] + sign * _HAIR for sign in (-1, 1))
    inside = np.logical_and(*(shapely.contains_xy(polygon, *side) for side in sides))
    return box, inside, inside
