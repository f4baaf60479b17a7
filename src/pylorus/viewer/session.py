"""One folder as the browser sees it. Inputs are asked for by number, never by path."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from pylorus.core.checksums import value_checksum
from pylorus.core.errors import InputError, PylorusError
from pylorus.viewer.cases import find_models, list_cases
from pylorus.viewer.folder import Folder
from pylorus.viewer.layers.model_maps import with_spare_colours
from pylorus.viewer.layers.scales import Scales
from pylorus.viewer.once import Recent
from pylorus.viewer.reviews import Change, Reviews, subject_of
from pylorus.viewer.scene import Scene
from pylorus.viewer.sources import Viewable

if TYPE_CHECKING:
    from pylorus.viewer.scan import Scan
    from pylorus.viewer.specimen import SpecimenEditor


class Session:
    """`redraw` brings a folder of lesion maps up to date with its layout."""

    def __init__(self, folder: Folder, redraw: Callable[[Folder], None] | None = None) -> None:
        self._redraw, self._saving = redraw, threading.Lock()
        self.folder, self.models = folder, find_models(folder)
        self._scales, self.reviews = Scales(folder, self.models), Reviews(folder.path)
        # Every result that a page was shown, since one may still be open on a specimen's old map.
        self._subjects: dict[str, dict[str, str]] = {}
        self.scene = Recent(self._scene, 4)
        self.scan = Recent(self._scan, 2)
        self.specimen = Recent(self._specimen, 4)
        # A class keeps one colour from slide to slide, starting with the models' own.
        self._colours: dict[str, str] = {}
        for card in folder.cards.values():
            if card["target"]["name"] == "annotation" or card["target"]["kind"] == "regions":
                with_spare_colours(self._colours, card["target"]["classes"])

    def describe(self) -> dict[str, Any]:
        folder = self.folder
        return {
            "name": folder.path.name,
            "key": value_checksum([str(folder.path), [source.id for source in folder.sources]]),
            "kind": folder.kind,
            "report": folder.file("report.html") is not None,
            "models": [{"name": model.name, "label": model.label} for model in self.models],
            "sources": [{"id": source.id, "kind": source.kind} for source in folder.sources],
        }

    def cases(self, number: int) -> dict[str, Any]:
        model = self.models[number]
        listed = list_cases(self.folder, model)
        self._subjects |= {
            case["result"]: subject_of(case, model.label) for case in listed["cases"]
        }
        return listed

    def review(self, result: str, **change: Any) -> dict[str, str]:
        if result not in self._subjects:
            # The page may have kept the change from before this viewer started.
            for number in range(len(self.models)):
                self.cases(number)
        if result not in self._subjects:
            raise PylorusError("The result that it was about is no longer in this folder.")
        return self.reviews.change(self._subjects[result], Change.parse(change, "the review"))

    def open(self, number: int) -> dict[str, Any]:
        """What is needed to show a source, or why it cannot be shown."""
        source = self.folder.sources[number]
        missing = self.folder.moved.missing(source)
        about = {"missing": [{"role": role, "path": str(source.files[role])} for role in missing]}
        if {source.kind, "mask" if source.kind == "ct" else ""} & set(missing):
            return about
        try:
            opened = self.scan(number) if source.kind == "ct" else self.scene(number)
        except InputError as error:
            return about | {"problem": str(error)}
        return about | {"ct" if source.kind == "ct" else "slide": opened.describe()}

    def locate(self, number: int, role: str, path: str) -> str:
        source = self.folder.sources[number]
        if role not in self.folder.moved.missing(source):
            raise PylorusError("That file is not missing.")
        message = self.folder.moved.point(source, role, path, self.folder.sources)
        self.forget()
        return message

    def save_layout(self, name: str, layout: list[Any], before: list[Any]) -> dict[str, Any]:
        with self._saving:
            editor = self.specimen(name)
            copy = editor.save(editor.parse(layout), editor.parse(before))
            saved = f"Saved in layout.csv; the one before is earlier/{copy.name}."
            try:
                assert self._redraw
                self._redraw(self.folder)
            except (PylorusError, OSError) as error:
                problem = (
                    f"The report could not be redrawn, and still shows the old layout. {error}"
                )
                return {"message": f"{saved} {problem}", "redrawn": False}
            self.folder = Folder(self.folder.path)
            self.models = find_models(self.folder)
            self._scales = Scales(self.folder, self.models)
            self.forget()
        return {"message": f"{saved} The report and its tables are up to date.", "redrawn": True}

    def forget(self) -> None:
        for kept in (self.scene, self.scan, self.specimen):
            kept.clear()

    def _scene(self, number: int) -> Scene:
        source = self.folder.sources[number]
        return Scene(self.folder, self.models, source, partial(self._palette, source), self._scales)

    def _scan(self, number: int) -> Scan:
        from pylorus.viewer.scan import Scan

        return Scan(self.folder, self.folder.sources[number])

    def _specimen(self, name: str) -> SpecimenEditor:
        from pylorus.viewer.specimen import SpecimenEditor

        if not self.folder.map_settings or name not in set(self.folder.results["id"]):
            raise PylorusError("This specimen has no map. Run pylorus map again.")
        return SpecimenEditor(self.folder, name)

    def _palette(self, source: Viewable, names: Sequence[str]) -> dict[str, str]:
        """On a specimen's slides, the colours of its map."""
        if self.folder.map_settings:
            with suppress(PylorusError):
                return self.specimen(source.cells["specimen"]).palette(names)
        return with_spare_colours(self._colours, names)
