"""What the teaching page asks for. Every change is applied here, so two tabs cannot lose each other's."""

import shlex
import threading
import weakref
from collections.abc import Callable, Mapping
from itertools import count
from pathlib import Path
from typing import Any

import shapely

from pylorus.core.errors import PylorusError, listing, unknown
from pylorus.core.recipe import Tiling
from pylorus.learn.tiles.learner import TileLearner
from pylorus.report.taught import validation_of
from pylorus.slides.annotations.regions import IGNORE
from pylorus.slides.inputs import Input, pixel_inputs
from pylorus.slides.opened import OpenInput
from pylorus.slides.reader import Slide
from pylorus.viewer.once import Recent, once
from pylorus.viewer.slide_tiles import TILE_PX, SlideTiles
from pylorus.viewer.teaching.background import Background
from pylorus.viewer.teaching.learning import Estimate, Head
from pylorus.viewer.teaching.live_map import LiveMap
from pylorus.viewer.teaching.marks import Areas, Marks, areas_of, joined, painted, read_regions
from pylorus.viewer.teaching.places import Place, least_sure, most_like
from pylorus.viewer.teaching.reading import TileReader
from pylorus.viewer.teaching.slide import TaughtSlide
from pylorus.viewer.teaching.strokes import Stroke
from pylorus.viewer.teaching.workspace import Workspace

#: Stores a head as a model, given the slides that it learnt from.
type SaveModel = Callable[[TileLearner, Head, list[Input]], None]
_TOO_FEW_CLASSES = "Mark some tissue of at least two classes first."


class _Opened:
    """Requests may still be reading when it is dropped, so the last of them closes it."""

    def __init__(self, item: Input) -> None:
        self.input = OpenInput(item)
        self.squares = SlideTiles(self.input.slide)
        weakref.finalize(self, self.input.resources.close)


class Teaching:
    def __init__(
        self,
        workspace: Workspace,
        options: Mapping[str, Any],
        predicted: Mapping[str, Path],
        learner: Callable[[], TileLearner],
        save: SaveModel,
    ) -> None:
        """`predicted` gives files of regions by id. `learner` is called in the background."""
        self.workspace, self._save, self._lock = workspace, save, threading.RLock()
        patients = dict(zip(workspace.rows["id"], workspace.rows["patient"], strict=True))
        self.slides = [
            TaughtSlide(
                n,
                item,
                patients[name],
                Marks(workspace.files[n], item.annotation),
                predicted.get(name),
            )
            for n, (name, item) in enumerate(pixel_inputs(workspace.rows, options).items())
        ]
        self.opened = Recent[int, _Opened](lambda number: _Opened(self.slides[number].item), 4)
        # Near enough to size the brush. The encoder's own may take a download to learn.
        self._tile_um: float = options.get("tile_um") or Tiling.model_fields["size_um"].default
        self.wants_saving, self._saved = False, ""
        self._versions = count(1)
        self._version = 0
        self.background = Background(self, once(lambda: TileReader(learner())))
        self.background.start()

    def close(self) -> None:
        self.background.stop()
        self.opened.clear()

    def note_change(self) -> None:
        self._version = next(self._versions)

    def has_marks(self, slide: TaughtSlide) -> bool:
        return bool(slide.item.annotation or slide.marks.areas)

    def refresh(self, slide: TaughtSlide) -> Slide:
        """Bring its marks up to date with their file, and its tiles with its marks."""
        opened = self.opened(slide.number).input.slide
        with self._lock:
            slide.marks.refresh(opened)
            self._admit_classes(slide.marks.areas)
            if slide.tiles:
                slide.tiles.follow(slide.marks.areas)
        return opened

    def describe(self) -> dict[str, Any]:
        return {"name": self.workspace.path.name, "sources": [each.item.id for each in self.slides]}

    def open(self, source: int) -> dict[str, Any]:
        opened = self.refresh(self.slides[source])
        span = self._tile_um / opened.mpp
        return {
            "size": opened.size,
            "mpp": opened.mpp,
            "tile": TILE_PX,
            "pixels": True,
            "span": span,
        }

    def watch(self, source: int, box: str, version: str, marks: str) -> dict[str, Any]:
        """The page says what is on screen, and what it has. It is sent only what is newer."""
        left, top, right, bottom = map(float, box.split(","))
        self.background.look_at(self.slides[source], (left, top, right, bottom))
        return {} if int(version) == self._version else self.state(source, marks)

    def state(self, source: int, marks: str = "") -> dict[str, Any]:
        slide, version, background = self.slides[source], self._version, self.background
        self.refresh(slide)
        with self._lock:
            areas, colours, live = slide.marks.areas, self.workspace.colours, self._map(slide)
            counts = [each.tiles.counts for each in self.slides if each.tiles]
            classes = [
                {
                    "name": name,
                    "colour": colours[name],
                    "tiles": sum(own.get(name, 0) for own in counts),
                }
                for name in self.workspace.classes
            ]
            revision = f"{slide.marks.revision} {self.workspace.classes}"
            return {
                "version": version,
                "classes": classes,
                "revision": revision,
                "marks": None
                if marks == revision
                else [
                    {"colour": colours[name], "geometry": shapely.to_geojson(area)}
                    for name, area in areas.items()
                ],
                "map": live and live.describe(colours),
                "marked": [self.has_marks(each) for each in self.slides],
                "can_undo": slide.marks.last is not None,
                "has_predicted": slide.predicted is not None,
                "activity": background.activity,
                "problem": slide.problem or background.problem,
                "validation": background.head and validation_of(background.head.record),
                "saved": "It will be saved once all your marks have been studied."
                if self.wants_saving
                else self._saved,
            }

    def draw(self, source: int, name: str | None, stroke: Any) -> dict[str, Any]:
        """With no `name`, it erases."""
        slide = self.slides[source]
        with self._lock:
            opened = self.refresh(slide)
            if name is not None:
                self._require_class(name)
            shape, before = (
                Stroke.parse(stroke, "the mark").shape(opened.size),
                slide.tiles and slide.tiles.counts,
            )
            self._change(slide, painted(slide.marks.areas, shape, name))
            state = self.state(source)
        if name and slide.tiles and slide.tiles.counts == before:
            state["notice"] = (
                "That mark is kept, but it teaches nothing new: the model learns only from tiles "
                "of tissue that are at least half marked."
            )
        return state

    def undo(self, source: int) -> dict[str, Any]:
        slide = self.slides[source]
        with self._lock:
            opened = self.refresh(slide)
            self._admit_classes(slide.marks.last or {})
            slide.marks.undo(opened, self.workspace.colours)
            self._changed(slide)
        return self.state(source)

    def accept(self, source: int, predicted: bool) -> dict[str, Any]:
        """Take the `predicted` regions, or else the map, as marks wherever the slide has none."""
        slide = self.slides[source]
        with self._lock:
            opened = self.refresh(slide)
            if predicted and slide.predicted:
                offered = areas_of(read_regions(slide.predicted, opened))
            elif not predicted and (live := self._map(slide)):
                offered = live.outlines()
            else:
                raise PylorusError("This slide has no map to accept yet.")
            own, areas = joined(slide.marks.areas.values()), dict(slide.marks.areas)
            for name, area in offered.items():
                areas[name] = joined([area.difference(own), *filter(None, [areas.get(name)])])
            self.workspace.note_model_labelled(source)
            self._change(slide, {name: area for name, area in areas.items() if area.area > 0})
        return self.state(source)

    def add_class(self, source: int, name: str) -> dict[str, Any]:
        with self._lock:
            self._set_classes([*self.workspace.classes, self.workspace.checked_name(name)])
        return self.state(source)

    def rename_class(self, source: int, old: str, name: str) -> dict[str, Any]:
        with self._lock:
            marked, new = self._marked_with(old), self.workspace.checked_name(name, old)
            self._set_classes([new if each == old else each for each in self.workspace.classes])
            for slide in marked:
                opened = self.opened(slide.number).input.slide
                slide.marks.rename(old, new, opened, self.workspace.colours)
                self._changed(slide)
        return self.state(source)

    def remove_class(self, source: int, name: str) -> dict[str, Any]:
        with self._lock:
            if marked := [each.item.id for each in self._marked_with(name)]:
                raise PylorusError(
                    f"'{name}' is marked on {listing(marked)}. Erase its marks first."
                )
            self._set_classes([each for each in self.workspace.classes if each != name])
        return self.state(source)

    def places(self, source: int, x: str | None = None, y: str | None = None) -> list[Place]:
        """Those most like a point, or else those that the model is least sure of."""
        shown = self.slides[source]
        if x and y:
            return most_like(self.slides, shown, float(x), float(y))
        if not (estimate := self._estimate(shown)):
            raise PylorusError(_TOO_FEW_CLASSES)
        return least_sure(self.slides, estimate)

    def ask_to_save(self, source: int) -> dict[str, Any]:
        self.wants_saving = True
        self.background.wake()
        self.note_change()
        return self.state(source)

    def save_model(self, head: Head | None) -> None:
        try:
            if not head:
                raise PylorusError(_TOO_FEW_CLASSES)
            used = [each.item for each in self.slides if each.tiles and each.tiles.examples]
            self._save(self.background.reader().learner, head, used)
            path, here = self.workspace.path, Path.cwd()
            shown = shlex.quote(str(path.relative_to(here) if path.is_relative_to(here) else path))
            self._saved = f"The model is saved. Apply it with: pylorus predict {shown} SLIDES"
            if lost := [
                each.item.id for each in self.slides if each.problem and self.has_marks(each)
            ]:
                self._saved += f"\nThe marks on {listing(lost)} could not be used."
        except (PylorusError, OSError) as error:
            self._saved = f"The model was not saved. {error}"
        self.wants_saving = False

    def _estimate(self, slide: TaughtSlide) -> Estimate | None:
        return Estimate.fit(self.slides, slide, self.workspace.classes, self.background.head)

    def _map(self, slide: TaughtSlide) -> LiveMap | None:
        if slide.tiles and len(slide.tiles.coarse.rows) and (estimate := self._estimate(slide)):
            return LiveMap(estimate, slide.tiles)
        return None

    def _admit_classes(self, areas: Areas) -> None:
        if new := [name for name in areas if name not in (*self.workspace.classes, IGNORE)]:
            self._set_classes([*self.workspace.classes, *new])

    def _set_classes(self, classes: list[str]) -> None:
        self.workspace.classes = classes
        self.workspace.save()
        self.note_change()

    def _require_class(self, name: str) -> None:
        if name not in self.workspace.classes:
            raise unknown("class", name, self.workspace.classes)

    def _marked_with(self, name: str) -> list[TaughtSlide]:
        """Every file of marks is read first, so that nothing is changed if one cannot be."""
        self._require_class(name)
        for slide in filter(self.has_marks, self.slides):
            self.refresh(slide)
        return [each for each in self.slides if name in each.marks.areas]

    def _change(self, slide: TaughtSlide, areas: Areas) -> None:
        self._admit_classes(areas)
        slide.marks.change(areas, self.opened(slide.number).input.slide, self.workspace.colours)
        self._changed(slide)

    def _changed(self, slide: TaughtSlide) -> None:
        self.background.wake()
        self.refresh(slide)
        if self._saved.startswith("The model is saved"):
            self._saved = "The marks have changed since the model was saved."
        self.note_change()
        self.workspace.note_marks(slide.number)
