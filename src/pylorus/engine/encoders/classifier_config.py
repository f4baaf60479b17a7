"""What a published classifier's config.json says, in WSInfer's format or in timm's."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import ConfigDict, PositiveFloat, PositiveInt

from pylorus.core.errors import PylorusError, listing
from pylorus.core.settings import Frozen

type Colour = tuple[float, float, float]
type Spread = tuple[PositiveFloat, PositiveFloat, PositiveFloat]


@dataclass(frozen=True)
class Stated:
    format: str
    architecture: str
    outputs: int
    names: tuple[str, ...] | None
    tile_um: float | None
    tile_px: int
    mean: Colour
    std: Spread


class _Config(Frozen):
    """Publishers add notes of their own."""

    model_config = ConfigDict(extra="ignore", coerce_numbers_to_str=True)
    architecture: str
    num_classes: PositiveInt


class _Step(Frozen):
    name: str
    arguments: dict[str, Any] | None = None


class _WSInfer(_Config):
    class_names: tuple[str, ...]
    patch_size_pixels: PositiveInt
    spacing_um_px: PositiveFloat
    transform: tuple[_Step, ...]


class _Timm(_Config):
    label_names: tuple[str, ...] | dict[int, str] | None = None
    input_size: tuple[int, PositiveInt, PositiveInt]
    mean: Colour
    std: Spread


def read_stated(config: Mapping[str, Any], name: str) -> Stated:
    """Refuses whatever would leave the tiles or the classes to be guessed."""
    source = f"the config.json of '{name}'"
    if "architecture" not in config:
        raise PylorusError(
            f"'{name}' is not a tile classifier in WSInfer's format or timm's: its config.json "
            "names no 'architecture'."
        )
    if {"patch_size_pixels", "spacing_um_px", "transform"} & config.keys():
        return _of_wsinfer(_WSInfer.parse(config, source), source)
    inner = config.get("pretrained_cfg")
    # Older files have no inner table, and call the names 'labels'.
    flat = {"label_names": config.get("labels"), **(inner if isinstance(inner, dict) else {})}
    flat |= config
    if not flat.get("num_classes"):
        raise PylorusError(
            f"'{name}' is an encoder and has no classes. Give it to `pylorus train` as --encoder."
        )
    return _of_timm(_Timm.parse(flat, source), source)


def _of_timm(config: _Timm, source: str) -> Stated:
    names, size = config.label_names, _side(list(config.input_size[1:]), source)
    if isinstance(names, dict):
        names = tuple(names[index] for index in range(config.num_classes) if index in names)
    design = config.architecture, config.num_classes
    return Stated("timm", *design, names or None, None, size, config.mean, config.std)


class _Resize(Frozen):
    size: PositiveInt | list[PositiveInt]
    antialias: bool | None = None  # Torchvision ignores it for the images that WSInfer resizes.


class _Normalize(Frozen):
    #: Without this step, colours run from 0 to 1.
    mean: Colour = (0, 0, 0)
    std: Spread = (1, 1, 1)


_STEPS: dict[str, type[Frozen]] = {"Resize": _Resize, "ToTensor": Frozen, "Normalize": _Normalize}


def _of_wsinfer(config: _WSInfer, source: str) -> Stated:
    steps: dict[str, Any] = {}
    for step in config.transform:
        if step.name not in _STEPS or step.name in steps:
            raise PylorusError(
                f"Tiles cannot be prepared as {source} asks, because of its transform "
                f"'{step.name}'. Pylorus applies only {listing(_STEPS)}, each at most once."
            )
        arguments = step.arguments or {}
        if others := arguments.keys() - _STEPS[step.name].model_fields:
            raise PylorusError(
                f"Tiles cannot be prepared as {source} asks: Pylorus does not apply the setting "
                f"'{min(others)}' of its transform '{step.name}'."
            )
        steps[step.name] = _STEPS[step.name].parse(arguments, f"{source}, under {step.name}")
    size = _side(steps["Resize"].size, source) if "Resize" in steps else config.patch_size_pixels
    colours = steps.get("Normalize", _Normalize())
    design = config.architecture, config.num_classes, config.class_names
    width = config.patch_size_pixels * config.spacing_um_px
    return Stated("WSInfer", *design, width, size, colours.mean, colours.std)


def _side(size: int | list[int], source: str) -> int:
    sides = {size} if isinstance(size, int) else set(size)
    if len(sides) != 1:
        raise PylorusError(f"Pylorus cuts only square tiles, but {source} asks for {size} px.")
    return sides.pop()
