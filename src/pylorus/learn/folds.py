"""Folds that never split a patient, and that hold out whole sites where they can."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from pylorus.core.errors import PylorusError, listing
from pylorus.learn.cases import Cases
from pylorus.stats.strata import combined, site_codes

Split = Literal["auto", "patient", "site"]
_SITE_TRIES = 40
_INNER_FOLDS = 4
# What must be left to learn from when sites are held out. A model from one small site would make a
# real signal look like chance.
_FEWEST_OF_A_CLASS, _SMALLEST_SHARE, _PLENTY = 5, 0.2, 100


@dataclass(frozen=True)
class Folds:
    split: Literal["patient", "site", "given"]
    #: For each repeat, the name of each patient's fold.
    repeats: tuple[dict[str, str], ...]

    def assign(self, cases: Cases, repeat: int = 0) -> Cases:
        folds, failed = self.repeats[repeat], cases.failed
        if failed is not None:
            cases = replace(cases, failed=failed.assign(fold=failed["patient"].map(folds)))
        return cases.assign(fold=cases.table["patient"].map(folds))


def make_folds(
    cases: Cases, count: int = 5, repeats: int = 1, seed: int = 0, split: Split = "auto"
) -> Folds:
    """The table's own folds; else up to `count` of whole sites, if the classes allow; else patients."""
    if "fold" in cases.rows and split == "auto":
        if repeats > 1:
            raise PylorusError("The table's `fold` column allows one repeat: drop it or --repeats.")
        return Folds("given", (_given_folds(cases),))
    counts = _class_counts(cases)
    _require_patients(cases, counts, count)
    randoms = [np.random.default_rng([seed, repeat]) for repeat in range(repeats)]
    if split != "patient":
        by_site = [_site_folds(cases, counts, count, random) for random in randoms]
        if all(by_site):
            return Folds("site", _distinct(by_site))
        if split == "site":
            raise PylorusError(
                "Folds of whole sites need every class in two sites or more, with enough patients "
                "left to learn from when either is held out. Use --split patient, or hold one site "
                "out with --test-where site=NAME."
            )
    return Folds("patient", tuple(_balance(counts, count, random) for random in randoms))


def inner_folds(cases: Cases, seed: int = 0) -> list[np.ndarray]:
    """Masks of training cases to hold out in turn, for choices made inside a fold.

    The remaining outer folds serve where there are enough, so that models can be shared between
    folds. A model that will be judged on new sites is also chosen on new sites.
    """
    counts, random = _class_counts(cases), np.random.default_rng(seed)
    outer = pd.factorize(cases.table.get("fold", np.zeros(len(cases))), sort=True)[0]
    merged = outer % _INNER_FOLDS if outer.max() > _INNER_FOLDS else outer
    remaining = pd.Series(merged, cases.patients).groupby(level=0).first()
    if merged.max() >= 2 and _can_learn(counts.groupby(remaining).sum().to_numpy()):
        return _masks(pd.Series(merged))
    folds = _site_folds(cases, counts, _INNER_FOLDS, random) if _whole_sites(cases, outer) else {}
    folds = folds or _balance(counts, min(_INNER_FOLDS, len(counts)), random)
    return _masks(cases.table["patient"].map(folds))


def held_out_together(cases: Cases, inner: Sequence[np.ndarray]) -> np.ndarray:
    """Each case's site where the `inner` folds hold out sites, and otherwise its patient."""
    sites = held_out_sites(cases, inner)
    return cases.patients if sites is None else sites


def held_out_sites(cases: Cases, inner: Sequence[np.ndarray]) -> np.ndarray | None:
    """Each case's site as a number, or None unless the `inner` folds hold out whole sites."""
    return site_codes(sites_of(cases)) if _whole_sites(cases, np.argmax(inner, axis=0)) else None


def sites_of(cases: Cases) -> pd.Series:
    """Each case's site, or NaN. A patient who was seen at two belongs to the first by name."""
    if "site" not in cases.rows:
        return pd.Series(np.nan, cases.table.index, object)
    given = cases.rows.dropna(subset="site").sort_values("site").drop_duplicates("patient")
    return cases.table["patient"].map(given.set_index("patient")["site"])


def require_trainable(cases: Cases) -> None:
    """Refuse folds that leave a class with nobody to learn from."""
    masks = _masks(cases.table["fold"]) if len(cases) else []
    if len(masks) < 2 or not _can_train(cases, masks):
        raise PylorusError(
            f"'{cases.target.name}' cannot be validated: every class must be in at least two "
            f"folds, and {len(cases)} usable cases in {len(masks)} folds do not give that."
        )


def _distinct(repeats: Sequence[dict[str, str]]) -> tuple[dict[str, str], ...]:
    """A few sites can be grouped in only a few ways, and the same way again adds nothing."""
    ways = {pd.factorize(pd.Series(each).sort_index())[0].tobytes(): each for each in repeats[::-1]}
    return tuple(each for each in repeats if any(each is way for way in ways.values()))


def _class_counts(cases: Cases) -> pd.DataFrame:
    """Patients x classes, in an order that does not depend on the table's."""
    pairs = pd.DataFrame(
        {"patient": cases.patients, "class": cases.target.outcome.strata(cases.table).to_numpy()}
    )
    return pairs.value_counts().unstack(fill_value=0).sort_index().sort_index(axis=1)


def _masks(folds: pd.Series) -> list[np.ndarray]:
    return [(folds == name).to_numpy() for name in sorted(folds.unique())]


def _can_train(cases: Cases, held_out: list[np.ndarray]) -> bool:
    strata = cases.target.outcome.strata(cases.table)
    needed = set(strata) - set(cases.target.outcome.optional_strata)
    return all(needed <= set(strata[~mask]) for mask in held_out)


def _require_patients(cases: Cases, counts: pd.DataFrame, count: int) -> None:
    if len(counts) < count:
        raise PylorusError(f"{len(counts)} patients are too few for {count} folds: lower --folds.")
    patients = (counts > 0).sum().drop(list(cases.target.outcome.optional_strata), errors="ignore")
    if len(patients) and patients.min() < count:
        raise PylorusError(
            f"'{cases.target.name}' has {patients.min()} patients with '{patients.idxmin()}', "
            f"fewer than the {count} folds. Lower --folds, add patients, or mark it --missing."
        )


def _per_patient(cases: Cases, column: str) -> pd.Series:
    """Each patient's values of a column, as a set."""
    given = cases.rows.dropna(subset=column)
    values = given[column].astype(str).groupby(given["patient"].to_numpy()).agg(frozenset)
    return values.reindex(sorted(set(cases.patients)))


def _given_folds(cases: Cases) -> dict[str, str]:
    folds = _per_patient(cases, "fold")
    if folds.isna().any():
        raise PylorusError(f"The `fold` column is empty for {listing(folds.index[folds.isna()])}.")
    if len(split := folds.index[folds.map(len) > 1]):
        raise PylorusError(f"The `fold` column puts these in two folds: {listing(split)}.")
    if any(name.casefold() in ("train", "training") for (name,) in folds):
        raise PylorusError(
            "The `fold` column marks a training set, not folds for cross-validation. Name the "
            "patients to test on, as in --test-where fold=test."
        )
    # "test" names the external cohort in predictions.csv.
    return {who: "fold test" if name == "test" else name for who, (name,) in folds.items()}


def _site_folds(
    cases: Cases, counts: pd.DataFrame, count: int, random: np.random.Generator
) -> dict[str, str]:
    """As many folds as can each have every class, up to `count`. Empty if two cannot."""
    site = pd.Series(site_codes(sites_of(cases)), cases.patients).groupby(level=0).first()
    known = site.to_numpy() >= 0
    most = min(count, (counts[known].groupby(site).sum() > 0).sum().min())
    # Patients of unknown site are assigned one by one.
    group = site.where(known, -1 - np.arange(len(site)))
    by_group = counts.groupby(group).sum()
    for folds in range(most, 1, -1):
        for _ in range(_SITE_TRIES):
            fold_of = _balance(by_group, folds, random)
            totals = by_group.groupby(fold_of).sum().to_numpy()
            if len(totals) == folds and (totals > 0).all() and _can_learn(totals):
                return group.map(fold_of).to_dict()
    return {}


def _whole_sites(cases: Cases, fold: np.ndarray) -> bool:
    """Whether there are several sites, and none lies in two folds."""
    site = site_codes(sites_of(cases))
    sites = len(np.unique(site[known := site >= 0]))
    return sites > 1 and combined(site[known], fold[known]).max() + 1 == sites


def _can_learn(totals: np.ndarray) -> bool:
    """`totals` is folds x classes. Is enough left whichever fold is held out?"""
    everyone, left = totals.sum(axis=0), totals.sum(axis=0) - totals
    of_each = np.clip(everyone // 3, 1, _FEWEST_OF_A_CLASS)
    overall = min(_SMALLEST_SHARE * everyone.sum(), _PLENTY)
    return bool((left >= of_each).all() and (left.sum(axis=1) >= overall).all())


def _balance(counts: pd.DataFrame, count: int, random: np.random.Generator) -> dict[str, str]:
    """Assign groups to folds, weightiest first, each to the fold that most lacks its classes.

    scikit-learn's StratifiedGroupKFold evens out shares alone, and can leave a fold without a class.
    """
    shares = counts.to_numpy() / counts.to_numpy().sum(axis=0)
    # The jitter makes repeats differ even when no two groups are the same size.
    weights = shares.max(axis=1) * random.uniform(0.5, 1, len(shares))
    filled = np.zeros((count, shares.shape[1]))
    rarity, names = 1 / (shares > 0).sum(axis=0), counts.index.tolist()
    folds = {}
    for group in np.argsort(-weights):
        lacks_class = ((filled == 0) & (shares[group] > 0)) @ rarity
        keys = (random.random(count), filled.sum(axis=1), filled @ shares[group], -lacks_class)
        fold = np.lexsort(np.round(keys, 12))[0]
        filled[fold] += shares[group]
        folds[names[group]] = str(fold + 1)
    return folds
