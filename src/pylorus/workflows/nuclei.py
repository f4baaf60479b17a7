"""Find and classify every nucleus on slides and fields."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

import pandas as pd

from pylorus.cohort.inputs import read_inputs
from pylorus.cohort.shards import Shard
from pylorus.core.errors import PylorusError
from pylorus.core.files import write_csv
from pylorus.core.options import PathArg, SlideOptions, TableArg, refuse_unknown, within_of
from pylorus.core.output import results_folder
from pylorus.core.result import Result, folder_of, write_excluded
from pylorus.engine.jobs import clustered
from pylorus.engine.store import Need, Store
from pylorus.learn.nuclei.census import NucleusCensus
from pylorus.learn.nuclei.model import NucleusFinder
from pylorus.methods.nuclei.export import MARGIN_MAP, NucleiExport
from pylorus.methods.nuclei.findings import census_findings
from pylorus.methods.nuclei.tumour_findings import tumour_findings
from pylorus.report.cohort import counted_findings
from pylorus.report.page import write_report
from pylorus.results.inputs import write_inputs
from pylorus.slides.inputs import PIXEL_KINDS
from pylorus.workflows.within import require_class, restricted, with_annotations

_SET_BY_THE_MODEL = ("encoder", "tile_um", "tile_px", "stain", "stain_reference")


@dataclass(frozen=True, kw_only=True, repr=False)
class NucleiResult(Result):
    #: A row for each input, as in summary.csv. The nuclei are in `output/<id>/nuclei.csv`.
    table: pd.DataFrame


@clustered
def nuclei(
    inputs: TableArg | Sequence[TableArg],
    output: PathArg = "pylorus-nuclei",
    *,
    model: PathArg | None = None,
    geojson: bool = True,
    within: str | None = None,
    tissue: PathArg | Result | None = None,
    shard: str | None = None,
    **options: Unpack[SlideOptions],
) -> NucleiResult:
    """Write each input's nuclei, outlines for QuPath, density map and lymphocyte shares.

    `model` is a run of `train(method="nuclei")`; by default, the shipped model is used. Inputs
    that `output` already holds are not read again.

    `within` names the one class of tissue to count and measure, with its margin. It is found by
    each slide's annotation, or by the map of `tissue`, a run of `train(method="tiles")`.
    """
    refuse_unknown(options, SlideOptions)
    if fixed := [name for name in _SET_BY_THE_MODEL if name in options]:
        raise PylorusError(f"The nucleus model sets its own '{fixed[0]}': leave that option out.")
    part = Shard.parse(shard)
    tables = part.within(folder := Path(output).expanduser())
    detector = NucleusFinder.find(model).detector(options)
    options = restricted(options, within, tissue)
    cohort = with_annotations(read_inputs(inputs, options, PIXEL_KINDS), inputs, options)
    require_class(cohort.rows, options)
    cohort = part.of(cohort)
    written = ["summary.csv", "excluded.csv", "inputs.csv", "report.html"]
    with results_folder(tables, written, sources=[folder_of(tissue)]) as staging:
        store, rows = Store(options), cohort.rows
        export = NucleiExport(NucleusCensus(detector), folder, geojson)
        failures = store.prepare([Need(export, rows)])
        rows = rows[~rows["id"].isin([item.id for item in failures])]
        counts, maps = export.results(rows, store)
        table = rows[["id", "patient"]].reset_index(drop=True).join(counts)
        excluded = (*cohort.excluded, *failures)
        write_excluded(staging, excluded)
        write_inputs(staging, cohort.rows, options)
        write_csv(staging / "summary.csv", table)
        findings = census_findings(table, maps, shipped=model is None)
        if kept := within_of(options):
            margins = {name: folder / name / MARGIN_MAP for name in table["id"]}
            findings = tumour_findings(table, margins, kept, detector.rules) + findings
        write_report(staging, "Nuclei", findings + counted_findings(len(table), excluded))
    summary = f"{findings.summary}\nReport: {tables / 'report.html'}"
    return NucleiResult(summary=summary, output=folder, excluded=excluded, table=table)
