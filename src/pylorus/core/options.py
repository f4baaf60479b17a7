"""The keyword options that several commands share."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from pylorus.core.errors import unknown

if TYPE_CHECKING:
    import pandas as pd

    from pylorus.core.recipe import Within

#: The option under which a command passes on what `--within` asked for. No user gives it.
RESTRICTION = "restriction"

type PathArg = str | PathLike[str]
type TableArg = "PathArg | pd.DataFrame"
type Names = str | Sequence[str]


class TableOptions(TypedDict, total=False):
    clinical: TableArg
    files: PathArg
    column: Mapping[str, str] | Names
    sheet: str
    missing: Names


class PixelOptions(TypedDict, total=False):
    encoder: Names
    tile_um: float
    tile_px: int
    stain: str
    stain_reference: PathArg
    mpp: float
    device: str
    precision: Literal["auto", "float32"]


class CtOptions(TypedDict, total=False):
    series: str
    label: str


class ClusterOptions(TypedDict, total=False):
    cluster: str
    slurm: Mapping[str, Any] | Names


class SlideOptions(TableOptions, PixelOptions, ClusterOptions, total=False):
    pass


class Options(SlideOptions, CtOptions, total=False):
    tiles: int | str


def refuse_unknown(options: Mapping[str, Any], allowed: type) -> None:
    """Python does not check `**options` against its type, so a misspelt one would be ignored."""
    for name in options:
        if name not in allowed.__annotations__:
            raise unknown("option", name, allowed.__annotations__)


def within_of(options: Mapping[str, Any]) -> Within | None:
    restriction = options.get(RESTRICTION)
    return restriction.within if restriction else None


def split_names(names: Names | None) -> list[str]:
    """Accept `"age, sex"` as well as `["age", "sex"]`."""
    parts = names.split(",") if isinstance(names, str) else names or []
    return list(dict.fromkeys(part.strip() for part in parts if part.strip()))
