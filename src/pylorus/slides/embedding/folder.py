"""The user's folder of features: nothing stale is reused, and nothing is overwritten."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import NamedTuple

from pylorus.core.errors import InputError, PylorusError
from pylorus.core.progress import note
from pylorus.core.recipe import Recipe
from pylorus.core.scratch import scratch, sweep
from pylorus.slides.embedding.cache import find_features, is_sound, note_features
from pylorus.slides.embedding.embedder import Embedder
from pylorus.slides.embedding.writer import copy_features
from pylorus.slides.features import MadeFrom, own_header, read_header
from pylorus.slides.images import write_image
from pylorus.slides.inputs import READER_VERSION, Input
from pylorus.slides.opened import OpenInput
from pylorus.slides.tiling import TileGrid
from pylorus.slides.tissue import Tissue
from pylorus.slides.tissue_picture import draw_tissue

_THUMBNAILS = "thumbnails"


class FinishedFile(NamedTuple):
    key: str
    encoded: bool  # as against found already made


def is_outdated(source: MadeFrom) -> bool:
    return not source.fingerprint.startswith(READER_VERSION)


@dataclass(frozen=True)
class FeatureFolder:
    path: Path

    def file(self, name: str) -> Path:
        return self.path / f"{name}.h5"

    def thumbnail(self, name: str) -> Path:
        return self.path / _THUMBNAILS / f"{name}.jpg"

    def names(self) -> list[str]:
        listed = os.listdir(self.path)  # noqa: PTH208 (five times as fast in a large folder)
        return sorted(name[:-3] for name in listed if name.endswith(".h5") and name[0] != ".")

    @contextmanager
    def claimed(self, recipe: Recipe) -> Iterator[None]:
        """Runs may share the folder only if they make the same features."""
        try:
            with scratch(self.path, f".{recipe.identity()}.run") as ours:
                ours.touch()
                sweep(self.path)
                for theirs in self.path.glob(".partial-*.run"):
                    if theirs.suffixes != ours.suffixes:
                        raise PylorusError(
                            f"Another run is filling {self.path} with other settings. Choose "
                            f"another folder with -o. If it has been killed, delete {theirs}."
                        )
                yield
        finally:
            sweep(self.path)
            sweep(self.path / _THUMBNAILS)

    def embed(self, embedder: Embedder, recipe: Recipe, item: Input) -> FinishedFile:
        """Bring one input's file up to date."""
        path = self.file(item.id)
        # Before the input is opened, so that a broken replacement leaves nothing stale.
        before = self._usable(item, recipe)
        with OpenInput(item, uses_cache=False) as opened:
            key = embedder.key(opened, recipe)
            grid = None
            if before is None or before.key != key:
                if before:
                    self._set_aside(item.id, "its mpp or precision differs")
                if (found := find_features(key)) and (header := own_header(found)):
                    source = header[1].model_copy(update={"path": str(item.path)})
                    copy_features(found, path, recipe, source)
                else:
                    grid = embedder.write(opened, {path: recipe})
                note_features(key, path)
            elif find_features(key) is None:  # the folder was moved, or the cache cleared
                note_features(key, path)
            if grid is not None or not self.thumbnail(item.id).exists():
                self._draw(opened, recipe, grid)
        return FinishedFile(key, encoded=grid is not None)

    def _usable(self, item: Input, recipe: Recipe) -> MadeFrom | None:
        """What the input's file was made from, unless the file is stale and has been set aside."""
        path = self.file(item.id)
        if not path.exists():
            return None
        try:
            header = read_header(path)
        except InputError:
            self._set_aside(item.id, "it cannot be read")
            return None
        if header is None:
            raise InputError(f"{path} was made by another tool. Choose another folder with -o.")
        made_with, source = header
        is_same_input = source.fingerprint == item.fingerprint()
        if not is_same_input:
            self._refuse_namesake(item, source)
        if is_outdated(source) or made_with.tissue_rule != recipe.tissue_rule:
            self._set_aside(item.id, "this release of Pylorus reads slides differently")
        elif not is_same_input:
            self._set_aside(item.id, "its input has changed")
        elif not is_sound(path):
            self._set_aside(item.id, "it is damaged")
        else:
            return source
        return None

    def _draw(self, opened: OpenInput, recipe: Recipe, grid: TileGrid | None) -> None:
        if not opened.is_whole(recipe.tiling):
            tissue = opened.tissue()
            assert isinstance(tissue, Tissue)
            picture = draw_tissue(opened.slide, tissue, grid or opened.plan(recipe.tiling))
            write_image(self.thumbnail(opened.item.id), picture)

    def _refuse_namesake(self, item: Input, before: MadeFrom) -> None:
        other = Path(before.path)
        if other.exists() and not other.samefile(item.path):
            raise InputError(
                f"{self.file(item.id)} holds the features of {other}, which has the same id as "
                f"{item.path}. Rename one of them, or choose another folder with -o."
            )

    def _set_aside(self, name: str, why: str) -> None:
        """Under an ending that no search for features will match."""
        folder = self.path / "superseded"
        folder.mkdir(exist_ok=True)
        kept = next(path for n in count(1) if not (path := folder / f"{name}.h5.{n}").exists())
        self.thumbnail(name).unlink(missing_ok=True)
        with suppress(FileNotFoundError):  # Another run has just moved it.
            self.file(name).rename(kept)
            note(f"Moved the earlier {name}.h5 to {kept}, because {why}.")
