"""One colour scale for a model's heat maps, so that two cases can be compared."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from threading import Lock

import numpy as np

from pylorus.core.errors import PylorusError
from pylorus.viewer.cases import ShownModel, list_cases
from pylorus.viewer.folder import Folder
from pylorus.viewer.layers.tile_scores import Limits, limits_of
from pylorus.viewer.sources import Viewable

_MOST_MAPS = 8

#: For one input: how to read its tiles' values, or None where it has no such map.
type Reader = Callable[[Viewable], Callable[[], np.ndarray] | None]


class Scales:
    """Each spans the maps of a few cases, from the lowest score to the highest.

    Reading every map of a cohort would take minutes.
    """

    def __init__(self, folder: Folder, models: Sequence[ShownModel]) -> None:
        self._folder, self._models = folder, models
        self._lock = Lock()
        self._known: dict[Hashable, Limits | None] = {}

    def limits(self, model: str, which: Hashable, reader: Reader) -> Limits | None:
        with self._lock:
            if (model, which) not in self._known:
                self._known[model, which] = self._measure(model, reader)
            return self._known[model, which]

    def _measure(self, name: str, reader: Reader) -> Limits | None:
        model = next((each for each in self._models if each.name == name), self._models[0])
        cases = list_cases(self._folder, model)["cases"]
        cases.sort(key=lambda case: np.nan_to_num(case["score"] or 0))
        sources = (self._folder.sources[number] for case in cases for number in case["sources"])
        reads = [read for source in sources if (read := reader(source))]
        found: list[float] = []
        for place in np.linspace(0, len(reads) - 1, min(len(reads), _MOST_MAPS)).round():
            # A map that cannot be read says so when its own case is opened.
            with suppress(PylorusError, OSError, ValueError, KeyError):
                found += limits_of(reads[int(place)]()) or ()
        return (min(found), max(found)) if found else None
