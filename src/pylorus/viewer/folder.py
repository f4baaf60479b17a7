"""A folder that some command wrote, and all that may be read because of it."""

from dataclasses import replace
from os.path import isfile
from pathlib import Path
from typing import Any

import pandas as pd

from pylorus.core.errors import PylorusError
from pylorus.learn.model_folder import CARD, FORMAT_VERSION
from pylorus.viewer.moved import Moved
from pylorus.viewer.records import nested, read_record, read_rows
from pylorus.viewer.sources import Viewable, read_sources

# The table of results that tells each command's folder, its column of ids, and the folder's kind.
_RESULTS = (
    ("predictions.csv", "id", "predictions"),
    ("measurements.csv", "specimen", "specimens"),
    ("summary.csv", "id", "nuclei"),
    ("quality.csv", "id", "features"),
)


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().resolve()
        if not self.path.is_dir():
            raise PylorusError(f"{path} is not a folder. Give one that a Pylorus command wrote.")
        found = [entry for entry in _RESULTS if self.file(entry[0])]
        if not found:
            inner = sorted(
                p.parent.name for name, *_ in _RESULTS for p in self.path.glob(f"*/{name}")
            )
            hint = f" Did you mean {path / inner[0]}?" if inner else ""
            raise PylorusError(
                f"{path} holds no results of train, predict, validate, nuclei, map or embed.{hint} "
                "To mark slides or outline scans, name a folder for your work with -o."
            )
        name, key, self.kind = found[0]
        self.results = read_rows(self.file(name), key).rename(columns={key: "id"})
        self.excluded = read_rows(self.file("excluded.csv"))
        #: Each model's card, by the name of its folder.
        self.cards: dict[str, Any] = read_record(self.file("models.json")).get("models", {})
        for model in sorted(self.path.glob("models/*")):
            if card := read_record(self.file("models", model.name, CARD), FORMAT_VERSION):
                self.cards[model.name] = card
        self.map_settings = read_record(self.file("map.json"))
        self.sources = [self._with_its_slide(s) for s in read_sources(self._inputs(), self.path)]
        self.moved = Moved(self.path)

    def file(self, *parts: str) -> Path | None:
        """None for one that is absent, or that an odd id or a link would take out of the folder."""
        path = self.path.joinpath(*parts).resolve()
        return path if path.is_relative_to(self.path) and isfile(path) else None  # noqa: PTH113

    def setting(self, key: str) -> list[Any]:
        """Every table of that name among the models' settings and recipes."""
        return [*nested(self.map_settings, key), *nested(self.cards, key)]

    def _inputs(self) -> pd.DataFrame:
        if self.kind == "features":
            return self.results.rename(columns={"source": "slide"})
        return read_rows(self.file("inputs.csv"))

    def _with_its_slide(self, source: Viewable) -> Viewable:
        """Our own feature files say which slide they came from."""
        if "features" not in source.files:
            return source
        from pylorus.slides.features import own_header

        if not (header := own_header(source.files["features"])):
            return source
        made_from = header[1]
        scale = {"mpp": str(made_from.mpp)} if made_from.mpp else {}
        files = {"slide": Path(made_from.path)} | source.files
        return replace(source, kind="slide", files=files, cells=scale | source.cells)
