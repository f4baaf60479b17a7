"""Numbers as a reader wants them. A dash stands for what the data cannot tell."""

from collections.abc import Sequence
from math import isnan

from pylorus.stats.estimate import Estimate

DASH = "–"


def number(value: float, spec: str = ".2f") -> str:
    return DASH if isnan(value) else format(value, f"z{spec}").replace("-", "−")


def percent(value: float) -> str:
    """Whole percentages, except where rounding would claim none or all."""
    return number(value, ".1%" if 0 < value < 0.01 or 0.99 < value < 1 else ".0%")


def span(estimate: Estimate, spec: str = ".2f") -> str:
    """Both ends of an interval; `spec` may be "%"."""
    joint = " to " if estimate.low < 0 else DASH
    return _shown(estimate.low, spec).removesuffix("%") + joint + _shown(estimate.high, spec)


def interval(estimate: Estimate, spec: str = ".2f", prefix: str = "") -> str:
    """The value, then its interval in brackets."""
    value = _shown(estimate.value, spec)
    return value if isnan(estimate.low) else f"{value} ({prefix}{span(estimate, spec)})"


def p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else number(p, ".3f" if p < 0.1 else ".2f")


def p_phrase(p: float, letter: str = "p") -> str:
    return f"{letter} < 0.001" if p < 0.001 else f"{letter} = {p_value(p)}"


def count(amount: float, noun: str) -> str:
    """As in `1 patient` and `2,310 patients`. A mean over repeats keeps one decimal."""
    return f"{amount:,.1f}".removesuffix(".0") + f" {noun}{'' if amount == 1 else 's'}"


def in_words(items: Sequence[str], joint: str = "and") -> str:
    """As in `a, b and c`."""
    return f" {joint} ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def _shown(value: float, spec: str) -> str:
    return percent(value) if spec == "%" else number(value, spec)
