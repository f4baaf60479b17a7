"""`--recalibrate`: copies of the models, adapted to one cohort, and what that would change."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path

import pandas as pd

from pylorus.core.errors import PylorusError
from pylorus.core.files import write_csv
from pylorus.core.options import Names
from pylorus.engine.store import Store
from pylorus.learn.card_facts import Recalibration, shown
from pylorus.learn.decision import Decision
from pylorus.learn.model import TOO_FEW_TILES
from pylorus.learn.model_folder import StoredModel
from pylorus.learn.recalibration import Update, count_events, cross_validated
from pylorus.learn.validation import validate_frozen
from pylorus.report.external.recalibration import recalibration_findings
from pylorus.report.model_card import write_model
from pylorus.report.page import Findings
from pylorus.results.scores import in_column_order
from pylorus.results.trained_on import write_recalibrated_on
from pylorus.workflows.validate.scoring import Scored

TABLE = "recalibrated.csv"


def check(models: Sequence[StoredModel], cohorts: int, stains: Names | None) -> None:
    if cohorts > 1:
        raise PylorusError("--recalibrate adapts a model to one hospital: give one cohort.")
    if stains is not None:
        raise PylorusError("--recalibrate keeps the model's own normaliser: drop --stain.")
    for _, card, _ in models:
        if card.target.kind == "regions" or card.state.get("labelled") == "annotation":
            raise PylorusError(
                f"This '{card.method}' model maps tissue, and has no probability for each patient "
                "to recalibrate. Drop --recalibrate, or train it again with the new annotations."
            )


def write_recalibrated(folder: Path, scored: Sequence[Scored], store: Store) -> Findings:
    """Makes `folder` a run. Its table has calls that were fitted without the patient called."""
    findings, tables, fitted = Findings(), [], []
    for each in scored:
        (source, card, _), target = each.frozen.stored, each.frozen.target
        own = _own_scores(each, store)
        known = own[target.score_columns].notna().all(axis=1).to_numpy()
        cases, own = each.cases.subset(known), own[known].reset_index(drop=True)
        events, patients = count_events(cases), len(set(cases.patients))
        update = Update.fit(card.decision, cases, own[target.score_columns].to_numpy(float), events)
        if update.updated:
            entry = Recalibration(
                date=date.today().isoformat(),
                patients=patients,
                events=shown(events, patients),
                updated=update.updated,
            )
            history = (*card.recalibrations, entry)
            card = card.model_copy(update={"decision": update.decision, "recalibrations": history})
        copy = folder / "models" / each.frozen.name
        shutil.copytree(source, copy, copy_function=shutil.copyfile)
        copy.chmod(copy.parent.stat().st_mode)  # The original may be read-only.
        write_model(copy, card)
        fitted.append(
            (source, cases if update.updated else cases.subset(slice(0)), card.covariates)
        )

        old, before = (
            each.frozen.stored.card.decision,
            each.predictions[known].reset_index(drop=True),
        )
        calls = cross_validated(old, cases, own, card.seed)
        tables.append(after := before.assign(**dict(calls.items())))
        findings += recalibration_findings(
            before, after, target, each.frozen.label, old, update, events
        )
    write_csv(folder / TABLE, in_column_order(pd.concat(tables)))
    write_recalibrated_on(folder, fitted)
    return findings


def _own_scores(scored: Scored, store: Store) -> pd.DataFrame:
    """Before any calibration, with the doubts that keep a case from being ruled out."""
    bare = replace(scored.validation.final, decision=Decision())
    table = validate_frozen(scored.method, bare, scored.cases, store).predictions
    return table.filter(items=[*scored.frozen.target.score_columns, "unusual", TOO_FEW_TILES])
