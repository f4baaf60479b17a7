"""One conclusion on whether a result could be owed to the site or the scanner."""

from collections.abc import Iterator, Mapping
from math import isnan

import numpy as np
import pandas as pd

from pylorus.report.wording import interval, p_phrase
from pylorus.stats.estimate import Estimate
from pylorus.stats.strata import Strata

GROUPINGS = ("site", "scanner")
SIGNIFICANT = 0.05
_COMPARED = {
    "one model": "",
    "folds": "Only scores from the same fold's model were compared.",
    "sites": "Only patients of the same site, scored by the same fold's model, were compared.",
    "pooled": "No fold has two patients to compare, so scores of different models were pooled, "
    "which tends to understate the result.",
}


def groupings(rows: pd.DataFrame) -> Iterator[tuple[str, np.ndarray, pd.Index]]:
    """Each grouping that varies: its name, each row's group, and the groups, largest first."""
    for kind in GROUPINGS:
        if kind in rows and (named := rows[kind].astype("string").replace("", pd.NA)).nunique() > 1:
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
        if kind == "site" and strata.sites_held_out is not None:
            sentences.append(f"{differs}. {_by_design(strata)}" if linked else _by_design(strata))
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


def _by_design(strata: Strata) -> str:
    if strata.confounded:
        return (
            "Sites were not held out, and no site has patients with different outcomes to compare, "
            "so this result cannot be told apart from recognising the site."
        )
    unseen = "Each site was scored by a model trained on other sites"
    if strata.within == "folds":
        return (
            f"{unseen}. Too few patients could be compared within a site, so the interval treats "
            "each site, not each patient, as one observation."
        )
    opening = f"{unseen}, and" if strata.sites_held_out else "Sites were not held out, but"
    return (
        f"{opening} only patients of the same site were compared, so differences between sites "
        "cannot explain this result."
    )
