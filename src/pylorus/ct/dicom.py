"""A DICOM series as one volume: sorted by position, in Hounsfield units, evenly spaced."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom import Dataset

from pylorus.core.errors import InputError, listing
from pylorus.ct.itk_files import read_itk
from pylorus.ct.volume import Volume, refuse_huge

# Scanners round positions, so a slice may lie this share of a step from its even place.
_ROUNDING = 0.1
_FIRST_TAG = re.compile(rb"[\x02\x08]\0[\0-\x18]\0([A-Z]{2}|[\x02-\x40]\0\0\0)")


def read_header(path: Path) -> Dataset | None:
    """All but the pixels, or None for a file that is not DICOM."""
    with path.open("rb") as stream:
        start = stream.read(132)
    # Older planning systems leave out the preamble, and begin with a tag of group 2 or 8.
    if start[128:] != b"DICM" and not _FIRST_TAG.match(start):
        return None
    return pydicom.dcmread(path, stop_before_pixels=True, force=True)


def read_series(path: Path, choice: str | None = None) -> Volume:
    """Read a folder or one file. `choice` is a series' number, UID or part of its description."""
    found: dict[str, dict[object, Dataset]] = defaultdict(dict)
    for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
        header = read_header(file) if file.is_file() else None
        if header is not None and _is_scan(header):
            series = found[header.get("SeriesInstanceUID") or ""]
            # Keyed so that a second copy of a file counts once.
            series[header.get("SOPInstanceUID"), str(header.get("ImagePositionPatient"))] = header
    if not found:
        raise InputError(f"{path.name} holds no DICOM slices: name a series' folder or a volume.")
    slices = _choose([list(series.values()) for series in found.values()], choice, path)
    if "PerFrameFunctionalGroupsSequence" in slices[0]:
        return _read_frames(slices, path)
    return _stack(slices, path)


def refuse_other_frame(frame: str | None, series: str, ct: Volume, name: str) -> None:
    """Some writers make up a frame of reference, so naming the CT's own series is proof enough."""
    if frame and ct.frame and frame != ct.frame and not (series and series == ct.series):
        raise InputError(
            f"{name} was drawn on another scan: its frame of reference is {frame}, and the CT's "
            f"is {ct.frame}. Give the series on which it was drawn."
        )


def plane_axes(orientation: list[float]) -> np.ndarray:
    across, down = np.array(orientation, float).reshape(2, 3)
    return np.array([np.cross(across, down), down, across])


def _is_scan(header: Dataset) -> bool:
    """Exports also hold scouts, dose reports, outlines and an index."""
    placed = "ImagePositionPatient" in header or "PerFrameFunctionalGroupsSequence" in header
    derived = header.get("Modality") in ("SEG", "RTDOSE")
    return placed and not derived and "LOCALIZER" not in (header.get("ImageType") or ())


def _choose(found: list[list[Dataset]], choice: str | None, path: Path) -> list[Dataset]:
    def names(series: list[Dataset]) -> list[str]:
        tags = ("SeriesNumber", "SeriesInstanceUID", "SeriesDescription")
        return [str(series[0].get(tag) or "").casefold() for tag in tags]

    chosen = found
    if choice is not None:
        wanted = choice.strip().casefold()
        chosen = [series for series in found if wanted in names(series)]
        if not chosen and not wanted.isdigit():
            chosen = [series for series in found if wanted in names(series)[2]]
    if len(chosen) == 1:
        return chosen[0]
    offered = listing(
        f"{series[0].get('SeriesNumber') or series[0].get('SeriesInstanceUID')} "
        f"'{series[0].get('SeriesDescription') or ''}' ({len(series)} files)"
        for series in chosen or found
    )
    problem = f"holds {len(chosen)} series" if chosen else f"has no series '{choice}'"
    raise InputError(
        f"{path.name} {problem}. Choose with --series or a 'ct_series' column from: {offered}."
    )


def _stack(slices: list[Dataset], path: Path) -> Volume:
    first = slices[0]
    shapes = [[s.Rows, s.Columns, *s.PixelSpacing, *s.ImageOrientationPatient] for s in slices]
    if np.ptp(np.array(shapes, float), axis=0).max() > 1e-3:
        raise InputError(f"The slices in {path.name} differ in size or direction: keep one stack.")
    refuse_huge(len(slices) * first.Rows * first.Columns, path.name)
    axes = plane_axes(first.ImageOrientationPatient)
    slices = sorted(slices, key=lambda s: np.array(s.ImagePositionPatient, float) @ axes[0])
    positions = np.array([s.ImagePositionPatient for s in slices], float)
    if len(slices) > 1:
        step = _even_step((positions - positions[0]) @ axes.T, float(first.PixelSpacing[0]), path)
    else:
        step = float(first.get("SliceThickness") or 1)
    planes = [_read_plane(header) for header in slices]
    if planes[0].ndim > 3:
        raise InputError(f"{path.name} holds colour pictures: export the original CT series.")
    spacing = np.array([step, *first.PixelSpacing], float)
    return _identified(Volume(np.concatenate(planes), spacing, positions[0], axes), first)


def _read_plane(header: Dataset) -> np.ndarray:
    """ITK decodes every compression and applies the slice's own slope and intercept."""
    plane = sitk.GetArrayFromImage(read_itk(Path(str(header.filename))))
    if header.get("PhotometricInterpretation") != "MONOCHROME1":
        return plane
    # That tag asks only for an inverted display, but ITK inverts the stored values.
    slope, intercept = (
        float(header.get("RescaleSlope", 1)),
        float(header.get("RescaleIntercept", 0)),
    )
    top = -1 if header.PixelRepresentation else 2**header.BitsStored - 1
    return np.asarray(slope * top + 2 * intercept - plane, np.float32)


def _identified(volume: Volume, header: Dataset) -> Volume:
    tags = ("FrameOfReferenceUID", "SeriesInstanceUID", "Modality")
    frame, series, modality = (str(header.get(tag) or "") for tag in tags)
    return replace(volume, frame=frame, series=series, modality=modality)


def _even_step(offsets: np.ndarray, pixel_mm: float, path: Path) -> float:
    depths = offsets[:, 0]
    gaps = np.diff(depths)
    if gaps.min() < 1e-3:
        raise InputError(
            f"{path.name} has several slices at one position, as when phases share a series: "
            "put each phase in its own folder."
        )
    step = float(gaps.mean())
    if np.abs(depths - step * np.arange(len(depths))).max() > _ROUNDING * step:
        raise InputError(
            f"{path.name} has missing slices or uneven spacing (gaps of {gaps.min():.3g} to "
            f"{gaps.max():.3g} mm): export the whole series again, or resample it to even slices."
        )
    if np.abs(offsets[:, 1:]).max() > pixel_mm / 2:
        raise InputError(f"{path.name} was scanned with a tilted gantry: resample it upright.")
    return step


def _read_frames(files: list[Dataset], path: Path) -> Volume:
    """Enhanced CT, which keeps a whole stack in one file."""
    import highdicom

    if len(files) > 1:
        raise InputError(f"{path.name} holds {len(files)} multi-frame files: name the one to use.")
    try:
        stack = highdicom.imread(str(files[0].filename)).get_volume(dtype=np.float32)
    except (RuntimeError, ValueError) as error:
        raise InputError(
            f"The frames in {path.name} cannot be read as one even stack ({error}): export one "
            "phase as ordinary DICOM slices, or as NRRD."
        ) from None
    spacing = np.array(stack.spacing)
    axes = (stack.affine[:3, :3] / spacing).T
    return _identified(
        Volume(np.asarray(stack.array), spacing, stack.affine[:3, 3], axes), files[0]
    )
