"""The page that `check -o` writes: what was read, and each outline on its slide or slice."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from pylorus.cohort.cohort import Cohort
from pylorus.core.options import Options
from pylorus.core.output import results_folder
from pylorus.core.result import Exclusion, write_excluded
from pylorus.engine.jobs import run_jobs
from pylorus.report.page import Block, Findings, Image, Plot, Section, Table, Text, write_report
from pylorus.workflows.check.duration import Line

# Beyond these the page grows too large for a browser.
_MOST_PREVIEWS = {"slide": 60, "image": 120, "ct": 1000}
_FIELD_PX = 320


def write_check_report(
    output: Path,
    cohort: Cohort,
    lines: Sequence[Line],
    excluded: Sequence[Exclusion],
    options: Options,
) -> None:
    with results_folder(output, ["report.html", "figures", "excluded.csv"]) as staging:
        said = [Text(line.strip()) if isinstance(line, str) else Table(line) for line in lines[1:]]
        sections = [Section("What was read", said)]
        if excluded:
            reasons = [(item.id, item.reason) for item in excluded]
            table = Table(
                pd.DataFrame(reasons, columns=["Id", "Reason"]), "All are in excluded.csv."
            )
            sections.append(Section("Left out", [table]))
        if previews := _previews(cohort, options):
            sections.append(Section("Previews", previews))
        write_excluded(staging, excluded)
        write_report(staging, "Cohort check", Findings(sections, summary=str(lines[0])))


def _previews(cohort: Cohort, options: Options) -> list[Block]:
    kind = cohort.kind
    if kind not in _MOST_PREVIEWS:
        return []
    rows = cohort.rows.to_dict("records")
    shown = sorted(rows, key=lambda row: not row.get("annotation"))[: _MOST_PREVIEWS[kind]]
    draw = {"slide": _slide, "image": _image, "ct": _lesion}[kind]
    drawn, failures = run_jobs(partial(draw, options), {r["id"]: r for r in shown}, "Drawing")
    blocks: list[Block] = [Text(f"{item.id}: {item.reason}", "warning") for item in failures]
    if len(shown) < len(rows):
        blocks.append(Text(f"The first {len(shown):,} of {len(rows):,} are shown.", "note"))
    return [*blocks, *drawn.values()]


def _slide(options: Options, row: Mapping[str, Any]) -> Block:
    from pylorus.report.maps import region_map
    from pylorus.slides.annotations import read_annotations
    from pylorus.slides.backdrop import Backdrop
    from pylorus.slides.reader import open_slide

    with open_slide(row["slide"], row.get("mpp"), options.get("mpp")) as slide:
        if not row.get("annotation"):
            return Image(slide.thumbnail(slide.mpp * max(1, max(slide.size) / 500)), row["id"])
        regions = read_annotations(row["annotation"], slide, region=row.get("region"))
        return Plot(row["id"], region_map(Backdrop.of(slide), regions, title=row["id"]))


def _image(options: Options, row: Mapping[str, Any]) -> Block:
    from pylorus.slides.images import read_image, resize

    pixels = read_image(row["image"])
    height, width = pixels.shape[:2]
    shrink = max(1, height / _FIELD_PX, width / _FIELD_PX)
    return Image(resize(pixels, (int(width / shrink) or 1, int(height / shrink) or 1)), row["id"])


def _lesion(options: Options, row: Mapping[str, Any]) -> Block:
    from pylorus.ct.lesion import read_lesion
    from pylorus.ct.preview import caption, preview

    lesion = read_lesion(row, options)
    return Image(preview(lesion), f"{row['id']}: {caption(lesion)}")
