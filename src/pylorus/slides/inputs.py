"""A slide or a plain image, with all that a cohort's row says about it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pylorus.core.cache import Stamp, fingerprint, stamps
from pylorus.core.errors import InputError
from pylorus.core.options import RESTRICTION
from pylorus.core.recipe import TISSUE_RULE, Within
from pylorus.slides.quality.marks import Mark
from pylorus.slides.reader import Slide, open_slide
from pylorus.slides.tissue import Tissue, find_tissue

if TYPE_CHECKING:
    import pandas as pd

    from pylorus.slides.restriction import Restriction

PIXEL_KINDS = ("slide", "image")
#: Starts every fingerprint. Raise it when some file is read as other pixels than before.
READER_VERSION = "2:"
_COMPANIONS = "artefacts", "annotation", "mask", "typemap", "tilmap"


@dataclass(frozen=True)
class Input:
    id: str
    kind: str  # "slide" or "image"
    path: Path
    mpp: float | None = None
    fallback_mpp: float | None = None
    artefacts: Path | None = None  # a GrandQC mask
    annotation: Path | None = None
    mask: Path | None = None
    typemap: Path | None = None
    tilmap: Path | None = None
    region: str | None = None  # on a microarray: this row's core, in the annotation
    restriction: Restriction | None = field(default=None, repr=False)  # from `--within`

    @property
    def within(self) -> Within | None:
        return self.restriction.within if self.restriction else None

    @property
    def is_core(self) -> bool:
        return bool(self.annotation and self.region)

    @property
    def is_scaled(self) -> bool:
        """An image of unknown scale is tiled in its own pixels."""
        needs_scale = self.kind == "slide" or self.is_core or self.restriction
        return bool(needs_scale or self.mpp or self.fallback_mpp)

    def open_slide(self) -> Slide:
        return open_slide(self.path, self.mpp, self.fallback_mpp)

    def fingerprint(self) -> str:
        """Of all that decides which pixels are read."""
        paths = self._paths()
        if missing := [path for path in paths if not path.exists()]:
            raise InputError(f"{missing[0]} is missing: check the path.")
        region = self.region if self.is_core else ""
        within = f" within {self.restriction.key}" if self.restriction else ""
        return f"{READER_VERSION}{'+'.join(map(fingerprint, paths))}{region}{within}"

    def stamps(self) -> list[Stamp]:
        """Far cheaper than the fingerprint, but changed by a move too."""
        return [each for path in self._paths() for each in stamps(path)]

    def stored_bytes(self) -> int:
        return sum(stamp.size for stamp in self.stamps())

    def _paths(self) -> list[Path]:
        mirax = self.path.suffix.lower() == ".mrxs" and self.path.with_suffix("").is_dir()
        pixels = self.path.with_suffix("") if mirax else self.path
        is_drawn = self.is_core or (self.within and not self.within.tissue_model)
        return [pixels, *filter(None, [self.artefacts, self.annotation if is_drawn else None])]

    def find_tissue(self, slide: Slide, rule: str = TISSUE_RULE) -> Tissue:
        """On a microarray only this row's, since the other cores are other patients'.

        Under a `restriction`, only its class.
        """
        tissue = find_tissue(slide, self.artefacts, rule)
        if self.annotation and self.region:
            tissue = _within_core(tissue, slide, self.annotation, self.region)
        return self.restriction.apply(self, slide, tissue) if self.restriction else tissue


def pixel_inputs(rows: pd.DataFrame, options: Mapping[str, Any]) -> dict[str, Input]:
    """Of the rows that have a slide or an image, by id."""
    columns = ["id", "mpp", "region", *PIXEL_KINDS, *_COMPANIONS]
    cells = rows.reindex(columns=columns).astype(object)
    inputs = {}
    for name, mpp, region, slide, image, *files in cells.where(cells.notna(), None).to_numpy():
        if slide or image:
            paths: Any = {k: Path(v) for k, v in zip(_COMPANIONS, files, strict=True) if v}
            kind = "slide" if slide else "image"
            rest = paths | {"region": region, "restriction": options.get(RESTRICTION)}
            inputs[name] = Input(name, kind, Path(slide or image), mpp, options.get("mpp"), **rest)
    return inputs


def all_have_a_scale(inputs: Iterable[Input]) -> bool:
    """Among slides, an image must find one. Among images, one without it leaves all without."""
    inputs = list(inputs)
    return any(each.kind == "slide" for each in inputs) or all(each.is_scaled for each in inputs)


def _within_core(tissue: Tissue, slide: Slide, annotation: Path, region: str) -> Tissue:
    import shapely

    from pylorus.slides.annotations import read_core
    from pylorus.slides.tissue_classes import cell_centres

    core = read_core(annotation, slide, region)
    shapely.prepare(core)
    xs, ys = cell_centres(tissue.marks.shape, slide.size)
    inside = shapely.contains_xy(core, xs[None, :], ys[:, None])
    return replace(tissue, marks=np.where(inside, tissue.marks, Mark.GLASS).astype(np.uint8))
