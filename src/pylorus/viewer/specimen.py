"""An ESD specimen, laid out again for each correction that the user tries."""

from collections import Counter
from collections.abc import Sequence
from itertools import count, cycle
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from pylorus.core.errors import InputError, PylorusError
from pylorus.core.files import write_bytes
from pylorus.core.result import Exclusion
from pylorus.report.lesion.sheet import lesion_colours, present
from pylorus.report.lesion.text import headline, involved_margins, margin_statement, statements
from pylorus.slides.lesion.classes import lesion_classes
from pylorus.slides.lesion.doubts import to_check
from pylorus.slides.lesion.layout import Layouts, LayoutTable
from pylorus.slides.lesion.measures import measure
from pylorus.slides.lesion.placements import Placement, Slot, assume_layout, with_gaps
from pylorus.slides.lesion.section import Section, SectionFiles, read_section
from pylorus.slides.lesion.series import Series, SeriesSlide
from pylorus.slides.lesion.settings import MapSettings
from pylorus.slides.lesion.specimen import Lane, Specimen, lay_out
from pylorus.viewer.folder import Folder
from pylorus.viewer.layers import class_keys

_LAYOUT, _ASSUMED = Layouts.FILES
_STEP_MM = 0.1
_LINE_COLOURS = "#000000", "#009e73", "#56b4e9"


def recorded_series(folder: Folder) -> Series:
    """The slides that a folder of maps was made from, wherever they are now."""
    specimens: dict[str, list[SeriesSlide]] = {}
    files, settings = {}, MapSettings.read(folder.path)
    for source in folder.sources:
        strip, paths = source.number("strip"), folder.moved.files(source)
        member = SeriesSlide(source.id, None if strip is None else int(strip))
        specimens.setdefault(source.cells["specimen"], []).append(member)
        if paths:
            roles = "slide", "annotation", "tile_scores", "artefacts"
            slide, drawn, tiles, artefacts = map(paths.get, roles)
            scales = source.number("mpp"), source.number("fallback_mpp")
            files[source.id] = SectionFiles(source.id, slide, drawn, tiles, artefacts, *scales)
    lost = {*settings.unplaced, *(source.id for source in folder.sources)} - set(files)
    found_again = {*files, *(f"{name} overlay" for name in specimens), *specimens} - lost
    excluded = [
        Exclusion(row["id"], row["reason"], failed=row["id"] in lost)
        for row in folder.excluded.to_dict("records")
        if row["id"] not in found_again
    ]
    return Series(specimens, files, excluded).with_tumour_free(settings.tumour_free)


class SpecimenEditor:
    def __init__(self, folder: Folder, name: str) -> None:
        self.folder, self.name, self._settings = folder, name, MapSettings.read(folder.path)
        own = {n: s for n, s in enumerate(folder.sources) if s.cells.get("specimen") == name}
        self._numbers = {source.id: number for number, source in own.items()}
        series = recorded_series(folder)
        self._names = [*series.specimens, *series.files]
        self._slots = [
            Slot(*member, self._read(series.files.get(member.id)))
            for member in series.specimens[name]
        ]
        self._assumed = assume_layout(name, self._slots)
        # A correction names pieces by number, so these must be the pieces that were numbered.
        if self._assumed != LayoutTable(folder.path / _ASSUMED).rows.get(name):
            lost = [source.id for source in own.values() if folder.moved.missing(source)]
            raise InputError(
                f"The specimen cannot be drawn until the files of {lost[0]} are found."
                if lost
                else "Its slides have changed since it was mapped. Run pylorus map again."
            )
        drawn = [label for slot in self._slots if slot.section for label in slot.section.classes]
        self._classes = lesion_classes(drawn, self._settings.tumour)
        self.colours = lesion_colours(self._classes)

    def palette(self, names: Sequence[str]) -> dict[str, str]:
        """Annotations take their colours on the map. Those that are not on it are lines."""
        known = {name.casefold(): colour for name, colour in self.colours.items()}
        spare = cycle(_LINE_COLOURS)
        return {name: known.get(name.casefold()) or next(spare) for name in names}

    def saved(self) -> list[Placement]:
        return with_gaps(self._table().rows.get(self.name) or self._assumed)

    def is_ahead_of_report(self) -> bool:
        layout, report = (self.folder.file(name) for name in (_LAYOUT, "report.html"))
        return bool(layout and report and layout.stat().st_mtime > report.stat().st_mtime)

    def parse(self, rows: Sequence[dict[str, Any]]) -> list[Placement]:
        return [Placement.parse(row | {"specimen": self.name}, "the layout") for row in rows]

    def draw(self, layout: Sequence[Placement]) -> dict[str, Any]:
        lanes = lay_out(self._slots, layout, self._classes)
        settings, corrected = self._settings, with_gaps(layout) != with_gaps(self._assumed)
        specimen = Specimen(
            self.name,
            self._slots,
            lanes,
            self._classes,
            settings.interval,
            corrected,
            settings.unplaced,
        )
        measures = measure(specimen)
        shown = present(specimen, "tumour") + present(specimen, "other")
        return {
            "layout": [row.model_dump() for row in layout],
            "interval": specimen.interval,
            "lanes": [self._lane(lane) for lane in lanes],
            "classes": class_keys({name: self.colours[name] for name in shown}),
            "headline": headline(specimen, measures),
            "involved": bool(involved_margins(specimen, measures)),
            "margin": margin_statement(specimen, measures),
            "checks": to_check(specimen),
            "statements": statements(specimen, measures),
        }

    def save(self, layout: list[Placement], before: list[Placement]) -> Path:
        """`before` is what the user started from. Gives the copy of the table as it was."""
        self.draw(layout)
        path = self.folder.path / _LAYOUT
        with FileLock(self.folder.path / ".pylorus.lock"):
            if self.saved() != with_gaps(before):
                raise PylorusError(
                    f"{_LAYOUT} has been changed elsewhere since this specimen was opened, so "
                    "nothing was saved. Reload the page to see it."
                )
            if _pieces(layout) != _pieces(before):
                raise PylorusError("That layout would lose or repeat a piece, so it was not saved.")
            copies = (self.folder.path / "earlier" / f"layout-{number}.csv" for number in count(1))
            write_bytes(copy := next(at for at in copies if not at.exists()), path.read_bytes())
            table = self._table()
            table.replace(self.name, layout)
            table.write(path)
        return copy

    def _table(self) -> LayoutTable:
        return LayoutTable(self.folder.path / _LAYOUT, self._names)

    def _read(self, files: SectionFiles | None) -> Section | None:
        try:
            return read_section(self._settings.annotations, files) if files else None
        except InputError:
            return None  # As when it was mapped: its strips are shown as missing.

    def _lane(self, lane: Lane) -> dict[str, Any]:
        """Positions are from the specimen's middle line, so that a shift moves one strip alone."""
        parts = []
        for placement, section, strip, start in lane.parts:
            along = np.linspace(0, strip.length, round(strip.length / _STEP_MM) + 2)
            points = (strip.points_at(along) * 1000 / section.mpp).round(1)
            where = {"source": self._numbers[placement.slide], "points": points}
            parts.append(where | {"start": start, "length": strip.length})
        left = lane.parts[0].placement.offset_mm - lane.length / 2 if parts else 0
        runs = {kind: getattr(lane, kind) for kind in ("tissue", "tumour", "other", "unassessed")}
        return {"number": lane.number, "left": left, "length": lane.length, "parts": parts} | runs


def _pieces(layout: Sequence[Placement]) -> Counter[tuple[str, int]]:
    return Counter((row.slide, piece) for row in layout for piece in row.pieces or [0])
