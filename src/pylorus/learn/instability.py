"""How much of a model's score is an accident of its training patients.

Intervals need this, and it costs no further training: each patient has a score from their own
fold's model, and others from the inner models of the other folds, none of which learnt from them.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pylorus.learn.cases import Cases
from pylorus.learn.model import Fit

_SHARES = np.linspace(1, 0, 101)


def inner_record(training: Cases, fit: Fit) -> pd.DataFrame | None:
    """Each training case's inner scores, in numbered columns, and what their model learnt from."""
    if fit.inner_scores is None or not len(fit.inner_folds):
        return None
    table = training.table[["id", "fold"]].assign(inner=np.argmax(fit.inner_folds, axis=0))
    in_fold, in_inner, in_both = (
        table.groupby(by)["id"].transform("size") for by in ("fold", "inner", ["fold", "inner"])
    )
    table["learnt"] = len(table) - in_inner
    table["learnt_from_other_folds"] = table["learnt"] - (in_fold - in_both)
    return table.join(
        pd.DataFrame(training.target.outcome.linear(np.asarray(fit.inner_scores, float)))
    )


def instability(cases: Cases, records: Sequence[pd.DataFrame], held_out: pd.DataFrame) -> float:
    """From 0, where any training set gives the same score, to 1. With nothing to go by, it is 1."""
    if not records or not set(columns := cases.target.score_columns) <= set(held_out):
        return 1
    outer = held_out.drop_duplicates("id").set_index("id")
    table = pd.concat(records, keys=range(len(records)), names=["record", None]).reset_index(0)
    table = table.reset_index(drop=True)
    first = table[list(range(len(columns)))]
    second = pd.DataFrame(
        cases.target.outcome.linear(outer.loc[table["id"], columns].to_numpy(float))
    )
    known = (first + second).notna().all(axis=1)
    table, first, second = table[known], first[known], second[known]

    # Within a block, two models each scored every case. What sets the AUC's error is how cases of
    # one class are ordered.
    block = [table[name] for name in ("record", "inner", "fold")]
    alike = [*block, table["id"].map(outer["truth"])] if "truth" in outer else block
    first, second = (side - side.groupby(alike).transform("mean") for side in (first, second))
    both, ours, theirs = (
        product.sum(axis=1).groupby(block).sum()
        for product in (first * second, first**2, second**2)
    )
    if not (varied := ours * theirs > 1e-18).any():
        return 1
    sizes = table.groupby(block).size()[varied]
    agreement = np.average(both[varied] / np.sqrt(ours * theirs)[varied], weights=sizes)

    # Noise falls with the number of patients, and is common to both models where patients are.
    outer_size = len(cases) - table["fold"].map(cases.table["fold"].value_counts())
    shared = (table["learnt_from_other_folds"] / table["learnt"]).mean()
    noisier = (outer_size / table["learnt"]).mean()
    expected = (1 - _SHARES * (1 - shared)) / np.sqrt(1 + _SHARES * (noisier - 1))
    return float(np.interp(agreement, expected, _SHARES))
