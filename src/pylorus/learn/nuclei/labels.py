"""Reading a field's labelled nuclei: instance maps, drawn outlines or points."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import shapely
from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from pylorus.cohort.cells import is_table
from pylorus.cohort.columns import find_column, try_numbers
from pylorus.cohort.roles import header_key
from pylorus.cohort.spelling import tidy, value_key
from pylorus.cohort.table import mark_missing, read_table
from pylorus.core.errors import InputError, PylorusError, listing
from pylorus.learn.nuclei.detector import require_resolution
from pylorus.learn.nuclei.fields import (
    UNCLASSIFIED,
    Field,
    outlined_field,
    point_field,
    require_countable,
)
from pylorus.slides.annotations import read_nuclei, regions
from pylorus.slides.images import load_image
from pylorus.slides.opened import OpenInput, PixelMeasure
from pylorus.slides.reader import Slide

MAX_SIDE = 4096
_NO_CLASS = ("", "0", regions.UNCLASSIFIED, regions.IGNORE)
_CLASS_HEADINGS = ("class", "classification", "label", "type", "celltype")
_BARE_POINT = re.compile(r"\s*([+-]?[\d.,]+(e[+-]?\d+)?\s+){2}|\s*[\d.\s]*$", re.IGNORECASE)
_CLASS_NAME = re.compile(r"\w[\w +()/.-]{0,60}")  # nothing that a spreadsheet would run


@dataclass(frozen=True)
class LabelledField:
    """A field whose classes are positions in its own `names`."""

    field: Field
    names: list[str]

    def among(self, classes: Sequence[str]) -> Field:
        """The field with its classes as positions in a model's. Others count as unclassified."""
        known = {value_key(name): position for position, name in enumerate(classes)}
        known |= {name: position for position, name in enumerate(classes)}
        positions = [known.get(n, known.get(value_key(n), UNCLASSIFIED)) for n in self.names]
        return replace(self.field, classes=np.array([*positions, UNCLASSIFIED])[self.field.classes])


@dataclass(frozen=True)
class NucleusLabels(PixelMeasure[LabelledField]):
    renames: Mapping[str, str]
    model_mpp: float
    activity = "Reading labels"

    def take(self, opened: OpenInput) -> LabelledField:
        labels = opened.item.mask or opened.item.annotation
        assert labels is not None
        require_resolution(opened.slide, self.model_mpp)
        return read_labelled(opened.slide, labels, self.renames, opened.item.typemap)


def class_names(names: Iterable[str]) -> tuple[str, ...]:
    """The classes in order. Of spellings that differ only in case or a full stop, the plainest."""
    spellings = sorted({tidy(name) for name in names} - {""}, key=lambda n: (-len(n), n))
    return tuple(sorted({value_key(name): name for name in spellings}.values()))


def read_labelled(
    image: Slide, path: Path, renames: Mapping[str, str], typemap: Path | None = None
) -> LabelledField:
    if max(image.size) > MAX_SIDE:
        raise InputError(
            f"{image.path.name} is over {MAX_SIDE:,} pixels across. Every nucleus in a training "
            "field must be labelled, so export the labelled parts as images of their own."
        )
    suffix = path.suffix.lower()
    try:
        if suffix in (".mat", ".png", ".tif", ".tiff"):
            instances, types = _maps(path, typemap, image.size[::-1])
            codes, index = np.unique(types, return_inverse=True)
            labels = [str(code) for code in codes]
            types = np.where(types > 0, index.reshape(types.shape), UNCLASSIFIED)
            field = outlined_field(image, instances, types)
        elif is_table(path):
            centres, named = _points(path, image.size)
            codes, index = np.unique(named, return_inverse=True)
            labels, field = codes.tolist(), point_field(image, centres, index)
        else:
            labels, field = _drawn(path, image)
    except (OSError, ValueError, NotImplementedError, MatReadError) as error:
        raise InputError(
            f"{path.name} cannot be read as nuclei ({error}): export it again."
        ) from None
    return LabelledField(field, [_class_name(path, label.strip(), renames) for label in labels])


def _maps(path: Path, typemap: Path | None, shape: tuple[int, ...]) -> list[np.ndarray]:
    if path.suffix.lower() == ".mat":
        stored = loadmat(path, variable_names=["inst_map", "type_map"])
        if "inst_map" not in stored:
            raise InputError(f"{path.name} has no 'inst_map', which HoVer-Net's label files hold.")
        maps = [stored["inst_map"], stored.get("type_map", np.zeros(shape))]
    else:
        maps = [np.array(load_image(file)) if file else np.zeros(shape) for file in (path, typemap)]
    for found in maps:
        if found.shape != shape:
            raise InputError(
                f"The labels in {path.name} have the shape {found.shape}, but its image needs one "
                f"number for each of {shape} pixels: check that the two belong together."
            )
    instances, types = (found.astype(np.int64) for found in maps)
    numbered = np.unique(instances[instances != 0])
    if len(numbered) == 1 and cv2.connectedComponents((instances != 0).view(np.uint8))[0] > 3:
        raise InputError(f"{path.name} is a binary mask: give each nucleus a number of its own.")
    return [instances, types]


def _points(path: Path, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    try:
        table = _point_table(path)
        keys = {header_key(name).partition("(")[0] for name in table.columns}
        headings = [name for name in _CLASS_HEADINGS if name in keys]
        # Some other heading may hold the classes, which must not be dropped unsaid.
        if not {"x", "y"} <= keys or (not headings and len(keys) > 2):
            raise InputError(
                f"{path.name} needs the columns x, y and class, and has {listing(table.columns)}."
            )
        centres = np.column_stack([try_numbers(table[find_column(table, axis)]) for axis in "xy"])
        classes = [""] * len(table)
        if headings:
            named = table[find_column(table, headings[0])]
            # NumPy's savetxt writes the class 5 as 5.000e+00.
            codes = try_numbers(named).dropna().map("{:g}".format)
            written = named.mask(named.index.isin(codes.index), codes).fillna("").tolist()
            spelling = {value_key(name): name for name in class_names(written)}
            classes = [spelling.get(value_key(name), "") for name in written]
    except InputError:
        raise
    except PylorusError as error:
        raise InputError(f"{path.name} cannot be read as nuclei. {error}") from None
    if np.isnan(centres).any():
        row = table.iloc[np.isnan(centres).any(axis=1).argmax()].dropna()
        raise InputError(
            f"{path.name} has a row whose x or y is not a number ({listing(row)}): correct or "
            "remove it."
        )
    if not ((centres >= -1) & (centres <= np.add(size, 1))).all():
        raise InputError(
            f"{path.name} has points outside its image of {size[0]} x {size[1]} pixels: "
            "check that the two belong together."
        )
    return centres, np.array(classes, str)


def _point_table(path: Path) -> pd.DataFrame:
    """A table has headings. A .txt without any has BRCA-M2C's bare `y x class`."""
    if path.suffix.lower() == ".txt":
        lines = path.read_text("utf-8-sig").splitlines()
        lines = [line for line in lines if line.strip() and not line.startswith("#")]
        if not lines or _BARE_POINT.match(lines[0]):
            cells = [(x, y, name) for y, x, name in map(str.split, lines)]
            return mark_missing(pd.DataFrame(cells, columns=["x", "y", "class"], dtype=object), ())
    return read_table(path)


def _drawn(path: Path, image: Slide) -> tuple[list[str], Field]:
    """Outlines, if every nucleus has one; else the centres of all."""
    drawn = read_nuclei(path, image)
    shapes, source = shapely.get_parts([each.shape for each in drawn], return_index=True)
    require_countable(len(shapes))
    labels, classes = np.unique([drawn[index].label for index in source], return_inverse=True)
    if not (shapely.area(shapes) > 0).all():
        centres = shapely.get_coordinates(shapely.centroid(shapes)) - 0.5
        return labels.tolist(), point_field(image, centres, classes)
    instances = rasterise(shapes, image.size[::-1])
    types = np.r_[UNCLASSIFIED, classes][instances]
    return labels.tolist(), outlined_field(image, instances, types)


def rasterise(polygons: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Number the pixels whose centres each polygon covers, from 1. Smaller ones lie on top."""
    instances = np.zeros(shape, np.int32)
    bounds = np.clip(np.rint(shapely.bounds(polygons)), 0, shape[::-1] * 2).astype(int)
    for index in np.argsort(-shapely.area(polygons)):
        left, top, right, bottom = bounds[index]
        rows, columns = np.ogrid[top:bottom, left:right]
        inside = shapely.contains_xy(polygons[index], columns + 0.5, rows + 0.5)
        instances[top:bottom, left:right][inside] = index + 1
    return instances


def _class_name(path: Path, label: str, renames: Mapping[str, str]) -> str:
    """Empty for a nucleus that has no class."""
    if label in _NO_CLASS and label not in renames:
        return ""
    if label not in renames and label.isdecimal():
        raise PylorusError(
            f"{path.name} has the class {label}, which has no name"
            f"{f' (only {listing(renames)} have)' if renames else ''}. Under [nuclei] in --config, "
            'set classes = "consep", "glysac" or "brca-m2c", or a table such as {1 = "lymphocyte"}.'
        )
    name = renames.get(label, label)
    if not _CLASS_NAME.fullmatch(name):
        raise PylorusError(
            f"The class '{name}' in {path.name} needs a short name of letters, digits and spaces: "
            "rename it with `classes` under [nuclei] in --config."
        )
    return "" if name == regions.IGNORE else name
