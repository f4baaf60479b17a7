"""One slide or image, open, with everything that can be laid over it."""

import math
import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pylorus.core.errors import InputError
from pylorus.core.units import Mpp
from pylorus.slides.formats import source as formats
from pylorus.slides.reader import Slide, open_slide
from pylorus.viewer.cases import ShownModel
from pylorus.viewer.folder import Folder
from pylorus.viewer.layers import Layer
from pylorus.viewer.layers.feature_maps import FeatureMaps
from pylorus.viewer.layers.model_maps import Offer, Palette, Setting, run_maps, stored_maps
from pylorus.viewer.layers.nuclei import NucleiLayer
from pylorus.viewer.layers.scales import Scales
from pylorus.viewer.layers.shares import TissueMask
from pylorus.viewer.moved import is_same
from pylorus.viewer.once import once
from pylorus.viewer.records import read_record
from pylorus.viewer.slide_tiles import TILE_PX, SlideTiles, Square, as_jpeg
from pylorus.viewer.sources import Viewable

if TYPE_CHECKING:
    from pylorus.slides.tissue import Tissue

_PATCH_PX = 160


class Scene:
    """Nothing that it holds refers back to it, so its memory is freed as soon as it is dropped."""

    def __init__(
        self,
        folder: Folder,
        models: Sequence[ShownModel],
        source: Viewable,
        palette: Palette,
        scales: Scales,
    ) -> None:
        self.folder, self.source, self.palette = folder, source, palette
        self.files = folder.moved.files(source)
        self._feature_maps = [FeatureMaps(folder, model) for model in models]
        self.has_pixels = source.kind != "features"
        self.slide, self.scaled = self._open() if self.has_pixels else self._blank()
        # Requests may still be reading when the scene is dropped, so the last of them closes it.
        weakref.finalize(self, self.slide.close)
        self.tiles = SlideTiles(self.slide)
        self.offers = [
            offer._replace(load=once(offer.load)) for offer in self._offers(models, scales)
        ]
        self._stain: Any = next(
            (each for each in folder.setting("stain") if each.get("reference")), {}
        )
        self._normalise = once(
            partial(_normaliser, self._stain, self.slide if self.scaled else None)
        )

    def describe(self) -> dict[str, Any]:
        path, kind = self.slide.path, self.source.kind
        recorded = f"{kind}_bytes" in self.source.cells
        changed = recorded and not is_same(self.source, kind, path)
        return {
            "size": self.slide.size,
            "mpp": self.slide.mpp if self.scaled else None,
            "tile": TILE_PX,
            "pixels": self.has_pixels,
            "layers": [{"group": o.group, "name": o.name, "model": o.model} for o in self.offers],
            "hint": self._hint(),
            "annotated": self._drawing is not None,
            "stain": self._stain.get("method"),
            "warning": f"{path.name} has changed since these results were made." if changed else "",
        }

    def layer(self, number: int) -> Layer:
        return self.offers[number].load()

    def tile(self, square: Square, normalised: bool) -> bytes:
        pixels = self.tiles.pixels(square)
        return as_jpeg(self._normalise()(pixels, 0, 0) if normalised else pixels)

    def colour_note(self) -> str:
        """Why normalising may change nothing, which normalisers pass over in silence."""
        if not self.scaled:
            return (
                "This file records no scale, so its stains cannot be measured as a whole. Each part "
                "is normalised alone, and may keep its original colours, above all when zoomed out."
            )
        level = max(0, math.ceil(math.log2(max(self.slide.size) / TILE_PX)))
        whole = self.tiles.pixels(Square(level, 0, 0))
        if (self._normalise()(whole, 0, 0) == whole).all():
            return (
                "Seen whole, this slide keeps its original colours: it has too little tissue, or "
                "its two stains could not be told apart."
            )
        return ""

    def patch(self, x: int, y: int, span: int) -> bytes:
        return as_jpeg(self.slide.read(x, y, span, _PATCH_PX))

    def annotations(self) -> dict[str, Any]:
        from pylorus.viewer.layers.annotations import outlines

        rules: Any = next(iter(self.folder.setting("annotations")), {})
        region = self.source.cells.get("region")
        return outlines(self._drawing, self.slide, rules, region, self.palette, self._is_of_nuclei)

    def _hint(self) -> str:
        """The command that would show more."""
        if any(m.recorded(self.source) and not m.features(self.source) for m in self._feature_maps):
            return (
                "A map is missing, since the tile features that it is made from are no longer where "
                "the run left them. The cache may have been cleared, or be on another machine. For "
                "a map, run pylorus predict and view that folder."
            )
        is_run = (self.folder.path / "models").is_dir()
        if is_run and not any(offer.group == "map" for offer in self.offers):
            return "This run keeps no map of it. For one, run pylorus predict and view that folder."
        if not is_run and self.folder.setting("groups"):  # of histotypes, in a resection
            return "For the specimen's map, run pylorus map on this folder and view the result."
        return ""

    @property
    def _is_of_nuclei(self) -> bool:
        return any("outlined" in card.get("state", ()) for card in self.folder.cards.values())

    @property
    def _drawing(self) -> Path | None:
        # The masks that teach a nucleus model number each nucleus: they are not masks of classes.
        path = self.files.get("annotation") or (
            None if self._is_of_nuclei else self.files.get("mask")
        )
        return path if path and path.is_file() else None

    def _open(self) -> tuple[Slide, bool]:
        """A file whose scale is unknown or doubtful is still shown, measured in pixels."""
        path, number = self.files[self.source.kind], self.source.number
        try:
            return open_slide(path, number("mpp"), number("fallback_mpp")), True
        except InputError:
            return open_slide(path, mpp=1), False

    def _blank(self) -> tuple[Slide, bool]:
        """Glass as large as the map, for features whose slide is not known."""
        from pylorus.slides.features import read_features, tile_places

        paths = [
            self.files.get("features"),
            *(maps.features(self.source) for maps in self._feature_maps),
        ]
        path = next((path for path in paths if path and path.is_file()), None)
        if path is None and "features" in self.files:
            raise InputError(f"{self.files['features']} is gone, and the results name no slide.")
        features = read_features(path) if path else None
        if features is None or features.coords is None:
            raise InputError("The results name no slide for this case, and no places of tiles.")
        coords, span = tile_places(features)
        width, height = coords.max(0) + span
        level = formats.Level((int(width), int(height)), 1, (TILE_PX, TILE_PX), lambda *_: None)
        return Slide(
            path or Path(), formats.Source([level], lambda: None), Mpp(1)
        ), features.unit == "um"

    def _offers(self, models: Sequence[ShownModel], scales: Scales) -> Iterator[Offer]:
        folder, source, slide = self.folder, self.source, self.slide
        can_find = self.has_pixels and self.scaled
        tissue = once(partial(_find_tissue, slide, source, self.files)) if can_find else None
        setting = Setting(folder, source, slide, once(partial(_tissue_mask, tissue, slide)), scales)
        yield from stored_maps(setting, self.palette if folder.map_settings else None)
        yield from run_maps(setting, models, self.palette)
        for model in ["", *folder.cards]:
            if table := folder.file(model, source.id, "nuclei.csv"):
                summary = read_record(folder.file(model, source.id, "summary.json"))
                rules = summary.get("model", {})
                outlines = folder.file(model, source.id, "nuclei.geojson")
                yield Offer(
                    "nuclei", "Nuclei", partial(NucleiLayer, table, outlines, rules, slide), model
                )
        if tissue:
            yield Offer("tissue", "Tissue", partial(_tissue_layer, tissue, slide))


def _tissue_layer(tissue: Callable[[], Tissue], slide: Slide) -> Layer:
    from pylorus.viewer.layers.tissue import TissueLayer

    return TissueLayer(tissue(), slide.size)


def _tissue_mask(tissue: Callable[[], Tissue] | None, slide: Slide) -> TissueMask | None:
    try:
        return TissueMask(tissue().solid, slide.size) if tissue else None
    except InputError:
        return None


def _find_tissue(slide: Slide, source: Viewable, files: dict[str, Path]) -> Tissue:
    from pylorus.slides.inputs import Input

    drawn, region = files.get("annotation"), source.cells.get("region")
    item = Input(
        source.id,
        "slide",
        slide.path,
        artefacts=files.get("artefacts"),
        annotation=drawn,
        region=region,
    )
    return item.find_tissue(slide)


def _normaliser(stored: dict[str, Any], slide: Slide | None) -> Any:
    from pylorus.core.recipe import Stain
    from pylorus.slides.stain import fit_stain, tile_transform

    stain = Stain.parse(stored, "the model") if stored else fit_stain("macenko-slide")
    return tile_transform(stain, slide)
