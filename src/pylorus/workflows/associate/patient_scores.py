"""One score for each patient, from a table that may hold several models, folds and lesions."""

import numpy as np
import pandas as pd

from pylorus.cohort.columns import find_column, numbers, try_numbers
from pylorus.core.errors import PylorusError, listing
from pylorus.learn.cases import TEST_COHORT
from pylorus.report.association.scores import Scores
from pylorus.report.models import instability_of, strata_of
from pylorus.results.scores import rows_with, tells_rows_apart
from pylorus.stats.survival import martingale_residuals

PREDICTION_COLUMNS = (
    *("target", "method", "stain", "repeat", "truth", "predicted", "ruled_out"),
    *("risk", "risk_group", "time", "event", "x", "y", "unusual", "why_unusual", "note"),
    TEST_COHORT,
)
_MODEL_SCORES = ("prob_", "score_", "risk")


def one_model(rows: pd.DataFrame, method: str | None) -> tuple[pd.DataFrame, str]:
    """The rows of the model asked for, or else of the first, and a sentence if there was a choice."""
    if method is not None:
        rows = rows_with(rows, "method", method)
    chosen = []
    for column in ("method", "stain"):
        if tells_rows_apart(rows, column):
            chosen.append(f"{column} {rows[column].iloc[0]}")
            rows = rows[rows[column] == rows[column].iloc[0]]
    return rows, f"Of several models the first is used: {listing(chosen)}." if chosen else ""


def score_column(rows: pd.DataFrame, score: str | None) -> str:
    """By default a run's risk, or the probability of its positive class, which it writes last."""
    if score:
        return find_column(rows, score)
    filled = [name for name in rows if rows[name].notna().any()]
    probabilities = [name for name in filled if name.startswith("prob_")]
    if "risk_group" in filled:
        return "risk"
    # Beside other targets' columns, the order no longer says which class is positive.
    if "target" in rows and len(probabilities) == rows.columns.str.startswith("prob_").sum() == 2:
        return probabilities[1]
    raise PylorusError(
        f"Name the score with --score, such as one of {listing(probabilities or filled)}."
    )


def patient_scores(rows: pd.DataFrame, name: str) -> tuple[Scores, str]:
    """The scores of `rows`, which all have one, and a description."""
    given, patients = numbers(rows[name]), rows["patient"]
    ours = {"method", "target", "fold"} <= set(rows)
    origin = [f"The score is the column '{name}' as given."]
    if ours and name.startswith(_MODEL_SCORES):
        source = f"{rows['method'].iloc[0]} model of {rows['target'].iloc[0]}"
        origin = [f"The score is {name} of the {source}, from fits that never saw the patient."]
    elif ours:  # A run's folds have no bearing on a clinical column.
        rows = rows.drop(columns="fold")
    strata = strata_of(rows, pd.factorize(patients)[0])
    stratified = strata.by_place or strata.within == "folds"
    folded = stratified and instability_of(rows) is not None
    stratum, ranked = pd.Series(strata.stratum if stratified else 0, rows.index), given.copy()
    if stratified:
        ranked[:] = np.quantile(given, strata.ranks(given.to_numpy()))
    if folded:
        place = f"fold and {strata.grouping}" if strata.by_place else "fold"
        origin.append(
            f"As each fold had its own model, scores were ranked within each {place}, put back "
            "on one scale by that rank, and tested within the same groups."
        )
    elif strata.by_place:
        origin.append(f"All tests are stratified by {strata.grouping}.")
    if stratified and TEST_COHORT in rows:
        origin.append("Patients of a test cohort are compared only with others of that cohort.")
    if patients.duplicated().any():
        origin.append("A patient with several rows has their mean.")
    learnt = _learnt(rows) if folded else pd.DataFrame(index=rows.index)
    values, given, ranked, learnt = (
        each.groupby(patients, sort=False).mean()
        for each in (ranked if folded else given, given, ranked, learnt)
    )
    stratum = stratum.groupby(patients, sort=False).first()
    return Scores(values, given, ranked, stratum, learnt), " ".join(origin)


def _learnt(rows: pd.DataFrame) -> pd.DataFrame:
    """The models' own target as numbers, where the table has it."""
    given = rows.reindex(columns=["truth", "time", "event", "risk_group"])
    if given["truth"].notna().any():
        return pd.get_dummies(given["truth"]).astype(float).where(given["truth"].notna())
    if given["risk_group"].notna().any() and given["time"].notna().all():
        event = given["event"].astype(str).str.casefold().isin(["1", "1.0", "true"]).to_numpy()
        residuals = martingale_residuals(try_numbers(given["time"]).to_numpy(), event)
        return pd.DataFrame(residuals, rows.index)
    return pd.DataFrame(index=rows.index)
