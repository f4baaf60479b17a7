"""A model on disk: model.json beside its weights. No pickle, no patient ids and no paths."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from pylorus import __version__
from pylorus.core.checksums import (
    file_checksum,
    has_checksum,
    value_checksum,
    verified,
    with_checksum,
)
from pylorus.core.errors import PylorusError
from pylorus.core.files import safe_name, write_bytes, write_json
from pylorus.core.recipe import Recipe, Within
from pylorus.core.settings import Frozen
from pylorus.core.stored import method_title, read_stored
from pylorus.learn.card_facts import (
    CohortFacts,
    EncoderFacts,
    IntendedInput,
    Performance,
    Recalibration,
)
from pylorus.learn.decision import Decision
from pylorus.learn.novelty import Appearance
from pylorus.learn.outcomes import Target

FORMAT_VERSION = 3
CARD = "model.json"
CARD_PAGE = "card.html"
#: Stands for the method of a classifier that somebody else trained.
PUBLISHED = "published"
#: The folder, inside a model's own, of the tissue model within whose class it learnt.
TISSUE_MODEL = "tissue"
_WEIGHTS = "weights.safetensors"
_FILES = "files"
_MISFITS = ValueError, LookupError, TypeError, AttributeError, ArithmeticError


class ModelCard(Frozen):
    format_version: int = FORMAT_VERSION
    pylorus_version: str = __version__
    method: str
    #: Where a run compared encoders: which of them this model uses, or that it is their blend.
    variant: str = ""
    target: Target
    #: For survival, what --event said in training. None before format 3.
    event: str | None = None
    stain: str = "none"
    covariates: tuple[str, ...] = ()
    seed: int = 0
    settings: dict[str, Any]
    decision: Decision
    #: None where the model watches its own inputs, and in format 1.
    appearance: Appearance | None = None
    holds_patient_data: bool
    #: The method's own: its recipe and the shape of its weights.
    state: dict[str, Any]
    #: These and all below are empty before format 3.
    intended_input: IntendedInput | None = None
    trained_on: CohortFacts | None = None
    #: Each test cohort in the order given, then cross-validation. All are from before recalibration.
    performance: tuple[Performance, ...] = ()
    #: `write` fills these in from the recipes.
    encoders: tuple[EncoderFacts, ...] = ()
    #: The oldest first.
    recalibrations: tuple[Recalibration, ...] = ()

    @property
    def title(self) -> str:
        return method_title(self.method, self.variant)

    @property
    def within(self) -> Within | None:
        """The class of tissue that it learnt from, as its recipe records. None is all tissue."""
        return next((recipe.within for recipe in self.recipes if recipe.within), None)

    @property
    def recipes(self) -> list[Recipe]:
        return [Recipe.parse(part, CARD) for part in recipe_records(self.state)]

    @property
    def lacks_scale(self) -> bool:
        """Whether it learnt from images with no pixel size."""
        return any(part["scaled"] is False for part in _parts(self.state, "scaled"))

    @property
    def encoder_facts(self) -> tuple[EncoderFacts, ...]:
        """As stored; or else as our list of encoders has them today."""
        if self.encoders or self.method == PUBLISHED:
            return self.encoders
        names: list[str | None] = [recipe.encoder for recipe in self.recipes]
        origins = _parts(self.state, "tool", "dimensions")
        names += [origin.get("encoder") for origin in origins if not origin.get("recipe")]
        return tuple(map(EncoderFacts.of, dict.fromkeys(names)))

    def write(self, folder: Path) -> None:
        """Call this last: it records the checksum of every other file in the folder.

        `report.model_card.write_model` calls it, and adds the page.
        """
        files = {name: _checksum(path) for name, path in _files_in(folder).items()}
        today = {"format_version": FORMAT_VERSION, "encoders": self.encoder_facts}
        record = self.model_copy(update=today).model_dump()
        record |= {"settings": _without_folders(self.settings), _FILES: files}
        write_json(folder / CARD, with_checksum(record))

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Refuses a folder that has changed. Pylorus 0.1.0 wrote no checksums to tell that by."""
        record = read_stored(folder / CARD, FORMAT_VERSION)
        if has_checksum(record):
            record = _verify(folder, record)
        return cls.parse(record, str(folder / CARD))


class StoredModel(NamedTuple):
    folder: Path
    card: ModelCard
    #: The models that are applied with it, itself among them.
    beside: Sequence[StoredModel] = ()

    def weights_checksums(self) -> list[str]:
        return [_checksum(p) for p in _files_in(self.folder).values() if p.suffix == ".safetensors"]


def stored_models(path: Path, method: str | None = None) -> list[StoredModel]:
    """Those of a run, or the one that `path` is."""
    found = (StoredModel(folder, ModelCard.read(folder)) for folder in find_models(path))
    return [each for each in found if method in (None, each.card.method)]


def recipe_records(state: dict[str, Any]) -> Iterator[dict[str, Any]]:
    return _parts(state, "tissue_rule", "tiling")


def _parts(state: Any, *keys: str) -> Iterator[dict[str, Any]]:
    """Those that have all of `keys`. Each method keeps its recipe in a place of its own."""
    if isinstance(state, dict):
        if all(key in state for key in keys):
            yield state
        state = list(state.values())
    if isinstance(state, list | tuple):
        for part in state:
            yield from _parts(part, *keys)


def _verify(folder: Path, record: dict[str, Any]) -> dict[str, Any]:
    if (content := verified(record)) is None:
        raise _damaged(folder, f"{CARD} has changed since it was written")
    present = _files_in(folder)
    for name, checksum in content.pop(_FILES).items():
        if name not in present:
            raise _damaged(folder, f"{name} is missing")
        if _checksum(present[name]) != checksum:
            raise _damaged(folder, f"{name} has changed since it was written")
    return content


def _files_in(folder: Path) -> dict[str, Path]:
    """All but the card, its page, notes for readers and hidden files."""
    paths = sorted(
        path
        for path in folder.rglob("[!.]*")
        if path.is_file() and path.suffix != ".md" and path.name != CARD_PAGE
    )
    return {path.relative_to(folder).as_posix(): path for path in paths if path != folder / CARD}


def _checksum(path: Path) -> str:
    """Git may change the line endings of a text file, which does it no harm."""
    if path.suffix == ".json":
        return value_checksum(read_stored(path, FORMAT_VERSION))
    return file_checksum(path)


def _damaged(folder: Path, evidence: str) -> PylorusError:
    return PylorusError(
        f"The model in {folder} is damaged or incomplete ({evidence}). Copy the whole folder again."
    )


def _without_folders(setting: Any) -> Any:
    """A path may name a person, and prediction needs none: what it led to is in the folder."""
    if isinstance(setting, dict):
        return {name: _without_folders(value) for name, value in setting.items()}
    return Path(setting).name if isinstance(setting, str) and Path(setting).anchor else setting


@contextmanager
def reading_model(folder: Path) -> Iterator[None]:
    """Blame the folder for a failure to load it, unless checksums have shown it to be sound."""
    try:
        yield
    except (*_MISFITS, OSError, RuntimeError, SafetensorError) as error:
        card = next((f / CARD for f in (folder, *folder.parents) if (f / CARD).is_file()), None)
        if card and has_checksum(read_stored(card, FORMAT_VERSION)):
            raise
        raise _damaged(folder, f"{type(error).__name__}: {error}") from error


def model_name(target: str, method: str, stain: str) -> str:
    """Of its folder in a run."""
    return f"{safe_name(target)}-{method}" + ("" if stain == "none" else f"-{stain}")


def find_models(path: Path) -> list[Path]:
    """The model folders of a run, or the one that `path` is."""
    folders = [path] if (path / CARD).is_file() else sorted(path.glob(f"models/*/{CARD}"))
    if not folders:
        raise PylorusError(f"{path} holds no model: give the folder that `pylorus train` wrote.")
    return [folder.parent if folder.name == CARD else folder for folder in folders]


def arrays_under(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    split = ((name.partition("/"), values) for name, values in arrays.items())
    return {rest: values for (first, _, rest), values in split if first == prefix}


def write_arrays(folder: Path, arrays: Mapping[str, np.ndarray]) -> None:
    contiguous = {name: np.array(values, order="C") for name, values in arrays.items()}
    write_bytes(folder / _WEIGHTS, save(contiguous))


def read_arrays(folder: Path) -> dict[str, np.ndarray]:
    return load_file(folder / _WEIGHTS)
