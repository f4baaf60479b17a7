"""A run's methods paragraph, built from what was done."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pandas as pd

from pylorus import __version__
from pylorus.cohort.identity import content_key
from pylorus.core.errors import listing
from pylorus.learn.folds import Folds, sites_of
from pylorus.learn.validation import TEST_FOLD, Validation
from pylorus.report.models import CROSS_VALIDATION, Design, by_design
from pylorus.report.page import Findings, Section, Text
from pylorus.report.within import how_restricted
from pylorus.report.wording import count
from pylorus.stats.thresholds import RULE_OUT_SENSITIVITY
from pylorus.workflows.train.plan import Finished, Job

_TRAINED_NORMALISERS = ("staingan", "stainnet")


def methods_findings(
    models: Sequence[Finished],
    folds: Folds,
    compared: Mapping[Design, str],
    seed: int,
) -> Findings:
    """For one target. `compared` says which held-out patients were set against each other."""
    results = [each.validation for each in models]
    cases = results[0].cases
    target, patients, number = cases.target, len(set(cases.patients)), cases.table["fold"].nunique()
    text = [
        f"Models of {target.name} were developed on {count(patients, 'patient')} with Pylorus "
        f"{__version__} (seed {seed})."
    ]
    text += _restrictions(models)
    text += dict.fromkeys(each.account.text for each in models)
    design = ""
    if (results[0].predictions["fold"] != TEST_FOLD).any():
        design = _design(folds, number, sites_of(cases))
        text += [design, compared.get(CROSS_VALIDATION, "")]
    text += _tests(results[0].predictions, compared)
    text += _what_was_fitted(models)
    if target.outcome.gives_probabilities:
        text += _calls(target.classes, results)
    if statistic := target.outcome.statistic:
        allowance = " In cross-validation, it was widened for the variance that training adds."
        text.append(
            f"The interval of the {statistic} is a score "
            "interval (Newcombe, 2006) on DeLong's variance, clustered by patient (Obuchowski, 1997)."
            + (allowance if design else "")
        )
    numbers = {"split": folds.split, "folds": number, "repeats": len(folds.repeats)}
    paragraph = Text(" ".join(filter(None, text)), "quote")
    return Findings(
        [Section(f"{target.name}: methods, ready to paste", [paragraph])],
        {"targets": {target.name: {"design": numbers | {"patients": patients, "seed": seed}}}},
    )


def _tests(predictions: pd.DataFrame, compared: Mapping[Design, str]) -> Iterator[str]:
    model = "The final model, fitted to all training patients, was"
    for design, rows in by_design(predictions[predictions["fold"] == TEST_FOLD]):
        tested = count(rows["patient"].nunique(), "other patient")
        where = f" in the cohort '{design.cohort}'" if design.cohort else ""
        yield f"{model} tested on {tested}{where}."
        if there := compared.get(design):
            yield f"There, {there[0].lower()}{there[1:]}"
        model = "It was separately"


def _restrictions(models: Sequence[Finished]) -> Iterator[str]:
    """Ready features bring their own, which a method that reads the slides does not share."""
    for within in filter(None, dict.fromkeys(each.account.within for each in models)):
        own = [each.job.method.label for each in models if each.account.within == within]
        whose = "" if len(own) == len(models) else f" This applied only to {listing(own)}."
        yield (
            f"{how_restricted(within)} A tile was kept if at least half of its tissue was of that "
            f"class.{whose}"
        )


def _design(folds: Folds, number: int, sites: pd.Series) -> str:
    again = f", repeated {len(folds.repeats)} times" if len(folds.repeats) > 1 else ""
    opening = f"Performance was estimated by {number}-fold cross-validation{again}"
    if folds.split == "given":
        return f"{opening}, on folds of patients that were fixed in the cohort table."
    if folds.split == "patient":
        return f"{opening}, on folds of patients that were stratified by outcome."
    design = f"{opening}, in which each of {sites.nunique()} sites was held out whole."
    if unknown := sites.isna().sum():
        design += f" No site was recorded for {count(unknown, 'case')}."
    return design


def _what_was_fitted(models: Sequence[Finished]) -> Iterator[str]:
    supplied = list(
        dict.fromkeys(
            name
            for job, _, account in models
            for name in (*account.supplied, *_supplied_stain(job))
        )
    )
    if any(each.account.within and each.account.within.tissue_model for each in models):
        supplied.append("the tissue model")
    if not supplied:
        yield "All that was fitted or chosen saw only training patients."
        return
    yield (
        f"Supplied ready-made, and so not fitted within the folds: {'; '.join(supplied)}. If these "
        "came from patients who are scored here, the results may be too good. All else that was "
        "fitted or chosen saw only training patients."
    )


def _supplied_stain(job: Job) -> Iterator[str]:
    reference = job.method.setup.options.get("stain_reference")
    if reference is None or job.stain == "none":
        return
    if job.stain in _TRAINED_NORMALISERS:
        yield f"the {job.stain} normaliser, which was trained beforehand on images of the user's choice"
        return
    key = content_key(Path(reference).expanduser())
    for whose, cases in (
        *(("test", each) for each in job.tests.values()),
        ("cross-validated", job.cases),
    ):
        files = cases.rows.filter(items=["slide", "image"]).stack().dropna()
        if key in map(content_key, files):
            yield f"the stain reference, which is the image of a {whose} patient"
            return
    yield "the stain reference"


def _calls(classes: Sequence[str], results: Sequence[Validation]) -> Iterator[str]:
    if not all(result.final.decision.calibrated for result in results):
        yield "Too few training patients could be held out to calibrate the scores or fix thresholds."
        return
    yield "Probabilities were calibrated on inner out-of-fold scores of the training patients."
    if len(classes) == 2:
        yield (
            f"The positive class was '{classes[1]}'. The Youden threshold, and a rule-out threshold "
            f"aimed at {RULE_OUT_SENSITIVITY:.0%} sensitivity, were fixed on the same scores. A "
            "case unlike the training data was never ruled out."
        )
