"""`validate`: a frozen model, at its own thresholds, on labelled cohorts from elsewhere."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

import pandas as pd

from pylorus.core.errors import PylorusError
from pylorus.core.files import write_csv, write_json
from pylorus.core.options import Names, Options, PathArg, TableArg, refuse_unknown, within_of
from pylorus.core.output import REPORT_FILES, results_folder
from pylorus.core.result import Result, folder_of, write_excluded
from pylorus.engine.jobs import clustered
from pylorus.engine.store import Store
from pylorus.report.classification import check_prevalence
from pylorus.report.page import write_report
from pylorus.results.inputs import write_inputs
from pylorus.results.scores import write_source
from pylorus.results.trained_on import TRAINED_ON
from pylorus.workflows.predict.choosing import refuse_stored_options, refuse_tile_budget
from pylorus.workflows.predict.within import following, learnt_within, within_findings
from pylorus.workflows.validate import recalibration
from pylorus.workflows.validate.cohorts import Truth, read_cohorts, told_apart, within_tissue
from pylorus.workflows.validate.findings import validation_findings
from pylorus.workflows.validate.models import frozen_models, in_the_runs_order
from pylorus.workflows.validate.scoring import all_predictions, all_tables, score_cohorts
from pylorus.workflows.validate.stains import refuse_ready_features

_WRITTEN = (*REPORT_FILES, "tables", "inputs.csv", "models.json", "source.json")


@dataclass(frozen=True, kw_only=True, repr=False)
class Validated(Result):
    report: Path
    predictions: pd.DataFrame
    metrics: dict[str, Any]
    #: The recalibrated copies, by name.
    models: dict[str, Path]


@clustered
def validate(
    run: PathArg | Result,
    cohorts: TableArg | Sequence[TableArg],
    output: PathArg = "pylorus-validate",
    *,
    recalibrate: bool = False,
    method: Names | None = None,
    target: Names | None = None,
    truth: str | None = None,
    time: str | None = None,
    event: str | None = None,
    prevalence: float | None = None,
    within: str | None = None,
    tissue: PathArg | Result | None = None,
    **options: Unpack[Options],
) -> Validated:
    """Score the models of `run` on each of `cohorts`, exactly as `train` scores a test cohort.

    With `recalibrate`, `output` also becomes a run, holding copies that are adapted to the cohort.
    `method` and `target` choose among the run's models. `truth`, `time` and `event` name the
    cohorts' columns, where those differ from training. `prevalence` restates predictive values.
    `stain` names normalisers to try each model under. `within` and `tissue` are as in `predict`.
    """
    refuse_unknown(options, Options)
    stain, reference = options.pop("stain", None), options.pop("stain_reference", None)
    refuse_stored_options(options)
    sources = list(cohorts) if isinstance(cohorts, list | tuple) else [cohorts]
    run, output = Path(folder_of(run)).expanduser(), Path(output).expanduser()
    chosen, labels = in_the_runs_order(run, method, target), Truth(truth, time, event)
    labels.check([each.card for each in chosen])
    for each in chosen:
        check_prevalence(prevalence, each.card.target.classes)
    if recalibrate:
        recalibration.check(chosen, len(sources), stain)

    read, learnt = read_cohorts(sources, chosen, options), learnt_within(chosen)
    rows = pd.concat([each.rows for each in read.values()], ignore_index=True)
    if not learnt and (within is not None or tissue is not None):
        raise PylorusError("The model was trained on all tissue: drop --within and --tissue.")
    if stain is not None:
        refuse_ready_features(rows)
    options = following(chosen, rows, within, tissue, options)
    read = {name: within_tissue(each, learnt, options) for name, each in read.items()}
    models = frozen_models(chosen, stain, reference, options)
    refuse_tile_budget([each.method for each in models], options)

    written = [*_WRITTEN, *(("models", TRAINED_ON, recalibration.TABLE) if recalibrate else ())]
    store, protected = Store(options), [run, folder_of(tissue), *(e.folder for e in chosen)]
    if any(output.resolve().is_relative_to(each.folder.resolve()) for each in chosen):
        raise PylorusError(f"{output} is the model's own folder. Choose another with -o.")
    with results_folder(output, written, sources=protected) as staging:
        scored, excluded = score_cohorts(models, read, labels, store)
        findings, closing = validation_findings(scored, excluded, prevalence, store)
        findings += within_findings(learnt, within_of(options))
        if recalibrate:
            adapted = recalibration.write_recalibrated(staging, scored, store)
            findings = replace(findings + adapted, sections=[*adapted.sections, *findings.sections])
        write_csv(staging / "predictions.csv", predictions := all_predictions(scored, read))
        for name, table in all_tables(scored).items():
            write_csv(staging / "tables" / f"{name}.csv", table)
        write_excluded(staging, excluded)
        inputs = pd.concat(told_apart(each.rows, name, read) for name, each in read.items())
        write_inputs(staging, inputs.reset_index(drop=True), options)
        if len(sources) == 1:
            write_source(staging, sources[0], options)
        used = {each.name: each.stored.card.model_dump() for each in models}
        write_json(staging / "models.json", {"format_version": 1, "models": used})
        title = ", ".join(dict.fromkeys(each.card.target.name for each in chosen))
        findings += closing
        write_report(staging, title, findings, "External validation")
    return Validated(
        summary=f"{findings.summary}\nReport: {output / 'report.html'}",
        output=output,
        excluded=tuple(excluded),
        report=output / "report.html",
        predictions=predictions,
        metrics=findings.numbers(),
        models={each.name: output / "models" / each.name for each in models if recalibrate},
    )
