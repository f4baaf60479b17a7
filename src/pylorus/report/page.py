"""A report is sections of blocks, written as one page that needs nothing beside it."""

import base64
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import date
from importlib.resources import files
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import jinja2
import numpy as np
import pandas as pd
import PIL.Image

from pylorus import __version__
from pylorus.core.files import safe_name, write_bytes, write_json, write_text
from pylorus.core.stored import RESULTS_FORMAT
from pylorus.report import style, wording
from pylorus.stats.estimate import Estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_IMAGE_PX = 1400


@dataclass(frozen=True)
class Text:
    """A paragraph. One click selects the whole of a `quote`, for pasting."""

    text: str
    kind: Literal["body", "note", "warning", "quote"] = "body"


@dataclass(frozen=True)
class Cards:
    """A row of headline numbers, each as (label, value, detail)."""

    cards: Sequence[tuple[str, str, str]]


@dataclass(frozen=True)
class Facts:
    """A list of (heading, sentences)."""

    facts: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Table:
    """Cells may be text, numbers or estimates. Rows past `most` are counted, not shown."""

    rows: pd.DataFrame
    caption: str = ""
    most: int = 60


@dataclass(frozen=True)
class Plot:
    """A figure from `style.new_figure`, also saved as figures/<name>.svg and .png."""

    name: str
    figure: Figure
    caption: str = ""


@dataclass(frozen=True)
class Image:
    """RGB pixels, or an image file, shown in the page only."""

    source: np.ndarray | Path
    caption: str = ""
    wide: bool = False


Block = Text | Cards | Facts | Table | Plot | Image


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Findings:
    """Part of a report. Parts add up; the summaries open the page, a line each."""

    sections: Sequence[Section] = ()
    metrics: Mapping[str, Any] = field(default_factory=dict)
    summary: str = ""

    def __add__(self, other: Findings) -> Findings:
        return Findings(
            [*self.sections, *other.sections],
            _merged(self.metrics, other.metrics),
            "\n".join(filter(None, [self.summary, other.summary])),
        )

    def numbers(self) -> dict[str, Any]:
        """The metrics, with each estimate as a mapping of value, low and high."""
        return asdict(Findings(metrics=self.metrics))["metrics"]


def write_report(
    folder: Path, title: str, findings: Findings, subtitle: str = "", name: str = "report.html"
) -> Path:
    """Write the page, figures/ and, if there are any metrics, metrics.json."""
    taken: set[str] = set()

    def save_plot(plot: Plot) -> str:
        stem = safe_name(plot.name).lower()
        names = (stem if copy == 1 else f"{stem}-{copy}" for copy in count(1))
        taken.add(name := next(name for name in names if name not in taken))
        svg, png = style.render(plot.figure)
        write_bytes(folder / "figures" / f"{name}.svg", svg)
        write_bytes(folder / "figures" / f"{name}.png", png)
        return _data_address("image/svg+xml", svg)

    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(
        cell=_cell, split_interval=_split_interval, save_plot=save_plot, jpeg=_jpeg
    )
    page = environment.from_string(_resource("page.html")).render(
        title=title,
        subtitle=subtitle,
        findings=findings,
        stylesheet=stylesheet(),
        half_width=style.HALF,
        version=__version__,
        today=date.today().isoformat(),
    )
    if findings.metrics:
        header = {"format_version": RESULTS_FORMAT, "pylorus_version": __version__}
        write_json(folder / "metrics.json", header | findings.numbers())
    write_text(folder / name, page)
    return folder / name


def stylesheet() -> str:
    return _resource("style.css")


def _resource(name: str) -> str:
    return files("pylorus.report").joinpath(name).read_text(encoding="utf-8")


def _merged(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(first)
    for key, value in second.items():
        both_nest = isinstance(value, Mapping) and isinstance(first.get(key), Mapping)
        merged[key] = _merged(first[key], value) if both_nest else value
    return merged


def _cell(value: object) -> str:
    if isinstance(value, Estimate):
        return wording.interval(value)
    if isinstance(value, float | np.floating):
        return wording.number(float(value), ",.0f" if abs(float(value)) >= 1000 else ".3g")
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        return f"{value:,}"
    return wording.DASH if value is None or value is pd.NA else str(value)


def _split_interval(text: str) -> tuple[str, str]:
    """A number and its bracket, which is set paler and may drop a line in a crowded table."""
    found = re.fullmatch(r"([−\d.,%]+) (\([−–\d.,% toNR]+\))", text)
    return (found[1], found[2]) if found else (text, "")


def _jpeg(source: np.ndarray | Path) -> str:
    opened = PIL.Image.open(source) if isinstance(source, Path) else PIL.Image.fromarray(source)
    with opened:
        image = opened.convert("RGB")
    image.thumbnail((_IMAGE_PX, _IMAGE_PX))
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=85)
    return _data_address("image/jpeg", encoded.getvalue())


def _data_address(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
