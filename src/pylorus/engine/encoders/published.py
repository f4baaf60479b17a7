"""Somebody else's tile classifier: an encoder that keeps its head. None of its code is run."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pylorus.core.errors import PylorusError
from pylorus.core.recipe import Tiling
from pylorus.engine.encoders.classifier_config import Stated, read_stated
from pylorus.engine.encoders.encoder import Encoder, describe, read_json, require_intact
from pylorus.engine.encoders.hub import CONFIGS, WEIGHTS, weights_in
from pylorus.engine.encoders.registry import Entry
from pylorus.engine.memo import key_of, remembered

_MOST_CLASSES = 50


@dataclass(frozen=True)
class Published:
    #: It gives a logit for each output.
    encoder: Encoder
    format: str
    outputs: int
    #: A single output is the second of two classes.
    classes: tuple[str, ...]
    names_classes: bool
    tiling: Tiling

    @property
    def name(self) -> str:
        """Without its owner's."""
        return self.encoder.name.rpartition("/")[2]


def load_published(name: str, folder: Path, tile_um: float | None = None) -> Published:
    """The classifier in `folder`. `tile_um` is for one that does not state its tiles' width."""
    stated = read_stated(read_json(folder / CONFIGS[0]), name)
    if not weights_in(folder):
        raise PylorusError(
            f"{folder} holds neither {' nor '.join(WEIGHTS)}. Fetch one from its maker: a "
            "TorchScript file (.pt) is a program, which Pylorus never runs."
        )
    classes, tiling = _classes(stated, name), _tiling(stated, name, tile_um)
    entry = Entry(name, pooling="logits", tile_px=stated.tile_px, mean=stated.mean, std=stated.std)
    encoder = describe(name, folder, entry)
    require_intact(encoder)
    # Once, so that a fault is told before any slide is read, and later runs need not import torch.
    remembered(key_of("classifies", encoder.weights), partial(_builds, encoder, stated))
    return Published(encoder, stated.format, stated.outputs, classes, bool(stated.names), tiling)


def _classes(stated: Stated, name: str) -> tuple[str, ...]:
    if stated.outputs > _MOST_CLASSES:
        raise PylorusError(
            f"'{name}' has {stated.outputs:,} classes, and the limit is {_MOST_CLASSES}. If "
            "it learnt from everyday photographs, give it to `pylorus train` as --encoder."
        )
    names = stated.names or tuple(f"class_{index}" for index in range(stated.outputs))
    if not len(names) == len(set(names) - {""}) == stated.outputs:
        raise PylorusError(
            f"The config.json of '{name}' must give a different name to each of its "
            f"{stated.outputs} classes, but it gives: {', '.join(names)}."
        )
    return (f"not {names[0]}", *names) if stated.outputs == 1 else names


def _tiling(stated: Stated, name: str, given_um: float | None) -> Tiling:
    if stated.tile_um is None and given_um is None:
        raise PylorusError(
            f"'{name}' does not say how wide its tiles are. Pass --tile-um with the width in microns "
            f"of those that it learnt from: {stated.tile_px} px at 0.5 microns per pixel would be "
            f"--tile-um {stated.tile_px / 2:g}."
        )
    if stated.tile_um is not None and given_um is not None:
        raise PylorusError(
            f"'{name}' says that its tiles are {stated.tile_um:g} microns wide: leave out --tile-um."
        )
    sizes = {"size_um": stated.tile_um or given_um, "size_px": stated.tile_px}
    return Tiling.parse(sizes, f"the tile size of '{name}'")


def _builds(encoder: Encoder, stated: Stated) -> bool:
    import timm

    if not timm.is_model(stated.architecture):
        raise PylorusError(
            f"'{encoder.name}' has the architecture '{stated.architecture}', which is not one of the "
            "timm library's. It needs its maker's own code, which Pylorus never runs. Choose a "
            "classifier of a standard design, such as resnet34 or resnet50."
        )
    encoder.build()
    return True
