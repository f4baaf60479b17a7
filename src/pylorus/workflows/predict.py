"""`predict`: a run's models on new inputs, with their stored recipes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

import pandas as pd

from pylorus import __version__
from pylorus.cohort.columns import find_column
from pylorus.cohort.inputs import read_inputs
from pylorus.cohort.shards import Shard
from pylorus.core.cache import stamps
from pylorus.core.errors import PylorusError, unknown
from pylorus.core.files import write_csv, write_json
from pylorus.core.options import Names, Options, PathArg, TableArg, refuse_unknown, split_names
from pylorus.core.output import REPORT_FILES, results_folder
from pylorus.core.result import Result, folder_of, write_excluded
from pylorus.engine.jobs import clustered
from pylorus.engine.memo import key_of
from pylorus.learn.method import Model
from pylorus.learn.model_folder import ModelCard, find_models, reading_model
from pylorus.learn.novelty import flagged
from pylorus.methods.base import Applied, Method, Setup, find_method
from pylorus.report.cohort import counted_findings
from pylorus.report.page import Findings, write_report
from pylorus.report.predictions import SEEN, prediction_findings
from pylorus.workflows._inputs_table import write_inputs
from pylorus.workflows._trained_on import seen_patients

_FROM_THE_MODEL = ("tile_um", "tile_px", "stain", "stain_reference")


@dataclass(frozen=True, kw_only=True, repr=False)
class Predicted(Result):
    report: Path
    predictions: pd.DataFrame


@dataclass(frozen=True)
class _Loaded:
    folder: Path
    card: ModelCard
    method: Method
    model: Model

    @property
    def name(self) -> str:
        return self.folder.name

    def apply(self, rows: pd.DataFrame, folder: Path) -> Applied:
        return self.method.apply(self.model, self.card.target, rows, folder)

    def with_calls(self, applied: Applied, rows: pd.DataFrame) -> Applied:
        card, named = self.card, applied.table[["id", "patient"]]
        scores = applied.table.drop(columns=["id", "patient"])
        if card.appearance:
            of_patient = rows.groupby("patient")["id"].agg(list)
            by_row = named["id"].isin(rows["id"]) & (named["id"] != named["patient"])
            inputs = [
                [name] if own else of_patient[who]
                for own, (name, who) in zip(by_row, named.to_numpy(), strict=True)
            ]
            scores = flagged(scores, card.appearance.reasons(self.method.appearance(rows), inputs))
        scores = card.decision.apply(card.target, scores)
        if {"ruled_out", "tiles_read"} <= set(scores):  # A sample may have missed a small focus.
            scores["ruled_out"] &= scores["tiles_read"] == scores["tiles"]
        if seen := seen_patients(self.folder, card.target.name, card.covariates, rows):
            scores[SEEN] = named["patient"].isin(seen)
        named = named.assign(target=card.target.name, method=card.method, stain=card.stain)
        return replace(applied, table=named.join(scores))


@clustered
def predict(
    run: "PathArg | Result",
    inputs: "TableArg | Sequence[TableArg]",
    output: PathArg = "pylorus-predict",
    *,
    method: Names | None = None,
    target: Names | None = None,
    quick: bool = False,
    shard: str | None = None,
    **options: Unpack[Options],
) -> Predicted:
    """Apply every model of `run`, or those of the given methods and targets, to the inputs.

    `quick` reads only as many of a patient's tiles as the probability needs, and draws no maps.
    """
    refuse_unknown(options, Options)
    if fixed := [name for name in _FROM_THE_MODEL if name in options]:
        raise PylorusError(f"'{fixed[0]}' is stored with the model, and cannot be changed.")
    cards = _choose(Path(folder_of(run)), method, target)
    shared: dict = {}
    models = [_load(folder, card, options, shared) for folder, card in cards.items()]
    kinds = [each.method.input_kinds() for each in models]
    usable = [kind for kind in max(kinds, key=len) if all(kind in k for k in kinds if k)]
    if any(kinds) and not usable:
        raise PylorusError("These models read different kinds of input: choose one with --method.")
    if quick:
        from pylorus.workflows._quick import QuickModel, apply_quickly

        sampled, usable = [QuickModel.of(each.card, each.model) for each in models], ["slide"]
    part = Shard.parse(shard)
    cohort = part.of(read_inputs(inputs, options, usable))
    rows, output = cohort.rows, part.within(Path(output).expanduser())
    covariates = {name for each in models for name in each.card.covariates}
    rows = rows.assign(**{name: rows[_covariate(rows, name)] for name in sorted(covariates)})

    # One model's maps go in DIR/<id>; those of several, in DIR/<model>/<id>.
    several = len(models) > 1
    folders = [each.name for each in models] if several else list(rows["id"])
    written = [*REPORT_FILES, "inputs.csv", "models.json", *folders]
    resume = _run_key(list(cards), rows, quick, options)
    with results_folder(output, written, resume, sources=cards) as staging:
        if quick:
            results = apply_quickly(sampled, rows, options)
        else:
            results = [each.apply(rows, staging / (each.name * several)) for each in models]
        results = [
            each.with_calls(found, rows) for each, found in zip(models, results, strict=True)
        ]
        failures = [item for each in results for item in each.excluded]
        excluded = list({item.id: item for item in [*cohort.excluded, *failures]}.values())
        predictions = pd.concat([each.table for each in results], ignore_index=True)
        findings = Findings()
        for each, applied in zip(models, results, strict=True):
            card = each.card
            findings += prediction_findings(
                applied.table, card.target, card.decision, each.name, applied.pictures
            )
        findings += counted_findings((~rows["id"].isin({e.id for e in excluded})).sum(), excluded)
        write_csv(staging / "predictions.csv", predictions)
        write_excluded(staging, excluded)
        write_inputs(staging, rows, options)
        used = {each.name: each.card.model_dump() for each in models}
        write_json(staging / "models.json", {"format_version": 1, "models": used})
        title = ", ".join(dict.fromkeys(each.card.target.name for each in models))
        write_report(staging, title, findings, "Predictions")
    return Predicted(
        summary=f"{findings.summary}\nReport: {output / 'report.html'}",
        output=output,
        excluded=tuple(excluded),
        report=output / "report.html",
        predictions=predictions,
    )


def _run_key(models: list[Path], rows: pd.DataFrame, *settings: object) -> str:
    files = [*models, *(cell for cell in rows.to_numpy().flat if isinstance(cell, Path))]
    return key_of(__version__, models, rows.to_csv(), [stamps(file) for file in files], settings)


def _choose(run: Path, methods: Names | None, targets: Names | None) -> dict[Path, ModelCard]:
    cards = {folder: ModelCard.read(folder) for folder in find_models(run)}
    for kind, wanted in (("method", split_names(methods)), ("target", split_names(targets))):
        names = {
            folder: (card.method if kind == "method" else card.target.name).casefold()
            for folder, card in cards.items()
        }
        for name in wanted:
            if name.casefold() not in names.values():
                raise unknown(f"{kind} in {run} named", name, dict.fromkeys(names.values()))
        if wanted:
            cards = {f: card for f, card in cards.items() if names[f] in map(str.casefold, wanted)}
    return cards


def _load(folder: Path, card: ModelCard, options: Options, shared: dict) -> _Loaded:
    config = {card.method: card.settings}
    setup = Setup(
        options | {"stain": card.stain}, card.covariates, card.seed, config, folder, shared
    )
    method = find_method(card.method)(setup)
    with reading_model(folder):
        return _Loaded(folder, card, method, method.load(folder, card.target, card.state))


def _covariate(rows: pd.DataFrame, name: str) -> str:
    try:
        return find_column(rows, name)
    except PylorusError:
        raise PylorusError(
            f"The model also needs the column '{name}'. Give a table, or a folder and --clinical."
        ) from None
