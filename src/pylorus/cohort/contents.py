"""What an input holds, apart from its name, its times and the headers that carry them."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path

_SAMPLES, _SAMPLE_BYTES = 48, 4096
_HEADER_BYTES = 1 << 16
_DICOM_PIXELS = b"\xe0\x7f\x10\x00"
# MetaImage, detached NRRD and Hamamatsu's VMS are short texts that name the files of pixels.
_NAMING_SUFFIXES = (".mhd", ".nhdr", ".vms", ".vmu")
_NAMED = re.compile(r"^(?:ElementDataFile|data ?file|ImageFile[^=\n]*)\s*[=:] *(.+?)\s*$", re.M)
_NO_PIXELS = re.compile(r"\..*|dicomdir|.*\.(txt|json|xml|csv|ini|db|log|pdf|html?)", re.IGNORECASE)


def digest(path: Path, whole: bool) -> str:
    """Of the input's files in any order: of all their bytes, or else of samples."""
    digests = sorted(_file_digest(file, whole) for file in _files(path))
    return hashlib.sha256(b"".join(digests)).hexdigest()[:24]


def copies(paths: Iterable[Path], matters: Callable[[list[Path]], bool]) -> list[list[Path]]:
    """Groups of equal inputs. Sizes, then samples, then whole files are compared, each only within
    the groups that are left and that `matters` accepts."""
    groups = [list(dict.fromkeys(paths))]
    for key in (_sizes, lambda path: digest(path, False), lambda path: digest(path, True)):
        groups = [part for group in groups for part in _split(group, key) if matters(part)]
    return groups


def _split(paths: list[Path], key: Callable[[Path], Hashable]) -> list[list[Path]]:
    groups = defaultdict(list)
    for path in paths:
        try:
            found = key(path)
        except OSError:
            continue  # Its reader will say what is wrong with it.
        if found:
            groups[found].append(path)
    return [group for group in groups.values() if len(group) > 1]


def _sizes(path: Path) -> Hashable:
    """Falsy for an empty input. A new patient id lengthens every DICOM header alike."""
    files = _files(path)
    if len(files) == 1:
        return _gzip_checksum(files[0]) or files[0].stat().st_size
    sizes = sorted(file.stat().st_size for file in files)
    return any(sizes) and tuple(size - sizes[0] for size in sizes)


def _files(path: Path) -> list[Path]:
    suffix = path.suffix.lower()
    if suffix == ".mrxs" and path.with_suffix("").is_dir():
        path = path.with_suffix("")
    if path.is_dir():
        found = (file for file in path.rglob("*") if not _NO_PIXELS.fullmatch(file.name))
        return [file for file in found if file.is_file()]
    if suffix in _NAMING_SUFFIXES:
        with path.open("rb") as stream:
            names = _NAMED.findall(stream.read(_HEADER_BYTES).decode(errors="replace"))
        named = [path.parent / name for name in names]
        if named and all(map(os.path.isfile, named)):
            return named
    return [path]


def _gzip_checksum(file: Path) -> bytes:
    """A gzip file begins with a name and a time, and ends with its content's CRC and length."""
    if file.suffix.lower() != ".gz" or file.stat().st_size < 18:
        return b""
    with file.open("rb") as stream:
        stream.seek(-8, os.SEEK_END)
        return trailer if any(trailer := stream.read()) else b""


def _file_digest(file: Path, whole: bool) -> bytes:
    if checksum := _gzip_checksum(file):
        return checksum
    with file.open("rb", buffering=0) as stream:
        start = 0
        if stream.read(132)[128:] == b"DICM":
            start = 132 + max(stream.read(_HEADER_BYTES).find(_DICOM_PIXELS), 0)
        length = stream.seek(0, os.SEEK_END) - start
        stream.seek(start)
        if whole or length <= _SAMPLES * _SAMPLE_BYTES:
            return hashlib.file_digest(stream, "sha256").digest()
        sampled = hashlib.sha256(str(length).encode())
        for number in range(_SAMPLES):
            stream.seek(start + (length - _SAMPLE_BYTES) * number // (_SAMPLES - 1))
            sampled.update(stream.read(_SAMPLE_BYTES))
        return sampled.digest()
