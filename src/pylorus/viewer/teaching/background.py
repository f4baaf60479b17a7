"""The work that goes on behind the page, in short steps, with what is on screen first."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING

import numpy as np

from pylorus.core.errors import InputError, PylorusError
from pylorus.viewer.teaching.learning import Examples, Head
from pylorus.viewer.teaching.reading import TileReader
from pylorus.viewer.teaching.slide import TaughtSlide, TaughtTiles

if TYPE_CHECKING:
    from pylorus.viewer.teaching.session import Teaching

# Tiles in one step, which on two cores takes under half a second.
_SCOUTED_AT_ONCE, _ENCODED_AT_ONCE = 256, 6
_OVERVIEW = 512  # tiles that the scout reads of a slide that is not open
# Tiles that the encoder reads of what is on screen: before other slides are looked over, and in all.
_FIRST_REFINED, _MOST_REFINED = 256, 1536
_WHOLE_SLIDES = 4  # whose features stay in memory
_RETRY_S, _GIVE_WAY_S, _FIRST_WAIT_S = 10, 0.4, 2

#: What is being done, for the page, and the doing of it.
type Step = tuple[str, Callable[[], None]]


class Background:
    def __init__(self, session: Teaching, reader: Callable[[], TileReader]) -> None:
        self._session, self.reader = session, reader
        self.activity, self.problem = "Starting", ""
        self.head: Head | None = None
        self._fitted_to: object = None
        self._shown = session.slides[0]
        self._box: tuple[float, ...] = 0, 0, np.inf, np.inf
        self._recent: deque[TaughtSlide] = deque()
        self._unkept: set[TaughtSlide] = set()
        self._wanted, self._stopping, self._resting_until = (
            threading.Event(),
            threading.Event(),
            0.0,
        )
        self._thread = threading.Thread(target=self._work, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def look_at(self, slide: TaughtSlide, box: tuple[float, ...]) -> None:
        if (slide, box) != (self._shown, self._box):
            self._shown, self._box = slide, box
            self._wanted.set()

    def wake(self) -> None:
        """After a change, which is first given the cores for a moment so that it shows at once."""
        self._resting_until = monotonic() + _GIVE_WAY_S
        self._wanted.set()

    def stop(self) -> None:
        self._stopping.set()
        self._wanted.set()
        self._thread.join()

    def _work(self) -> None:
        self._wanted.wait(
            _FIRST_WAIT_S
        )  # so that the page has its tissue before the cores are taken
        while not self._stopping.wait(max(0, self._resting_until - monotonic())):
            self._wanted.clear()
            try:
                self.activity, step = next(self._steps(), ("", self._wanted.wait))
                step()
                self.problem = ""
            except Exception as error:  # Nobody else would hear of it, and marking can go on.
                self.problem = (
                    str(error) if isinstance(error, PylorusError | OSError) else repr(error)
                )
                self._stopping.wait(_RETRY_S)
            self._session.note_change()
        for slide in list(self._unkept):
            self._keep(slide)

    def _steps(self) -> Iterator[Step]:
        """All that is left to do, with the most urgent first."""
        shown, slides = self._shown, self._session.slides
        yield from self._planning([shown])
        if shown.tiles and shown not in self._recent:
            yield "Opening the slide", partial(self._make_room, shown)
        yield from self._of_marks("coarse", slides)
        on_screen = shown.tiles.within(self._box) if shown.tiles else np.empty(0, int)
        if shown.tiles:
            for rows in (on_screen, shown.tiles.order):
                yield from self._reading(
                    "Looking over the tissue at low power", shown, "coarse", rows
                )
        yield from self._planning([each for each in slides if self._session.has_marks(each)])
        unread = next(self._of_marks("fine", slides), None)
        yield from self._fitting(is_complete=unread is None)
        yield from filter(None, [unread])
        if self._session.wants_saving:
            yield "Saving the model", partial(self._session.save_model, self.head)
        refining = partial(self._reading, "Refining the map at high power", shown, "fine")
        if self.head:
            yield from refining(on_screen[:_FIRST_REFINED])
        for slide in slides:
            yield from self._planning([slide])
            if slide.tiles:
                yield from self._reading(
                    f"Looking over {slide.item.id}", slide, "coarse", slide.tiles.order[:_OVERVIEW]
                )
        if self.head:
            yield from refining(on_screen[:_MOST_REFINED])
        for slide in list(self._unkept):
            yield "Storing features", partial(self._keep, slide)

    def _planning(self, slides: list[TaughtSlide]) -> Iterator[Step]:
        for slide in slides:
            if not (slide.tiles or slide.problem):
                yield f"Finding the tissue of {slide.item.id}", partial(self._on, slide, self._plan)

    def _plan(self, slide: TaughtSlide) -> None:
        slide.tiles = self.reader().plan(self._session.opened(slide.number).input)
        self._session.refresh(slide)
        if slide is not self._shown:
            _shed(slide.tiles)

    def _of_marks(self, kind: str, slides: list[TaughtSlide]) -> Iterator[Step]:
        for slide in (self._shown, *slides):
            if slide.tiles and slide.tiles.examples:
                power = "high" if kind == "fine" else "low"
                yield from self._reading(
                    f"Studying your marks at {power} power", slide, kind, slide.tiles.example_rows
                )

    def _reading(
        self, activity: str, slide: TaughtSlide, kind: str, rows: np.ndarray
    ) -> Iterator[Step]:
        if not slide.tiles or slide.problem:
            return
        left = rows[(getattr(slide.tiles, kind).places[rows] < 0) & ~slide.tiles.unreadable[rows]]
        if len(left):
            done = f"{activity}: {1 - len(left) / len(rows):.0%}"
            yield done, partial(self._on, slide, partial(self._read, kind, left))

    def _read(self, kind: str, rows: np.ndarray, slide: TaughtSlide) -> None:
        assert slide.tiles
        opened = self._session.opened(slide.number).input
        if kind == "fine":
            self.reader().encode(opened, slide.tiles, rows[:_ENCODED_AT_ONCE])
        else:
            self.reader().scout(opened, slide.tiles, rows[:_SCOUTED_AT_ONCE])
        self._unkept.add(slide)

    def _fitting(self, is_complete: bool) -> Iterator[Step]:
        """Once all the marks are read, and on the way whenever twice as many are."""
        workspace, marked = self._session.workspace, [s for s in self._session.slides if s.tiles]
        read = {
            (slide.number, name): slide.tiles.fine.among(rows).tolist()
            for slide in marked
            if slide.tiles
            for name, rows in slide.tiles.examples.items()
        }
        taught = read, list(workspace.classes), workspace.model_labelled
        enough = 2 * self.head.record["tiles"] if self.head else 4 * _ENCODED_AT_ONCE
        if taught != self._fitted_to and (is_complete or sum(map(len, read.values())) >= enough):
            yield "Learning from your marks", partial(self._fit, marked, taught)

    def _fit(self, slides: list[TaughtSlide], taught: object) -> None:
        examples, workspace = Examples.of(slides, "fine"), self._session.workspace
        classes, head = examples.classes(workspace.classes), None
        # A class that has just been renamed is known by neither name; the next step has it right.
        if len(classes) >= 2 and (examples.labels(classes) >= 0).all():
            head = Head.fit(self.reader().learner, examples, classes, workspace.model_labelled)
        self.head, self._fitted_to = head, taught

    def _make_room(self, shown: TaughtSlide) -> None:
        self._recent.append(shown)
        self._on(shown, partial(self._through_cache, TileReader.recall))
        if len(self._recent) > _WHOLE_SLIDES:
            self._keep(self._recent.popleft())

    def _keep(self, slide: TaughtSlide) -> None:
        if slide in self._unkept:
            self._unkept.remove(slide)
            self._on(slide, partial(self._through_cache, TileReader.keep))
        if slide.tiles and slide not in self._recent:
            _shed(slide.tiles)

    def _through_cache(self, move: Callable[..., None], slide: TaughtSlide) -> None:
        move(self.reader(), self._session.opened(slide.number).input, slide.tiles)

    @staticmethod
    def _on(slide: TaughtSlide, work: Callable[[TaughtSlide], None]) -> None:
        """One bad slide does not stop the others."""
        try:
            work(slide)
        except InputError as error:
            slide.problem = str(error)


def _shed(tiles: TaughtTiles) -> None:
    """Of a slide that is not open, only what learning and the search for places need stays in memory."""
    tiles.coarse = tiles.coarse.only(np.r_[tiles.order[:_OVERVIEW], tiles.example_rows])
    tiles.fine = tiles.fine.only(tiles.example_rows)
