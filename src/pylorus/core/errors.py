"""Errors whose message is written for the user: what is wrong, and the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches


class PylorusError(Exception):
    """The command cannot go on. Shown without a traceback, with exit status 2."""


class InputError(PylorusError):
    """One input cannot be used. A batch records the reason and goes on."""


class DeviceError(PylorusError):
    """A GPU failed. No input is at fault, and another GPU may do the work."""


def listing(names: Iterable[object], most: int = 8) -> str:
    """Names for a message, cut short where there are many."""
    shown = [str(name) for name in names]
    more = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more


def unknown(kind: str, name: str, choices: Iterable[str]) -> PylorusError:
    """The error for a name that is not among the choices."""
    known = list(choices)
    close = get_close_matches(name, known, n=1)
    hint = f"Did you mean '{close[0]}'?" if close else f"Choose from: {listing(known, 30)}."
    return PylorusError(f"There is no {kind} '{name}'. {hint}")
