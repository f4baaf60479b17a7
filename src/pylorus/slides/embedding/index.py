"""What a folder of features holds, noted in the cache so that a rerun opens no finished file."""

from collections.abc import Collection, Mapping
from typing import Any

import pandas as pd

from pylorus.core.cache import stamps
from pylorus.core.errors import PylorusError
from pylorus.core.recipe import Recipe
from pylorus.engine.memo import key_of, recall, remember
from pylorus.slides.embedding.folder import FeatureFolder, is_outdated
from pylorus.slides.features import FORMAT_VERSION, own_header
from pylorus.slides.inputs import READER_VERSION, Input


class FeatureIndex:
    """An entry holds only while its file is untouched. Without one, the file is read again."""

    def __init__(self, folder: FeatureFolder, part: object, only: Collection[str] | None) -> None:
        """A shard looks `only` at its own files and one other, since all share a recipe."""
        self._folder, self._only = folder, only
        self._key = key_of(
            "index", FORMAT_VERSION, READER_VERSION, str(folder.path.resolve()), part
        )
        self._entries: dict[str, dict[str, Any]] = recall(self._key) or {}
        self.refresh()

    def refresh(self) -> None:
        names = self._folder.names()
        if self._only is not None:
            names = [name for place, name in enumerate(names) if name in self._only or not place]
        self._entries = {name: entry for name in names if (entry := self._entry(name))}

    def refuse_other_recipes(self, recipe: Recipe) -> None:
        wanted = _settings(recipe)
        for name, entry in self._entries.items():
            if entry["recipe"] != wanted and (header := own_header(self._folder.file(name))):
                raise PylorusError(
                    f"{self._folder.path} holds features made with other settings, such as "
                    f"{name}.h5. Choose another folder with -o, or move those away.\n"
                    f"  There: {header[0]}\n  Now:   {recipe}"
                )

    def is_finished(self, name: str, request: str) -> bool:
        noted = self._entries.get(name, {}).get("finished")
        return noted is not None and noted == self._finished(name, request)

    def note_finished(self, keys: Mapping[str, str], requests: Mapping[str, str]) -> None:
        """`keys` say what was made for each request; another run may have replaced it since."""
        self.refresh()
        for name, key in keys.items():
            if self._entries.get(name, {}).get("key") == key:
                self._entries[name]["finished"] = self._finished(name, requests[name])
        remember(self._key, self._entries)

    def outdated(self) -> list[str]:
        return [name for name, entry in self._entries.items() if entry["outdated"]]

    def quality(self) -> pd.DataFrame:
        rows = [
            {"id": name} | entry["row"]
            for name, entry in self._entries.items()
            if self._only is None or name in self._only
        ]
        table = pd.DataFrame(rows, columns=None if rows else ["id", "tiles", "corrupt_tiles"])
        return table.astype({"tiles": int, "corrupt_tiles": int})

    def _finished(self, name: str, request: str) -> str:
        return f"{request} {self._folder.thumbnail(name).exists()}"

    def _entry(self, name: str) -> dict[str, Any] | None:
        path = self._folder.file(name)
        stamp = key_of(stamps(path))
        if self._entries.get(name, {}).get("stamp") == stamp:
            return self._entries[name]
        if (header := own_header(path)) is None:
            return None
        recipe, source = header
        row = {"mpp": source.mpp, "scanner": source.scanner, **source.quality}
        row |= {"precision": source.precision, "source": source.path}
        entry = {"stamp": stamp, "recipe": _settings(recipe), "key": source.key, "row": row}
        return entry | {"outdated": is_outdated(source)}


def _settings(recipe: Recipe) -> str:
    """The user's choices. Features found by another release's tissue rule are just made again."""
    return recipe.model_copy(update={"tissue_rule": ""}).identity()


def request_for(item: Input, recipe: Recipe, precision: str) -> str:
    """Changes with anything, the user's settings apart, that could change an input's features."""
    return key_of(item, item.stamps(), recipe.tissue_rule, precision)
