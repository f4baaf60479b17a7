"""One row's outline as it changes. An edit takes effect only once it is on disk."""

import secrets
from collections import deque
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from pylorus.core.errors import InputError, PylorusError
from pylorus.ct.lesion import Lesion
from pylorus.ct.masks import read_mask
from pylorus.ct.preview import SOFT_TISSUE, suited_window
from pylorus.viewer.outlining.edits import Edit, Fill
from pylorus.viewer.outlining.mask_file import read_outline, write_mask
from pylorus.viewer.outlining.outline import Outline
from pylorus.viewer.outlining.stack import Stack, reading
from pylorus.viewer.outlining.summary import Kind, Summary, summarise

_MOST_UNDONE = 100
_NOW_FILLED = (
    "Filling was switched on, because the empty slices inside this outline would have been "
    "measured as outside the lesion."
)


class Case:
    """It keeps no scan, so that its history can outlast the scan's place in memory."""

    def __init__(self, stack: Stack, file: Path, given: Path | None, label: str | None) -> None:
        """`file` is where the mask is saved. `given` is the user's own, which is only read."""
        self._file, self._label, self._unread = file, label, ""
        self.outline = Outline(stack.units.shape, {}, fill=True)
        if file.exists():
            self.outline = read_outline(file, stack)
        elif given:
            try:
                with reading(given):
                    self.outline = Outline.of(stack.view(read_mask(given, stack.ct, label)))
            except InputError as error:
                self._unread = f"Your mask is not shown, and drawing starts a new one. {error}"
        self.summary = _measure(self.outline, stack)[1]
        self._earlier: deque[Outline] = deque(maxlen=_MOST_UNDONE)
        self._undone: deque[Outline] = deque()
        self._revision = secrets.token_hex(8)

    def edit(self, edit: Edit, stack: Stack) -> str:
        """Gives what the user should be told of it, if anything."""
        before = self.outline
        if (outline := edit.apply(before, stack)) is before:
            return "That changed nothing."
        lesion, summary = _measure(outline, stack)
        # A fourth key slice beside another makes the readers take the outline for a whole one.
        must_fill = summary.kind == Kind.GAPS != self.summary.kind and not isinstance(edit, Fill)
        if must_fill:
            outline = replace(outline, fill=True)
            lesion, summary = _measure(outline, stack)
        self._save(outline, lesion, summary, stack)
        self._earlier.append(before)
        self._undone.clear()
        return _NOW_FILLED if must_fill else ""

    def undo(self, revision: str, stack: Stack, redo: bool) -> str:
        """`revision` is what the page last saw, so that it cannot undo work that it never showed."""
        if revision != self._revision:
            raise PylorusError(
                "This outline was changed in another tab. Look at it, and try again."
            )
        source, target = (self._undone, self._earlier) if redo else (self._earlier, self._undone)
        if source:
            before = self.outline
            self._save(source[-1], *_measure(source[-1], stack), stack)
            source.pop()
            target.append(before)
        return "" if source or target else "There is nothing to undo."

    def _save(self, outline: Outline, lesion: Lesion, summary: Summary, stack: Stack) -> None:
        write_mask(self._file, lesion, outline, summary.kind, stack, self._label)
        self.outline, self.summary, self._revision = outline, summary, secrets.token_hex(8)

    def window(self, stack: Stack) -> tuple[int, int]:
        if (largest := self._largest()) is None:
            return SOFT_TISSUE
        return suited_window(stack.units[largest], self.outline.plane(largest, False))

    def describe(self) -> dict[str, Any]:
        drawn, largest = self.outline.drawn, self._largest()
        return asdict(self.summary) | {
            "revision": self._revision,
            "fill": self.outline.fill,
            "drawn": sorted(drawn),
            "filled": sorted(self.outline.filled),
            "largest": largest,
            "box": None if largest is None else [(s.start, s.stop) for s in drawn[largest].box],
            "canUndo": bool(self._earlier),
            "canRedo": bool(self._undone),
            "file": str(Path(*self._file.parts[-3:])) if self._file.exists() else None,
            "maskFault": "" if self._file.exists() else self._unread,
        }

    def _largest(self) -> int | None:
        drawn = self.outline.drawn
        return max(sorted(drawn), key=lambda index: drawn[index].area, default=None)


def _measure(outline: Outline, stack: Stack) -> tuple[Lesion, Summary]:
    lesion = Lesion(stack.ct, np.zeros(stack.ct.voxels.shape, bool))
    outline.paint(stack.view(lesion.mask))
    return lesion, summarise(lesion, bool(outline.filled)) if outline.drawn else Summary()
