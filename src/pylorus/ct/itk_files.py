"""NIfTI, NRRD and MHA files, and the pixels of single DICOM files, through ITK."""

import locale
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import SimpleITK as sitk

from pylorus.core.errors import InputError
from pylorus.core.files import atomic
from pylorus.ct.nifti import require_length, stated_positions
from pylorus.ct.volume import Volume, refuse_huge

HEADERS_ONLY = (".nhdr", ".mhd", ".hdr")  # Their voxels lie in a second file.


def read_itk(path: Path) -> sitk.Image:
    reader = sitk.ImageFileReader()
    try:
        with _name_for_itk(path) as name:
            reader.SetFileName(name)
            reader.ReadImageInformation()
            size = reader.GetSize()
            refuse_huge(np.prod(size, dtype=float), path.name)
            if np.prod(size[3:]) > 1:
                raise InputError(f"{path.name} holds several volumes {size}: save the one to use.")
            if _is_nifti(path, reader):
                start, bits = (float(reader.GetMetaData(key)) for key in ("vox_offset", "bitpix"))
                require_length(path, start + np.prod(size, dtype=float) * bits / 8)
            if len(size) > 3:
                reader.SetExtractSize([*size[:3], *[0] * len(size[3:])])
            return reader.Execute()
    except RuntimeError as error:
        raise InputError(_why_unread(path, str(error))) from None


def read_tags(path: Path) -> dict[str, str]:
    """What a file's header says, without reading its voxels."""
    reader = sitk.ImageFileReader()
    try:
        with _name_for_itk(path) as name:
            reader.SetFileName(name)
            reader.ReadImageInformation()
    except RuntimeError as error:
        raise InputError(_why_unread(path, str(error))) from None
    return {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}


def write_nrrd(path: Path, volume: Volume, tags: Mapping[str, str]) -> None:
    """Unlike NIfTI, NRRD keeps a position to full precision, and any tags."""
    image = volume.to_itk()
    for key, text in tags.items():
        image.SetMetaData(key, text)
    with atomic(path) as partial, _name_for_itk(partial) as name:
        sitk.WriteImage(image, name, useCompression=True, compressionLevel=1)


def volume_of(image: sitk.Image, path: Path) -> Volume:
    """With the file's other position too, if it is NIfTI and states two that disagree."""
    volume = Volume.from_itk(image)
    for affine in stated_positions(path) if _is_nifti(path, image) else ():
        steps = affine[:, 2::-1].T
        if (spacing := np.linalg.norm(steps, axis=1)).all():
            other = Volume(volume.voxels, spacing, affine[:, 3], steps / spacing[:, None])
            if np.abs(other.corners() - volume.corners()).max() > volume.spacing.min():
                return replace(volume, other_position=other)
    return volume


def _is_nifti(path: Path, header: sitk.Image | sitk.ImageFileReader) -> bool:
    return ".nii" in path.name.lower() and "nifti_type" in header.GetMetaDataKeys()


@contextmanager
def _name_for_itk(path: Path) -> Iterator[str]:
    """ITK takes names in UTF-8, and hands them to the C library as they are."""
    name = str(path)
    if sys.platform == "win32":
        locale.setlocale(locale.LC_CTYPE, ".UTF-8")
        yield name
    elif name == name.encode(errors="replace").decode():
        yield name
    else:
        with TemporaryDirectory() as folder:
            link = Path(folder, path.name.encode(errors="replace").decode())
            link.symlink_to(path.absolute())
            yield str(link)


def _why_unread(path: Path, cause: str) -> str:
    """ITK fails alike on a broken file and on a sound one that it does not support."""
    if "orthonormal" in cause:
        return (
            f"The axes of {path.name} are not at right angles, from a tilted gantry or from "
            "rounding. Resample it upright, and its mask with it."
        )
    remedies = ["If it is incomplete, copy it again."]
    if path.suffix.lower() in HEADERS_ONLY:
        remedies.append("The second file, which holds its voxels, must lie beside it.")
    if sys.platform == "win32" and not str(path).isascii():
        remedies.append("On Windows, try a folder and a name that have only the letters A to Z.")
    remedies.append("If it opens in another program, save it from there as .nii.gz or .nrrd.")
    return f"{path.name} could not be read as NIfTI, NRRD, MHA or DICOM. {' '.join(remedies)}"
