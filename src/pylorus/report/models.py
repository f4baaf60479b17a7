"""How a predictions table divides into models, and into cross-validation and external test."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from pylorus.learn.cases import TEST_COHORT
from pylorus.stats.strata import Strata, combined, site_codes

_FIXED_IN_TRAINING = (
    "Thresholds were fixed on inner out-of-fold scores of the training patients, "
    "so no patient counted here helped to choose the threshold applied to them."
)
#: A column for where folds cannot show whether the model was trained on a row's site.
NEW_SITE = "new_site"


@dataclass(frozen=True)
class Design:
    """How the predictions came about."""

    key: str  # in metrics.json
    label: str  # in headings, where a report has two designs
    phrase: str  # opens a sentence, with the cases filled in
    thresholds: str = _FIXED_IN_TRAINING
    point: str = "youden"  # what the `predicted` column's threshold is
    cohort: str = ""  # its name, if it is one of several test cohorts


EXTERNAL_TEST = Design("test", "test cohort", "In the test cohort of {}")
CROSS_VALIDATION = Design("cross_validation", "cross-validation", "In cross-validation on {}")


def design_of_test(cohort: str) -> Design:
    """Of one of several test cohorts; or, with no name, of the only one."""
    if not cohort:
        return EXTERNAL_TEST
    literal = cohort.replace("{", "{{").replace("}", "}}")
    phrase = f"In the test cohort '{literal}' of {{}}"
    return Design(f"test:{cohort}", f"test cohort '{cohort}'", phrase, cohort=cohort)


def by_design(predictions: pd.DataFrame) -> Iterator[tuple[Design, pd.DataFrame]]:
    """Each test cohort by itself, and then cross-validation, which is the weaker evidence."""
    is_test = (predictions["fold"] == "test").to_numpy(bool, na_value=False)
    tested = predictions[is_test]
    names = tested.reindex(columns=[TEST_COHORT])[TEST_COHORT].astype("string").fillna("")
    for name in names.unique():
        yield design_of_test(name), tested[(names == name).to_numpy(bool)]
    if not is_test.all():
        yield CROSS_VALIDATION, predictions[~is_test]


def by_model(predictions: pd.DataFrame) -> dict[str, np.ndarray]:
    """Row numbers of each method and stain. The stain is named only where stains differ."""
    name = predictions["method"].astype(str)
    if "stain" in predictions and predictions["stain"].nunique() > 1:
        name = name + " / " + predictions["stain"].fillna("none").astype(str)
    code, names = pd.factorize(name)
    return {name: np.flatnonzero(code == index) for index, name in enumerate(names)}


def strata_of(rows: pd.DataFrame, outcome: np.ndarray) -> Strata:
    """Of one design's rows. `cohort` parts tables that were scored apart, as `fold` does."""
    given = rows.reindex(
        columns=["repeat", "fold", "cohort", TEST_COHORT, "site", "scanner", NEW_SITE]
    )
    fold = combined(given["fold"], given["cohort"], given[TEST_COHORT])
    patient = pd.factorize(rows["patient"])[0]
    places = site_codes(given["site"]), combined(given["scanner"])
    new_sites = bool(given[NEW_SITE].all()) if given[NEW_SITE].notna().all() else None
    return Strata.choose(outcome, patient, combined(given["repeat"]), fold, *places, new_sites)


def instability_of(rows: pd.DataFrame) -> float | None:
    """None for one fixed model. For folds, the column `instability`, or else the most there can be."""
    if "fold" not in rows or rows["fold"].nunique() < 2:
        return None
    return float(rows.reindex(columns=["instability"])["instability"].astype(float).fillna(1).max())


def pairs_to_compare(models: int) -> list[tuple[int, int]]:
    """Every pair of a few models; of many, the first against each of the rest."""
    if models <= 5:
        return list(combinations(range(models), 2))
    return [(0, other) for other in range(1, models)]
