"""From `--within` and `--tissue` to the options and rows that a command goes on with."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from pylorus.cohort.cohort import Cohort
from pylorus.cohort.companions import only_one, pair_by_name
from pylorus.cohort.folders import scan
from pylorus.cohort.ids import kind_by_extension
from pylorus.cohort.table import as_column
from pylorus.core.errors import PylorusError
from pylorus.core.options import RESTRICTION, PathArg, TableArg
from pylorus.core.recipe import Within
from pylorus.core.result import Result, folder_of


def restricted[T: Mapping[str, Any]](
    options: T, within: str | None, tissue: PathArg | Result | None
) -> T:
    """The options, with the restriction that every slide read under them will obey."""
    if within is None:
        if tissue is not None:
            raise PylorusError("--tissue needs --within, to say which of its classes to keep.")
        return options
    from pylorus.slides.restriction import Restriction
    from pylorus.slides.tissue_classes import class_key

    if not (name := class_key(str(within))):
        raise PylorusError("--within needs the name of a class of tissue, as in --within tumour.")
    restriction = Restriction(Within(name=name))
    if tissue is not None:
        from pylorus.learn.tiles.tissue_model import MappedRestriction

        restriction = MappedRestriction.load(name, Path(folder_of(tissue)).expanduser(), options)
    joined: Any = {**options, RESTRICTION: restriction}
    return joined


def with_annotations(
    cohort: Cohort, inputs: TableArg | Sequence[TableArg], options: Mapping[str, Any]
) -> Cohort:
    """Slides that come without a table take the annotation files that are named after them."""
    restriction, rows = options.get(RESTRICTION), cohort.rows
    if not restriction or restriction.within.tissue_model or "annotation" in rows:
        return cohort
    paths = list(rows.reindex(columns=["slide", "image"]).astype(object).bfill(axis=1)["slide"])
    paired = pair_by_name(filter(pd.notna, paths), dict.fromkeys(_annotation_files(inputs)))
    found = [
        only_one(paired[path], path, "annotation") if path in paired else None for path in paths
    ]
    return replace(cohort, rows=rows.assign(annotation=as_column(found, rows)))


def require_class(rows: pd.DataFrame, options: Mapping[str, Any]) -> None:
    """Call it on a whole cohort, since one shard may well lack the class."""
    if restriction := options.get(RESTRICTION):
        from pylorus.slides.inputs import pixel_inputs

        restriction.require_class(pixel_inputs(rows, options).values())


def has_pixels(rows: pd.DataFrame) -> bool:
    """Whether any row will be read from its pixels, having no ready features."""
    given = rows.reindex(columns=["slide", "image", "features"]).notna()
    return bool(((given["slide"] | given["image"]) & ~given["features"]).any())


def has_annotations(rows: pd.DataFrame) -> bool:
    return "annotation" in rows and bool(rows["annotation"].notna().any())


def _annotation_files(inputs: TableArg | Sequence[TableArg]) -> Iterator[Path]:
    """Anywhere in the folders that were given, and beside the slides that were given one by one."""
    sources = [inputs] if isinstance(inputs, str | PathLike | pd.DataFrame) else inputs
    paths = [Path(s).expanduser().absolute() for s in sources if isinstance(s, str | PathLike)]
    for folder in filter(Path.is_dir, paths):
        yield from (item.path for item in scan(folder) if item.kind == "annotation")
    slides = (p for p in paths if p.is_file() and kind_by_extension(p.name) in ("slide", "image"))
    for folder in {path.parent for path in slides}:
        yield from (f for f in folder.iterdir() if kind_by_extension(f.name) == "annotation")
