"""Reading tile features: ours, TRIDENT's, CLAM's and STAMP's."""

import errno
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import mode
from typing import Any, Literal

import h5py
import numpy as np
from pydantic import Field

from pylorus.core.checksums import array_checksum, value_checksum
from pylorus.core.errors import InputError, PylorusError, listing
from pylorus.core.files import as_written
from pylorus.core.recipe import Recipe
from pylorus.core.settings import Frozen

FORMAT_VERSION = 1
MAX_VALUES = 2**31  # 8 GB: half a million tiles of 4,096 features
CHECKSUM = "checksum"
_UM_PER_PIXEL_AT_1X = 10
_STAMP_1_UM, _STAMP_1_PX = 256, 224


class Origin(Frozen):
    """What made a set of features. Only those whose origins match may share a model."""

    tool: Literal["pylorus", "trident", "stamp", "unknown"]  # CLAM's files say nothing
    dimensions: int
    encoder: str | None = None
    tile_um: float | None = None  # None also for our own images of unknown scale
    tile_px: int | None = None
    recipe: Recipe | None = None

    def matches(self, other: Origin) -> bool:
        if self.recipe and other.recipe:
            same_scale = self.tile_um == other.tile_um
            return same_scale and self.recipe.can_share_a_model(other.recipe)
        if self.tool == "stamp" and self.tile_um is None:  # A stored model may lack the size.
            return self == other.model_copy(update={"tile_um": None, "tile_px": None})
        return self == other

    def __str__(self) -> str:
        if self.recipe:
            scale = "" if self.tile_um else "; but from images with no mpp, so of unknown scale"
            return f"{self.dimensions} features from {self.recipe}{scale}"
        encoder = self.encoder or "an unrecorded encoder"
        tool = "" if self.tool == "unknown" else f" in {self.tool.upper()}"
        pixels = f" at {self.tile_px} px" if self.tile_px else ""
        tiles = f"; tiles of {self.tile_um:g} um{pixels}" if self.tile_um else ""
        return f"{self.dimensions} features from {encoder}{tool}{tiles}"


def shared_origin(origins: Mapping[str, Origin]) -> Origin:
    """That of all these inputs. The odd ones out are named."""
    commonest = mode(map(str, origins.values()))
    usual = next(origin for origin in origins.values() if str(origin) == commonest)
    odd = [name for name, own in origins.items() if not (usual.matches(own) and own.matches(usual))]
    if odd:
        raise PylorusError(
            f"The features are not all of one kind. Most have {usual}, but {odd[0]} has "
            f"{origins[odd[0]]}. Make these again, or remove them: {listing(odd)}."
        )
    return usual


class MadeFrom(Frozen):
    """The slide or image behind one of our files, and what was found in it."""

    path: str
    fingerprint: str
    key: str  # changes with the input, its scale and the recipe
    precision: str
    size: tuple[int, int]  # width and height, in level-0 pixels
    span: int  # a tile's width, in level-0 pixels
    mpp: float | None = None
    scanner: str | None = None
    quality: dict[str, float] = Field(default_factory=dict)


@dataclass(frozen=True)
class Features:
    values: np.ndarray  # N x D, float32
    origin: Origin
    coords: np.ndarray | None = None  # N x 2, each tile's top-left x and y
    span: float | None = None  # a tile's width
    unit: Literal["px", "um"] = "px"  # of coords and span: level-0 pixels, or STAMP's microns
    source: MadeFrom | None = None

    @property
    def is_sample(self) -> bool:
        return bool(self.weights[0] > 1)

    @property
    def weights(self) -> np.ndarray:
        """How many of the slide's tiles each of these stands for."""
        others = self.source.quality.get("tiles_not_sampled", 0) if self.source else 0
        return np.full(len(self.values), 1 + others / len(self.values))


def tile_places(features: Features) -> tuple[np.ndarray, float]:
    """Each tile's corner, and their side. CLAM records none, so the commonest step stands in."""
    coords = features.coords
    assert coords is not None
    if features.span:
        return coords, features.span
    steps = np.abs(np.diff(coords[np.lexsort(coords.T)], axis=0)).max(axis=1)
    sizes, counts = np.unique(steps[steps > 0], return_counts=True)
    return coords, float(sizes[counts.argmax()]) if len(sizes) else 1


def read_features(path: Path) -> Features:
    path = Path(path)
    if path.suffix.lower() == ".pt":
        values = _checked(_read_tensor(path), path)
        return Features(values, Origin(tool="unknown", dimensions=values.shape[1]))
    with _opened(path) as file:
        dataset = file.get("features", file.get("feats"))
        if not isinstance(dataset, h5py.Dataset):
            raise InputError(
                f"{path.name} holds no 'features' or 'feats', only: {listing(file) or 'nothing'}. "
                "Give the file of features, not that of tile positions."
            )
        values = _checked(dataset, path)
        count, dimensions = values.shape
        coords = _coords(file, count, path)
        if "pylorus_format" in file.attrs:
            recipe, source = _ours(file)
            if CHECKSUM in file.attrs and file.attrs[CHECKSUM] != content_checksum(file, values):
                raise InputError(
                    f"{path} is damaged: its numbers have changed since it was written. Copy it "
                    "again, or delete it and embed its slide again."
                )
            origin = _our_origin(recipe, source, dimensions)
            return Features(values, origin, coords, source.span, "px", source)
        if "feats" in file:
            return _stamp_features(path, file.attrs, values, coords)
        tiling = file["coords"].attrs if "coords" in file else {}
        origin = _trident_origin(dataset.attrs, tiling, dimensions)
        return Features(values, origin, coords, _value(tiling, "patch_size_level0"))


def read_header(path: Path) -> tuple[Recipe, MadeFrom] | None:
    """How one of our files was made, without reading its features. None for another tool's."""
    with _opened(path) as file:
        return _ours(file) if "pylorus_format" in file.attrs else None


def own_header(path: Path) -> tuple[Recipe, MadeFrom] | None:
    """As `read_header`, but None also for a file that is missing or cannot be read."""
    try:
        return read_header(path)
    except InputError:
        return None


def content_checksum(file: h5py.File, values: np.ndarray | None = None) -> str:
    """Of one of our files, less the names of its slide and encoder, which a move may change."""
    arrays = file["features"] if values is None else values, file["coords"]
    recipe = json.loads(file.attrs["recipe"]) | {"encoder": ""}
    source = json.loads(file.attrs["source"]) | {"path": ""}
    return value_checksum([*map(array_checksum, arrays), recipe, source])


def matches_checksum(path: Path) -> bool:
    """False also for a file that has none, or that cannot be read."""
    try:
        with _opened(path) as file:
            return bool(file.attrs[CHECKSUM] == content_checksum(file))
    except InputError:
        return False


def _our_origin(recipe: Recipe, source: MadeFrom, dimensions: int) -> Origin:
    return Origin(
        tool="pylorus",
        dimensions=dimensions,
        encoder=recipe.encoder,
        tile_um=recipe.tiling.size_um if source.mpp else None,
        tile_px=recipe.tiling.size_px,
        recipe=recipe,
    )


def magnification(mpp: float) -> float:
    return _UM_PER_PIXEL_AT_1X / mpp


@contextmanager
def _opened(path: Path) -> Iterator[h5py.File]:
    try:
        # Locks fail on many cluster file systems, and our own writes are atomic.
        with h5py.File(path, "r", locking=False) as file:
            if file.attrs.get("pylorus_format", 0) > FORMAT_VERSION:
                raise InputError(f"{path.name} was written by a newer Pylorus: upgrade to read it.")
            if any(_lies_elsewhere(file, name) for name in ("features", "feats", "coords")):
                raise InputError(
                    f"{path.name} points to data in other files, which are never followed. "
                    "Save the numbers in the file itself."
                )
            yield file
    except FileNotFoundError:
        raise InputError(f"There is no file {path}.") from None
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise InputError(f"{path} could not be read: {os.strerror(error.errno)}.") from error
        raise InputError(
            f"{path.name} is damaged, incomplete or not an HDF5 feature file. Copy it again."
        ) from error


def _lies_elsewhere(file: h5py.File, name: str) -> bool:
    """HDF5 can name any file or device on the reader's machine as a dataset's store."""
    if (link := file.get(name, getlink=True)) is None:
        return False
    if not isinstance(link, h5py.HardLink):
        return True
    return isinstance(data := file[name], h5py.Dataset) and bool(data.external or data.is_virtual)


def _ours(file: h5py.File) -> tuple[Recipe, MadeFrom]:
    source = MadeFrom.model_validate_json(file.attrs["source"])
    source = source.model_copy(update={"path": as_written(source.path)})
    return Recipe.model_validate_json(file.attrs["recipe"]), source


def _stamp_features(
    path: Path, root: Mapping[str, Any], values: np.ndarray, coords: np.ndarray | None
) -> Features:
    """STAMP 2 gives positions in microns. STAMP 1 gave pixels of the slide as it had resized it."""
    extractor, size = _value(root, "extractor"), _value(root, "tile_size")
    um, pixels = _value(root, "tile_size_um"), _value(root, "tile_size_px")
    if um or _value(root, "unit") == "um":
        um = um or size
    elif coords is not None and (size == _STAMP_1_PX or not (coords % _STAMP_1_PX).any()):
        um, pixels = _stamp_1_tile_um(path, extractor), _STAMP_1_PX
        coords = coords / pixels * um
    else:
        coords = None  # Their unit is unknown, so a map would mark the wrong places.
    origin = Origin(
        tool="stamp", dimensions=values.shape[1], encoder=extractor, tile_um=um, tile_px=pixels
    )
    return Features(values, origin, coords, origin.tile_um, "um")


def _stamp_1_tile_um(path: Path, extractor: str | None) -> float:
    """It noted its settings beside the features. STAMP 2 assumes the default, as we do without them."""
    with suppress(FileNotFoundError, ValueError, LookupError, TypeError):
        settings = json.loads(path.with_name("info.json").read_bytes())
        if settings["extractor"] == extractor:
            return float(settings["microns"])
    return _STAMP_1_UM


def _trident_origin(own: Mapping[str, Any], tiling: Mapping[str, Any], dimensions: int) -> Origin:
    encoder, power = _value(own, "encoder"), _value(tiling, "target_magnification")
    if not encoder and not power:
        return Origin(tool="unknown", dimensions=dimensions)
    pixels = _value(tiling, "patch_size")
    um = pixels * _UM_PER_PIXEL_AT_1X / power if pixels and power else None
    return Origin(
        tool="trident", dimensions=dimensions, encoder=encoder, tile_um=um, tile_px=pixels
    )


def _value(attributes: Mapping[str, Any], name: str) -> Any:
    value = np.asarray(attributes.get(name)).item()
    return value.decode() if isinstance(value, bytes) else value


def _checked(stored: Any, path: Path) -> np.ndarray:
    shape = stored.shape[1:] if stored.ndim == 3 and stored.shape[0] == 1 else stored.shape
    if not stored.size:
        raise InputError(f"{path.name} holds no tiles: no tissue was found when it was made.")
    if len(shape) not in (1, 2) or stored.dtype.kind not in "fiu":
        raise InputError(
            f"{path.name} holds {stored.dtype} of shape {stored.shape}, not tiles x features."
        )
    if stored.size > MAX_VALUES:
        raise InputError(f"{path.name} holds over {MAX_VALUES:,} numbers. Use larger tiles.")
    with np.errstate(over="ignore"):
        values = np.asarray(stored[()], dtype=np.float32).reshape(-1, shape[-1])
    if broken := int((~np.isfinite(values).all(axis=1)).sum()):
        raise InputError(
            f"{path.name} has NaN or infinite features in {broken} of {len(values)} tiles. "
            "Extract them again, in float32."
        )
    return values


def _coords(file: h5py.File, count: int, path: Path) -> np.ndarray | None:
    if "coords" not in file:
        return None
    if file["coords"].size == 2 * count:
        return file["coords"][()].reshape(count, 2)
    if count == 1:  # one vector for the slide, beside the positions of all its tiles
        return None
    raise InputError(
        f"{path.name} has features for {count} tiles but coords of shape {file['coords'].shape}. "
        "Make it again."
    )


def _read_tensor(path: Path) -> np.ndarray:
    import torch

    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    try:
        tensor = torch.load(path, map_location="cpu", weights_only=True)
        return tensor.detach().float().numpy()
    except Exception as error:
        raise InputError(
            f"{path.name} is not one plain tensor, and nothing else in a .pt file is safe to load. "
            "Use the .h5 file instead."
        ) from error
