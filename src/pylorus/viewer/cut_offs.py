"""The score at which a case's call would have changed."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from pylorus.cohort.columns import try_numbers
from pylorus.viewer.scores import Scoring

type Bounds = tuple[float, float]
_TEST_FOLD = "test"


def cut_offs(rows: pd.DataFrame, scoring: Scoring, card: Mapping[str, Any]) -> list[Bounds | None]:
    """For each row, the least and the most that its cut-off can be. NaN is no bound.

    The card has the final model's. Each fold of a run had its own, which is not stored, but lies
    between the scores that were called one way and the other.
    """
    is_risk = scoring.column == "risk"
    calls, high = ("risk_group", "high") if is_risk else ("predicted", scoring.positive)
    if not high or calls not in rows:
        return [None] * len(rows)
    scores, folds = try_numbers(rows[scoring.column]), rows.get("fold", [_TEST_FOLD] * len(rows))
    table = pd.DataFrame(
        {
            "below": scores.where(rows[calls].notna() & (rows[calls] != high)),
            "above": scores.where(rows[calls] == high),
            "fold": folds,
        }
    )
    stored = card.get("decision", {}).get("risk_cut" if is_risk else "youden")
    found: dict[Any, Bounds] = {}
    for fold, own in table.groupby("fold"):
        below, above = own["below"].max(), own["above"].min()
        if fold == _TEST_FOLD:
            # In a table that was edited, the calls may not follow from it.
            if stored is not None and not (below > stored or above < stored):
                found[fold] = stored, stored
        elif not below >= above:
            found[fold] = below, above
    return [found.get(fold) for fold in folds]
