"""Stain normalisation: fit a reference once, then match tiles or arrays to it.

A normaliser is one file in `normalisers/`, imported only when it is used.
"""

import pkgutil
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np

from pylorus.core.errors import InputError, PylorusError, unknown
from pylorus.core.options import PathArg
from pylorus.core.recipe import Stain
from pylorus.slides.stain import normalisers
from pylorus.slides.stain.normalisers import Normaliser, Pixels, StainExample

if TYPE_CHECKING:
    from pylorus.slides.reader import Slide

__all__ = ["fit_stain", "is_trained", "normalise", "stain_methods", "suits", "tile_transform"]


def stain_methods() -> list[str]:
    modules = pkgutil.iter_modules(normalisers.__path__)
    return ["none", *(module.name.replace("_", "-") for module in modules)]


def is_trained(method: str) -> bool:
    """Whether it comes from `pylorus stain`, and so is never fitted to a cohort."""
    return method != "none" and _normaliser(method).STANDARD is None


def suits(method: str, reference: PathArg) -> bool:
    """Among several normalisers, a folder from `pylorus stain` is for the trained ones alone."""
    if method == "none":
        return False
    return is_trained(method) or not Path(reference, "stainnet.json").is_file()


def fit_stain(
    method: str,
    sources: Sequence[StainExample] = (),
    *,
    reference: PathArg | None = None,
    fallback_mpp: float | None = None,
) -> Stain:
    """The reference to match: `reference` if given, else the sources' median, else a standard.

    A source is an RGB array, the path of an image or slide, or a cohort's `Input`.
    Pass training data only. `reference` is an image, a slide or a folder from `pylorus stain`.
    """
    if method == "none":
        if reference is not None:
            raise PylorusError("--stain-reference needs --stain to say which normaliser to use.")
        return Stain()
    normaliser = _normaliser(method)
    if normaliser.STANDARD is None:
        from pylorus.slides.stain.trained import read_trained

        return read_trained(method, reference)
    if reference is None and not len(sources):
        return Stain(method=method, reference=normaliser.STANDARD)
    from pylorus.slides.stain.fitting import fit_reference

    chosen = sources if reference is None else [Path(reference)]
    return Stain(method=method, reference=fit_reference(normaliser, chosen, fallback_mpp))


def tile_transform(
    stain: Stain, slide: Slide | None = None, on_device: bool = False
) -> Callable[[Pixels, int, int], Pixels] | None:
    """The tile stream's hook, safe to call from many threads. A plain image is its own slide.

    With `on_device` it may give a `Recolouring`, for a runner that is `in_torch` to finish.
    """
    if stain.method == "none":
        return None
    normaliser = _normaliser(stain.method)
    deferred = []
    if on_device:
        from pylorus.slides.stain.on_device import DEFERRED

        deferred = [DEFERRED[stain.method]] if stain.method in DEFERRED else []
    try:
        convert = normaliser.prepare(stain.reference, slide, *deferred)
    except KeyError, ValueError:
        raise PylorusError(
            f"The stored '{stain.method}' reference is incomplete. Fit or train it again."
        ) from None
    return lambda pixels, x, y: convert(pixels)


def normalise(pixels: Pixels, stain: Stain | str = "macenko") -> Pixels:
    """One RGB image matched to a fitted reference, or to a method's standard one."""
    pixels = as_rgb(pixels)
    transform = tile_transform(fit_stain(stain) if isinstance(stain, str) else stain)
    return pixels if transform is None else transform(pixels, 0, 0)


def as_rgb(image: Pixels) -> Pixels:
    pixels = np.ascontiguousarray(image)
    if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] != 3 or not pixels.size:
        raise InputError(
            f"Stain normalisation needs a height x width x 3 array of uint8 RGB, "
            f"not {pixels.dtype} of shape {pixels.shape}."
        )
    return pixels


def _normaliser(method: str) -> Normaliser:
    if method not in _METHODS:
        raise unknown("stain normaliser", method, _METHODS)
    return cast(Normaliser, import_module(f"{normalisers.__name__}.{method.replace('-', '_')}"))


_METHODS = stain_methods()
