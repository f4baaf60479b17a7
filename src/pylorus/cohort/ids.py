"""Ids: of files, of patients, and what a TCGA barcode says."""

import re
import unicodedata
from os import PathLike

# Formats that Pylorus cannot read are listed too, so that they fail with a reason.
EXTENSIONS = {
    "slide": "svs tif tiff ndpi mrxs scn bif vms vmu svslide avs czi kfb qptiff btf tf2 tf8 "
    "ome.tif ome.tiff ome.btf vsi isyntax sdpc tmap mds",
    "image": "png jpg jpeg bmp webp",
    "features": "h5 hdf5 pt",
    "ct": "nii nii.gz nrrd seg.nrrd nhdr mha mhd",
    "dicom": "dcm",
    "annotation": "geojson geojson.gz geojson.zip json json.gz xml ndpa",
}
_KIND_OF = {ending: kind for kind, endings in EXTENSIONS.items() for ending in endings.split()}
_EXTENSION = re.compile(rf"(?<=.)\.({'|'.join(map(re.escape, _KIND_OF))})$", re.IGNORECASE)
_NOT_UTF8 = re.compile("[\udc80-\udcff]")  # how Python holds such bytes of a file's name
_BARCODE = re.compile(
    r"TCGA[-._]([A-Z0-9]{2})[-._]([A-Z0-9]{4})(?![A-Z0-9])(?:[-._](\d\d))?", re.IGNORECASE
)


def file_name(path: str | PathLike[str]) -> str:
    """The last part of a path that was written on any system."""
    return str(path).replace("\\", "/").rstrip("/").rpartition("/")[2]


def input_id(path: str | PathLike[str]) -> str:
    """The file's name less its format's extension: `S-12.3.svs` is `S-12.3`."""
    name = _EXTENSION.sub("", file_name(path))
    return _NOT_UTF8.sub(lambda byte: f"%{ord(byte[0]) & 0xFF:02X}", name)


def kind_by_extension(name: str) -> str | None:
    found = _EXTENSION.search(name)
    return _KIND_OF[found[1].lower()] if found else None


def patient_id(text: str) -> str:
    """A TCGA barcode of any length is cut to its patient. Other ids stay as they are."""
    found = _BARCODE.match(text)
    return f"TCGA-{found[1]}-{found[2]}".upper() if found else text


def patient_key(text: str) -> str:
    """Equal for two ids that name the same patient."""
    return name_key(patient_id(text))


def name_key(text: str) -> str:
    """Equal in any letter case, and for Korean or accented names as macOS stores them."""
    return unicodedata.normalize("NFC", text).casefold()


def barcode_site(text: str) -> str | None:
    found = _BARCODE.match(text)
    return found[1].upper() if found else None


def without_uuid(name: str) -> str:
    """TCGA names a slide by its barcode, a dot and a UUID. Other names stay as they are."""
    return re.sub(r"\.[\da-f-]+$", "", name, flags=re.IGNORECASE) if barcode_site(name) else name


def sample_type(text: str) -> int | None:
    """A TCGA barcode's sample type: 1 is a primary tumour, 2-9 other tumours, 10 on not tumour."""
    found = _BARCODE.match(text)
    return int(found[3]) if found and found[3] else None


def is_normal_sample(text: str) -> bool:
    return (sample_type(text) or 0) >= 10
