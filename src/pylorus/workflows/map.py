"""`pylorus map`: where the lesion lay in each endoscopic resection specimen."""

from collections.abc import Collection
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import pandas as pd

from pylorus.cohort.ids import input_id, name_key
from pylorus.cohort.table import read_text
from pylorus.core.errors import InputError, PylorusError, listing, unknown
from pylorus.core.files import write_csv
from pylorus.core.options import Names, PathArg, SlideOptions, TableArg, refuse_unknown, split_names
from pylorus.core.output import REPORT_FILES, results_folder
from pylorus.core.progress import note
from pylorus.core.result import Exclusion, Result, folder_of, write_excluded
from pylorus.core.settings import read_toml
from pylorus.engine.jobs import clustered, run_jobs
from pylorus.report.lesion.findings import lesion_findings, write_qupath
from pylorus.report.lesion.text import involved_margins
from pylorus.report.page import Findings, write_report
from pylorus.results.inputs import write_inputs
from pylorus.slides.annotations import AnnotationRules
from pylorus.slides.lesion.classes import class_keys, lesion_classes
from pylorus.slides.lesion.doubts import to_check
from pylorus.slides.lesion.layout import Layouts
from pylorus.slides.lesion.measures import measure, measure_lane, segments
from pylorus.slides.lesion.photograph import Overlay, fit_overlay, read_landmarks
from pylorus.slides.lesion.placements import Slot
from pylorus.slides.lesion.section import SectionFiles, read_section
from pylorus.slides.lesion.series import Series, read_series
from pylorus.slides.lesion.settings import MapSettings
from pylorus.slides.lesion.specimen import Specimen, lay_out

_TABLES = "measurements", "strips", "segments"
_WRITTEN = [*REPORT_FILES, *Layouts.FILES, *(f"{name}.csv" for name in _TABLES), "qupath"]
_WRITTEN += ["inputs.csv", "map.json"]
_NO_ANNOTATION = (
    "No annotation file is paired with it, so its strips were not assessed. Name its file in the "
    "'annotation' column, or pass --tumour-free if it has no tumour."
)
_KEPT = {
    "interval": "the interval of {:g} mm",
    "tumour": "--tumour",
    "tumour_free": "--tumour-free",
    "annotations": "--config",
    "landmarks": "the landmarks",
}


@dataclass(frozen=True, kw_only=True, repr=False)
class LesionMaps(Result):
    """A row for each specimen, for each strip, and for each stretch of one class."""

    report: Path
    measurements: pd.DataFrame
    strips: pd.DataFrame
    segments: pd.DataFrame


@clustered
def map(
    source: TableArg | Result,
    output: PathArg,
    *,
    interval: float | None = None,
    tumour: Names | None = None,
    tumour_free: Names | None = None,
    layout: TableArg | None = None,
    photo: PathArg | None = None,
    landmarks: TableArg | None = None,
    config: PathArg | None = None,
    **options: Unpack[SlideOptions],
) -> LesionMaps:
    """Draw and measure each specimen, from a cohort's annotations or a folder of predictions.

    Correct `output/layout.csv` and call again to redraw. Where `output` already holds these
    specimens, the settings below that are not given stay as they were.

    `interval` is the cutting interval in mm, at first 2. `tumour` names the classes that are
    tumour, and `tumour_free` the slides that have none and so need no annotation. `layout` is a
    corrected layout kept elsewhere. `landmarks` place the map on a `photo`. `config` is a TOML
    file with an `[annotations]` table.
    """
    refuse_unknown(options, SlideOptions)
    if interval is not None and not 0.1 <= interval <= 20:
        raise PylorusError(f"--interval is in millimetres, from 0.1 to 20, not {interval:g}.")
    if photo is not None and landmarks is None:
        raise PylorusError("--photo needs --landmarks: a table of strip, along, x and y.")
    given, output = folder_of(source), Path(output).expanduser()
    if not isinstance(given, pd.DataFrame) and Path(given).resolve() == output.resolve():
        raise PylorusError("The maps would replace the predictions: choose another folder with -o.")
    series = read_series(given, options)
    chosen: dict[str, Any] = {} if interval is None else {"interval": interval}
    if tumour is not None:
        chosen["tumour"] = split_names(tumour)
    if tumour_free is not None:
        chosen["tumour_free"] = [_slide_id(name, series) for name in split_names(tumour_free)]
    if config:
        chosen["annotations"] = _rules(config)
    if landmarks is not None:
        marks = read_landmarks(landmarks, photo, list(series.specimens))
        photos = [str(path.absolute()) for path in marks["photo"]]
        chosen["landmarks"] = marks.assign(photo=photos).to_dict("records")
    kept = {name: value for name, value in _earlier(output, series).items() if name not in chosen}
    if kept:
        names = listing(_KEPT[name].format(value) for name, value in kept.items())
        note(f"Kept from the last maps in {output}: {names}.")
    settings = MapSettings.parse(kept | chosen | {"unplaced": series.unplaced}, "the settings")
    return draw_maps(series, settings, output, layout, options)


def draw_maps(
    series: Series,
    settings: MapSettings,
    output: Path,
    layout: TableArg | None = None,
    options: SlideOptions | None = None,
    may_fail: Collection[str] | None = None,
) -> LesionMaps:
    """With `may_fail`, nothing is written if any other slide or specimen fails."""
    series = series.with_tumour_free(settings.tumour_free)
    with results_folder(output, _WRITTEN) as folder:
        layouts = Layouts(output, layout, list(series.specimens), series.files)
        mapper = _Mapper(series, settings, layouts, folder)
        mapped, failures = run_jobs(
            mapper, {name: name for name in series.specimens}, "Mapping", "specimens", here=True
        )
        excluded = [*series.excluded, *mapper.failures, *failures]
        if may_fail is not None and (new := [e for e in excluded if e.id not in may_fail]):
            raise PylorusError(f"{new[0].id}: {new[0].reason}")
        drawn = {key for name in mapper.seen for key in class_keys(name)}
        if mapped and (absent := [n for n in settings.tumour if n.casefold() not in drawn]):
            raise unknown("class", absent[0], mapper.seen.values())
        if not mapped:
            reasons = listing((f"{item.id}: {item.reason}" for item in excluded), 4)
            raise PylorusError(f"No specimen could be mapped. {reasons}")
        tables = {name: pd.DataFrame(mapper.rows[name]) for name in _TABLES}
        for name, table in tables.items():
            write_csv(folder / f"{name}.csv", table)
        findings = sum(mapped.values(), Findings(summary="\n".join(mapper.involved)))
        if excluded:
            from pylorus.report.cohort import counted_findings

            used = set(series.files) - {item.id for item in excluded}
            findings += counted_findings(len(used), excluded, "input")
        layouts.write(folder)
        mapper.record(options or {})
        write_excluded(folder, excluded)
        write_report(folder, "Lesion maps", findings)
    return LesionMaps(
        summary=f"{findings.summary}\nMaps: {output / 'report.html'}\n"
        f"Order, direction and offset: correct {output / 'layout.csv'} and run this again.",
        output=output,
        excluded=tuple(excluded),
        report=output / "report.html",
        **tables,
    )


@dataclass
class _Mapper:
    """Maps one specimen at a time, so that only its slides are held in memory."""

    series: Series
    settings: MapSettings
    layouts: Layouts
    folder: Path
    failures: list[Exclusion] = field(default_factory=list)
    involved: list[str] = field(default_factory=list)
    seen: dict[str, str] = field(default_factory=dict)
    rows: dict[str, list[dict[str, Any]]] = field(default_factory=lambda: {n: [] for n in _TABLES})

    def __call__(self, name: str) -> Findings:
        specimen = self._assembled(name)
        measures, doubts = measure(specimen), to_check(specimen)
        findings = lesion_findings(specimen, measures, doubts, self._overlay(specimen))
        write_qupath(self.folder / "qupath", specimen)
        if places := involved_margins(specimen, measures):
            self.involved.append(f"Margin involved in {name}: {places}.")
        own = {"specimen": name}
        self.rows["measurements"].append(own | asdict(measures) | {"to_check": " ".join(doubts)})
        self.rows["strips"].extend([own | measure_lane(lane) for lane in specimen.lanes])
        self.rows["segments"].extend([own | row for row in segments(specimen)])
        return findings

    def record(self, options: SlideOptions) -> None:
        """What the viewer needs to lay the same specimens out again."""
        rows = []
        for specimen, members in self.series.specimens.items():
            for name, strip in members:
                files = self.series.files.get(name) or SectionFiles(name, None)
                own = {
                    k: v.absolute() if isinstance(v, Path) else v for k, v in vars(files).items()
                }
                rows.append(
                    own | {"specimen": specimen, "strip": strip, "tile_scores": own["tiles"]}
                )
        write_inputs(self.folder, pd.DataFrame(rows, dtype=object), options)
        self.settings.write(self.folder)

    def _assembled(self, name: str) -> Specimen:
        members = self.series.specimens[name]
        files = {
            each.id: self.series.files[each.id] for each in members if each.id in self.series.files
        }
        read = partial(read_section, self.settings.annotations)
        sections, failures = run_jobs(read, files, name, "slides")
        bare = [slide for slide in sections if files[slide].is_unassessed]
        self.failures += [*failures, *(Exclusion(slide, _NO_ANNOTATION) for slide in bare)]
        if not sections:
            raise InputError("None of its slides could be used.")
        slots = [Slot(*member, sections.get(member.id)) for member in members]
        drawn = [label for section in sections.values() for label in section.classes]
        self.seen |= {label.casefold(): label for label in drawn}
        classes = lesion_classes(drawn, self.settings.tumour)
        layout, corrected = self.layouts.choose(name, slots)
        lanes, settings = lay_out(slots, layout, classes), self.settings
        return Specimen(
            name, slots, lanes, classes, settings.interval, corrected, settings.unplaced
        )

    def _overlay(self, specimen: Specimen) -> Overlay | None:
        own = pd.DataFrame([m for m in self.settings.landmarks if m["specimen"] == specimen.name])
        try:
            return fit_overlay(specimen, own) if len(own) else None
        except InputError as error:
            self.failures.append(Exclusion(f"{specimen.name} overlay", str(error)))
            return None


def _earlier(output: Path, series: Series) -> dict[str, Any]:
    """The settings, other than defaults, with which any of these specimens was mapped there."""
    measured = output / "measurements.csv"
    if not (measured.exists() and (output / "map.json").exists()):
        return {}
    if series.specimens.keys().isdisjoint(read_text(measured).get("specimen", ())):
        return {}
    return MapSettings.read(output).model_dump(include=set(_KEPT), exclude_defaults=True)


def _slide_id(name: str, series: Series) -> str:
    ids = {name_key(slide): slide for slide in series.files}
    if slide := ids.get(name_key(name)) or ids.get(name_key(input_id(name))):
        return slide
    raise unknown("slide", name, series.files)


def _rules(config: PathArg) -> AnnotationRules:
    tables = read_toml(Path(config))
    if strangers := set(tables) - {"annotations"}:
        raise unknown("heading", min(strangers), ["annotations"])
    return AnnotationRules.parse(tables.get("annotations", {}), "[annotations]")
