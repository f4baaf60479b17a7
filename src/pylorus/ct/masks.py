"""Reading an outline from a label image, an RTSTRUCT or a DICOM-SEG."""

import re
from pathlib import Path

import numpy as np

from pylorus.core.errors import InputError, listing
from pylorus.ct.alignment import paint, placed
from pylorus.ct.dicom import read_header, read_series
from pylorus.ct.dicom_seg import paint_segment
from pylorus.ct.itk_files import read_itk, volume_of
from pylorus.ct.labels import VOXEL_VALUE, Label, choose_label
from pylorus.ct.rtstruct import paint_structure
from pylorus.ct.volume import Volume

_NEARLY_WHOLE = 0.01  # A label stored with a rescale slope comes back as 0.99999999, or 1.004.


def read_mask(path: Path, ct: Volume, label: str | None = None) -> np.ndarray:
    """Which of the CT's voxels are outlined. `label` is a number or a structure's name."""
    mask = np.zeros(ct.voxels.shape, bool)
    files = sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]
    headers = [header for file in files if (header := read_header(file)) is not None]
    outlines = [header for header in headers if header.get("Modality") in ("RTSTRUCT", "SEG")]
    if len(outlines) > 1:
        names = listing(Path(str(header.filename)).name for header in outlines)
        raise InputError(f"{path.name} holds several outline files: name one of {names}.")
    if outlines:
        painter = paint_segment if outlines[0].Modality == "SEG" else paint_structure
        chosen = None if label and label.startswith(VOXEL_VALUE) else label
        painter(mask, outlines[0], ct, chosen, path.name)
    else:
        image = _label_image(path, bool(headers) or path.is_dir(), label)
        paint(mask, *placed(image, ct, path.name), path.name)
    if not mask.any():
        raise InputError(f"The outline in {path.name} is too small: it covers no voxel of the CT.")
    return mask


def _label_image(path: Path, is_dicom: bool, label: str | None) -> Volume:
    tags: dict[str, str] = {}
    if is_dicom:
        volume = read_series(path)
    else:
        image = read_itk(path)
        volume = volume_of(image, path)
        tags = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys() if "Segment" in key}
    layers = volume.voxels.reshape(*volume.voxels.shape[:3], -1)
    if (segment := _slicer_segment(layers, tags, label, path.name)) is not None:
        return volume.holding(segment)
    if layers.shape[3] > 1:
        raise InputError(f"{path.name} has {layers.shape[3]} channels: save it as a label image.")
    voxels = layers[..., 0]
    values = np.unique(voxels[voxels != 0])
    values = values[~np.isnan(values)]
    whole = np.round(values)
    if (
        not np.allclose(values, whole, 0, _NEARLY_WHOLE)
        or (whole < 0).any()
        or np.isinf(whole).any()
    ):
        raise InputError(
            f"{path.name} holds values from {values[0]:g} to {values[-1]:g}, not labels: "
            "threshold it, or check that the 'ct' and 'mask' columns are not swapped."
        )
    labels = [Label(int(number)) for number in np.unique(whole[whole > 0])]
    number = labels[choose_label(labels, label, path.name)].number
    return volume.holding((voxels.round() if voxels.dtype.kind == "f" else voxels) == number)


def _slicer_segment(
    layers: np.ndarray, tags: dict[str, str], label: str | None, file: str
) -> np.ndarray | None:
    """3D Slicer names its segments, and keeps those that overlap in separate layers.

    Before version 4.11, each segment had a layer to itself and no label value.
    """
    found = (re.fullmatch(r"Segment(\d+)_(ID|Name|LabelValue)", key) for key in tags)
    places = sorted({int(match[1]) for match in found if match})
    valued = all(f"Segment{place}_LabelValue" in tags for place in places)
    if not places or (not valued and len(places) != layers.shape[3]):
        return None
    labels = [
        Label(
            int(tags[f"Segment{place}_LabelValue"]) if valued else place + 1,
            tags.get(f"Segment{place}_Name", ""),
        )
        for place in places
    ]
    index = choose_label(labels, label, file)
    if not valued:
        return layers[..., index] != 0
    layer = int(tags.get(f"Segment{places[index]}_Layer", 0))
    return np.asarray(layers[..., layer] == labels[index].number)
