"""`predict`: a run's models, or a published classifier, on new inputs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

import pandas as pd

from pylorus import __version__
from pylorus.cohort.inputs import read_inputs
from pylorus.cohort.shards import Shard
from pylorus.core.cache import stamps
from pylorus.core.errors import PylorusError
from pylorus.core.files import write_csv, write_json
from pylorus.core.options import Names, Options, PathArg, TableArg, refuse_unknown, within_of
from pylorus.core.output import REPORT_FILES, results_folder
from pylorus.core.result import Result, folder_of, write_excluded
from pylorus.engine.encoders.published import Published
from pylorus.engine.jobs import clustered
from pylorus.engine.memo import key_of
from pylorus.engine.store import Need, Store
from pylorus.learn.cases import Cases
from pylorus.learn.model import Model, Prediction
from pylorus.learn.model_folder import StoredModel
from pylorus.learn.validation import CalibratedModel
from pylorus.methods.base import Method, load_model
from pylorus.report.cohort import counted_findings
from pylorus.report.model_card import cards_findings
from pylorus.report.page import Findings, write_report
from pylorus.report.predictions import SEEN, prediction_findings
from pylorus.report.published import with_provenance
from pylorus.report.taught import validation_of
from pylorus.results.inputs import write_inputs
from pylorus.results.trained_on import seen_patients
from pylorus.workflows.predict.applied import Applied, thumbnail_need, write_maps
from pylorus.workflows.predict.choosing import (
    choose_models,
    refuse_stored_options,
    refuse_tile_budget,
    with_covariates,
)
from pylorus.workflows.predict.published import as_tiles_model, is_published, read_published
from pylorus.workflows.predict.within import (
    following,
    learnt_within,
    refuse_restricting,
    require_source,
    within_findings,
)
from pylorus.workflows.within import with_annotations


@dataclass(frozen=True, kw_only=True, repr=False)
class Predicted(Result):
    report: Path
    predictions: pd.DataFrame


@dataclass(frozen=True)
class _Loaded:
    stored: StoredModel
    method: Method
    model: Model
    #: Where it was not trained by Pylorus.
    published: Published | None = None

    @property
    def name(self) -> str:
        return self.published.name if self.published else self.stored.folder.name

    def cases(self, rows: pd.DataFrame) -> Cases:
        if self.model.scores_each_input:
            return Cases.per("row", self.stored.card.target, rows)
        return self.method.group(self.stored.card.target, rows)

    def needs(self, cases: Cases) -> list[Need]:
        appearance = self.method.appearance if self.stored.card.appearance else None
        needs = [*self.model.needs(cases), Need(appearance, cases.rows, optional=True)]
        return [*needs, thumbnail_need(cases)] if "slide" in self.model.inputs else needs

    def table(self, cases: Cases, scores: pd.DataFrame, store: Store) -> pd.DataFrame:
        """Its rows of predictions.csv."""
        (folder, card, _), target = self.stored, self.stored.card.target.name
        trained = CalibratedModel(self.model, card.decision, card.appearance)
        scores = trained.with_calls(scores, cases, self.method, store)
        if cases and (seen := seen_patients(folder, target, card.covariates, cases.rows)):
            scores[SEEN] = cases.table["patient"].isin(seen)
        if self.published:  # No threshold was ever fixed for that.
            scores = scores.drop(columns="ruled_out", errors="ignore")
        named = cases.table[["id", "patient"]]
        return named.assign(target=target, method=card.title, stain=card.stain).join(scores)

    def findings(self, table: pd.DataFrame, pictures: Mapping[str, Path]) -> Findings:
        card = self.stored.card
        decision = None if self.published else card.decision
        found = prediction_findings(table, card.target, decision, self.name, pictures)
        if taught := card.state.get("taught"):
            found += Findings(summary=validation_of(taught))
        return with_provenance(found, self.published) if self.published else found


@clustered
def predict(
    run: PathArg | Result,
    inputs: TableArg | Sequence[TableArg],
    output: PathArg = "pylorus-predict",
    *,
    method: Names | None = None,
    target: Names | None = None,
    within: str | None = None,
    tissue: PathArg | Result | None = None,
    shard: str | None = None,
    **options: Unpack[Options],
) -> Predicted:
    """Apply every model of `run`, or those of the given methods and targets, to the inputs.

    A model that pools tiles encodes as many as it was validated with, unless `tiles` says otherwise.
    One that learnt `within` a class of tissue reads only that class. If that was annotated, a run of
    `train(method="tiles")` may stand in for the annotations, as `tissue`.

    `run` may also be a published tile classifier, in WSInfer's format or timm's: its folder, or its
    hub id as a string. One in timm's format needs `tile_um`, the width of the tiles it learnt from.
    """
    refuse_unknown(options, Options)
    models = _load(folder_of(run), method, target, options)
    chosen = [each.stored for each in models]
    kinds = [each.model.inputs for each in models]
    usable = [kind for kind in max(kinds, key=len) if all(kind in k for k in kinds if k)]
    if any(kinds) and not usable:
        raise PylorusError("These models read different kinds of input: choose one with --method.")
    refuse_tile_budget([each.method for each in models], options)
    learnt = learnt_within(chosen)
    if within is not None and not learnt:
        for each in models:
            refuse_restricting(each.method, each.model)
    part, cohort = Shard.parse(shard), read_inputs(inputs, options, usable)
    options = following(chosen, cohort.rows, within, tissue, options)
    if (read := within_of(options)) and learnt and read != learnt:
        models = _load(folder_of(run), method, target, options)  # so that they take its features
    cohort = with_annotations(cohort, inputs, options)
    require_source(cohort.rows, learnt, options)
    cohort = part.of(cohort)
    rows, output = with_covariates(cohort.rows, chosen), part.within(Path(output).expanduser())

    # One model's maps go in DIR/<id>; those of several, in DIR/<model>/<id>.
    several, sources = len(chosen) > 1, [each.folder for each in chosen]
    folders = [each.name for each in sources] if several else list(rows["id"])
    written = [*REPORT_FILES, "inputs.csv", "models.json", *folders]
    resume, store = _run_key(sources, rows, options), Store(options)
    with results_folder(output, written, resume, sources=[*sources, folder_of(tissue)]) as staging:
        places = {each.name: staging / each.name if several else staging for each in models}
        models = [replace(each, model=each.model.writing_to(places[each.name])) for each in models]
        results = _apply(models, rows, store)
        findings = cards_findings({each.name: each.stored.card for each in models})
        findings += within_findings(learnt, read)
        tables, failures = [], list(cohort.excluded)
        for each, (cases, found, failed) in zip(models, results, strict=True):
            tables.append(table := each.table(cases, found.scores, store))
            findings += each.findings(table, write_maps(places[each.name], cases, found, store))
            failures += failed
        excluded = list({item.id: item for item in failures}.values())
        predictions = pd.concat(tables, ignore_index=True)
        if kept := read or learnt:
            predictions["within"] = kept.name
        findings += counted_findings((~rows["id"].isin({e.id for e in excluded})).sum(), excluded)
        write_csv(staging / "predictions.csv", predictions)
        write_excluded(staging, excluded)
        write_inputs(staging, rows, options)
        used = {each.name: each.stored.card.model_dump() for each in models}
        write_json(staging / "models.json", {"format_version": 1, "models": used})
        title = ", ".join(dict.fromkeys(each.card.target.name for each in chosen))
        write_report(staging, title, findings, "Predictions")
    return Predicted(
        summary=f"{findings.summary}\nReport: {output / 'report.html'}",
        output=output,
        excluded=tuple(excluded),
        report=output / "report.html",
        predictions=predictions,
    )


def _load(
    run: PathArg, methods: Names | None, targets: Names | None, options: Options
) -> list[_Loaded]:
    if is_published(run):
        given = {"method": methods, "target": targets, **options}
        published = read_published(run, given)
        return [_Loaded(*as_tiles_model(published, options), published)]
    refuse_stored_options(options)
    chosen = choose_models(Path(run).expanduser(), methods, targets)
    return [_Loaded(each, *load_model(each, options)) for each in chosen]


def _apply(models: Sequence[_Loaded], rows: pd.DataFrame, store: Store) -> Iterator[Applied]:
    each = [(loaded, loaded.cases(rows)) for loaded in models]
    store.take(need for loaded, cases in each for need in loaded.needs(cases))
    for loaded, cases in each:
        failures = store.prepare(loaded.needs(cases))
        left = cases.without_inputs({item.id for item in failures})
        found = loaded.model.predict(left, store) if left else Prediction(pd.DataFrame())
        yield Applied(left, found, failures)


def _run_key(models: list[Path], rows: pd.DataFrame, *settings: object) -> str:
    files = [*models, *(cell for cell in rows.to_numpy().flat if isinstance(cell, Path))]
    return key_of(__version__, models, rows.to_csv(), [stamps(file) for file in files], settings)
