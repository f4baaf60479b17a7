"""One conclusion on whether a result could be owed to the site or the scanner."""

from collections.abc import Iterator, Mapping
from math import isnan

import numpy as np
import pandas as pd

from pylorus.report.wording import count, interval, p_phrase
from pylorus.stats.estimate import Estimate
from pylorus.stats.strata import Strata, is_divided

GROUPINGS = ("site", "scanner")
SIGNIFICANT = 0.05
_COMPARED = {
    "one model": "",
    "folds": "Only scores from the same fold's model were compared.",
    "sites": "Only patients of the same site, scored by the same model, were compared.",
    "scanners": "Only patients of the same scanner, scored by the same model, were compared.",
    "pooled": "No fold has two patients to compare, so scores of different models were pooled, "
    "which tends to understate the result.",
}


def groupings(rows: pd.DataFrame) -> Iterator[tuple[str, np.ndarray, pd.Index]]:
    """Each grouping that varies: its name, each row's group, and the groups, largest first."""
    for kind in GROUPINGS:
        named = rows.reindex(columns=[kind])[kind].astype("string").replace("", pd.NA)
        if is_divided(pd.factorize(named)[0]):
            names = named.fillna("not recorded").value_counts().index
            yield kind, names.get_indexer(named.fillna("not recorded")), names


def who_was_compared(within: str) -> str:
    return _COMPARED[within]


def conclusion(
    outcome: str,
    measure: str,
    strata: Strata,
    above_chance: bool,
    groups: Mapping[str, tuple[float, Estimate]],
) -> str:
    """`groups` has, for site and scanner, the p of its link to `outcome` and the result within it."""
    sentences = []
    for kind, (p, within) in groups.items():
        linked = p < SIGNIFICANT
        differs = f"{outcome} differs between {kind}s ({p_phrase(p)})"
        if kind == strata.grouping:
            if linked:
                sentences.append(f"{differs}.")
            sentences += _by_design(strata, measure)
            if linked and above_chance and not strata.held_out:
                sentences.append(f"Other figures pool the {kind}s, which may flatter them.")
        elif not linked:
            sentences.append(f"{outcome} does not clearly differ between {kind}s.")
        elif not above_chance:
            sentences.append(f"{differs}.")
        elif within.low > 0.5:
            sentences.append(
                f"{differs}, but the result holds within them: {measure} {interval(within)}."
            )
        else:
            found = "not known" if isnan(within.value) else interval(within)
            sentences.append(
                f"{differs}, and within them the {measure} is {found}, so the model may only be "
                f"recognising the {kind}."
            )
    return " ".join(sentences)


def _by_design(strata: Strata, measure: str) -> Iterator[str]:
    kind = strata.grouping
    unseen = f"Each {kind} was scored by a model trained on other {kind}s"
    if strata.confounded:
        yield (
            f"No {kind} has patients with different outcomes to compare, so this result cannot be "
            f"told apart from recognising the {kind}."
        )
    elif not strata.by_place:
        yield (
            f"{unseen}. Too few patients could be compared within a {kind}, so the interval treats "
            f"each {kind}, not each patient, as one observation."
        )
    else:
        opening = f"{unseen}, and only" if strata.held_out else "Only"
        yield (
            f"{opening} patients of the same {kind} were compared, so differences between {kind}s "
            f"cannot explain the {measure}."
        )
    if strata.unplaced:
        yield f"It leaves out {count(strata.unplaced, 'patient')} whose {kind} is not recorded."
