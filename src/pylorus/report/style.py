"""The look of figures. Nothing here changes a notebook's own Matplotlib settings."""

import io
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's palette, told apart under all common kinds of colour blindness, then Tol's wine.
COLOURS = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#882255",
    "#000000",
    "#f0e442",
    "#332288",
    "#999933",
    "#44aa99",
)
INK, MUTED, FAINT = "#1c2530", "#5d6975", "#c9d0d7"
HALF, FULL = 3.6, 7.4  # figure widths in inches: two abreast, or the whole page

_LATIN = ("Arial", "Liberation Sans", "Helvetica")
_CJK = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "Source Han Sans SC", "WenQuanYi Zen Hei"),  # Linux
    *("Microsoft YaHei", "Malgun Gothic", "Yu Gothic"),  # Windows
    *("PingFang SC", "Hiragino Sans GB", "Apple SD Gothic Neo", "Arial Unicode MS"),  # macOS
)


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def line_style(index: int) -> dict[str, Any]:
    """Lines differ in dash as well as colour, so that they survive a grey printer."""
    dashes = ("-", (0, (5, 1.5)), (0, (4, 1, 1, 1)), (0, (1.5, 1)), (0, (8, 2)))
    return {"color": colour(index), "linestyle": dashes[index % len(dashes)]}


def short(label: object, width: int = 28) -> str:
    """A user's text, wrapped to at most two lines so that it cannot squeeze the axes away."""
    lines = textwrap.wrap(str(label), width)
    return "\n".join(lines[:2]) + ("…" if len(lines) > 2 else "")


def legend(axes: Axes, corner: Any) -> None:
    """In a corner of the axes, or beneath them where it would hide the data."""
    entries = len(axes.get_legend_handles_labels()[1])
    if entries > 6:
        figure: Any = axes.figure
        figure.set_figheight(figure.get_figheight() + 0.09 * entries)
        figure.legend(loc="outside lower center", ncols=2, fontsize=7)
    elif entries:
        axes.legend(loc=corner, frameon=True, edgecolor="none").set_in_layout(False)


@contextmanager
def new_figure(width: float = HALF, height: float = 3.3) -> Iterator[Figure]:
    """A figure in the house style, to be drawn inside the `with` block."""
    from matplotlib.figure import Figure

    with _house_style():
        yield Figure(figsize=(width, height), layout="constrained")


def render_png(figure: Figure, dpi: int = 300) -> bytes:
    png = io.BytesIO()
    with _house_style():
        figure.savefig(png, format="png", dpi=dpi, pil_kwargs={"compress_level": 2})
    return png.getvalue()


def render(figure: Figure) -> tuple[bytes, bytes]:
    """The figure as SVG and as 300 dpi PNG."""
    svg, png = io.BytesIO(), render_png(figure)
    with _house_style():
        figure.set_layout_engine(None)  # Laying out costs as much as drawing: do it once.
        figure.savefig(svg, format="svg", dpi=200, metadata={"Date": None})
    return svg.getvalue(), png


@contextmanager
def _house_style() -> Iterator[None]:
    import matplotlib

    with matplotlib.rc_context(_settings()), warnings.catch_warnings():
        # The page shows the SVG, whose text the browser draws even where we have no font for it.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


@cache
def _settings() -> Any:
    from matplotlib import font_manager, rcParamsDefault, rcsetup

    installed = set(font_manager.get_font_names())
    latin = [name for name in _LATIN if name in installed][:1]
    cjk = [name for name in _CJK if name in installed]
    defaults = {key: rcParamsDefault[key] for key in rcParamsDefault if key != "backend"}
    return defaults | {
        "font.family": [*latin, "sans-serif", *cjk],
        "font.size": 9,
        "text.parse_math": False,
        "text.color": INK,
        "text.hinting": "no_hinting",  # so that text is as wide in the browser as in the layout
        "figure.constrained_layout.w_pad": 0.07,
        "svg.fonttype": "none",
        "svg.hashsalt": "pylorus",
        "axes.prop_cycle": rcsetup.cycler(color=COLOURS),
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.edgecolor": MUTED,
        "axes.labelcolor": INK,
        "axes.titlesize": 10,
        "axes.titleweight": "bold",
        "axes.titlelocation": "left",
        "axes.titley": 1.0,
        "xtick.color": MUTED,
        "ytick.color": MUTED,
        "xtick.labelcolor": INK,
        "ytick.labelcolor": INK,
        "lines.linewidth": 1.6,
        "legend.frameon": False,
        "legend.fontsize": 8,
    }
