"""map.json: how a folder of maps was made, so that it is made the same way again."""

from pathlib import Path
from typing import Any, Self

from pydantic import Field

from pylorus.core.files import write_json
from pylorus.core.settings import Frozen
from pylorus.core.stored import read_stored
from pylorus.slides.annotations import AnnotationRules

_FILE = "map.json"


class MapSettings(Frozen):
    interval: float = Field(default=2, ge=0.1, le=20)
    tumour: tuple[str, ...] = ()
    tumour_free: tuple[str, ...] = ()  # slides that need no annotation
    annotations: AnnotationRules = AnnotationRules()
    landmarks: tuple[dict[str, Any], ...] = ()  # rows of their table
    unplaced: tuple[str, ...] = ()  # lost slides whose specimen is not known

    @classmethod
    def read(cls, folder: Path) -> Self:
        record = read_stored(folder / _FILE)
        record.pop("format_version", None)
        return cls.parse(record, _FILE)

    def write(self, folder: Path) -> None:
        write_json(folder / _FILE, {"format_version": 1, **self.model_dump()})
