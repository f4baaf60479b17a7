"""The labelled windows of each input, and training batches drawn from them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pylorus.core.errors import InputError
from pylorus.engine.measures import Measure
from pylorus.learn.loop.batches import balanced_rows, in_batches, prefetched
from pylorus.methods.segment.settings import SegmentSettings
from pylorus.methods.segment.truth import UNKNOWN, AnnotatedRegions, Truth
from pylorus.methods.segment.windows import Plan, Window, as_windowed
from pylorus.slides.inputs import Input
from pylorus.slides.opened import OpenInput, PixelMeasure
from pylorus.slides.reader import Slide
from pylorus.slides.stain.augment import augment_stain

_SURVEY_PX = 64
_ZOOM = 0.15
# Batches are read this many bytes at a time, so that a slide is opened once for many windows.
_READ_BYTES = 1 << 27


@dataclass(frozen=True)
class LabelledWindows:
    """An input's windows that show labelled tissue."""

    item: Input  # with the pixel size at which it is read
    truth: Truth
    coords: np.ndarray
    span: int
    shares: np.ndarray  # windows x classes


@dataclass(frozen=True)
class WindowSurvey(PixelMeasure[LabelledWindows]):
    regions: AnnotatedRegions
    window: Window
    #: The class of each annotated label, in the classes' order.
    names: Mapping[str, str]
    activity = "Finding labelled tissue"

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.names.values()))

    @property
    def builds_on(self) -> list[Measure]:
        return [self.regions]

    def take(self, opened: OpenInput) -> LabelledWindows:
        truth = opened.take(self.regions).renamed(self.names)
        view = as_windowed(opened, self.window.scaled)
        item, plan, classes = view.item, Plan.of(view, self.window), self.classes
        grid, shares = plan.grid, np.zeros((len(plan.grid), len(classes)))
        for at, (x, y) in enumerate(grid.coords.tolist()):
            square = x, y, grid.span, _SURVEY_PX
            labels = truth.paint(*square, classes)[plan.is_tissue(*square)]
            shares[at] = np.bincount(labels[labels != UNKNOWN], minlength=len(classes))
        if not (kept := shares.any(1)).any():
            raise InputError(
                f"What is drawn on {item.path.name} covers none of its clean tissue. If it was "
                "drawn on a reduced image, set annotations.scale."
            )
        return LabelledWindows(
            item, truth, grid.coords[kept], grid.span, shares[kept] / _SURVEY_PX**2
        )


@dataclass(frozen=True)
class Batches:
    inputs: Sequence[LabelledWindows]
    window: Window
    classes: Sequence[str]
    settings: SegmentSettings

    def __call__(self, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """An epoch, in which each class is the reason for equally many windows."""
        shown = np.vstack(
            [
                np.insert(np.argwhere(each.shares), 0, n, axis=1)
                for n, each in enumerate(self.inputs)
            ]
        )
        drawn = shown[balanced_rows(shown[:, 2], self.settings.tiles_per_epoch, rng), :2]
        groups = in_batches(drawn, self.settings.batch)
        step = max(1, _READ_BYTES // (5 * self.settings.batch * self.window.size_px**2))
        parts = (groups[start : start + step] for start in range(0, len(groups), step))
        for ready in prefetched(self._read(part, rng) for part in parts):
            yield from ready

    def _read(
        self, groups: list[np.ndarray], rng: np.random.Generator
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        drawn, size = np.vstack(groups), self.window.size_px
        pixels = np.empty((len(drawn), size, size, 3), np.uint8)
        labels = np.empty(pixels.shape[:3], np.int16)
        for number in np.unique(drawn[:, 0]):
            each = self.inputs[number]
            with each.item.open_slide() as slide:
                for at in np.flatnonzero(drawn[:, 0] == number):
                    pixels[at], labels[at] = self._augmented(slide, each, drawn[at, 1], rng)
        ends = np.cumsum([len(group) for group in groups])[:-1]
        return list(zip(np.split(pixels, ends), np.split(labels, ends), strict=True))

    def _augmented(
        self, slide: Slide, each: LabelledWindows, number: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Zoomed, shifted, turned, mirrored and restained."""
        span = round(each.span * rng.uniform(1 - _ZOOM, 1 + _ZOOM))
        span = min(span, max(each.span, min(slide.size)))
        corner = each.coords[number] + (each.span - span) / 2 + rng.uniform(-1, 1, 2) * span / 3
        x, y = np.clip(corner, 0, np.maximum(np.subtract(slide.size, span), 0)).astype(int).tolist()
        square = x, y, span, self.window.size_px
        pixels, labels = slide.read(*square), each.truth.paint(*square, self.classes)
        if self.settings.stain_jitter:
            pixels = augment_stain(pixels, rng, self.settings.stain_jitter)
        turns, mirror = int(rng.integers(4)), rng.choice([1, -1])
        return np.rot90(pixels[::mirror], turns), np.rot90(labels[::mirror], turns)
