"""The report of `validate`: the answer that `train` would give, beside the development cohort."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from math import isfinite
from typing import Any

import pandas as pd

from pylorus import __version__
from pylorus.core.result import Exclusion
from pylorus.engine.store import Store
from pylorus.learn.card_facts import Figure, Performance
from pylorus.learn.cohort_facts import cohort_facts, outcome_counts
from pylorus.learn.recalibration import FOR_SLOPE, count_events
from pylorus.report.cohort import counted_findings
from pylorus.report.external.agreement import agreement_findings
from pylorus.report.external.case_mix import case_mix_findings
from pylorus.report.external.comparison import OWN_REFERENCE, Compared, comparison_findings
from pylorus.report.external.shift import shift_findings
from pylorus.report.model_card import cards_findings
from pylorus.report.models import NEW_SITE, by_design
from pylorus.report.page import Findings, Section, Text
from pylorus.report.survival import calibration_slope
from pylorus.report.wording import count, in_words
from pylorus.results.figures import headline_figures, numbers_of_target
from pylorus.results.scores import TRAINED_ON_THEM
from pylorus.workflows.train.findings import (
    SYNTHETIC,
    characteristics_of,
    performance_findings,
    with_unusual_cases,
)
from pylorus.workflows.validate.rescans import rescans
from pylorus.workflows.validate.scoring import Scored
from pylorus.workflows.validate.shift import shift_of


def validation_findings(
    scored: Sequence[Scored], excluded: Sequence[Exclusion], prevalence: float | None, store: Store
) -> tuple[Findings, Findings]:
    """The answers, and the background that closes the report."""
    answers = background = Findings()
    for own in _grouped(scored, lambda each: each.frozen.target.name).values():
        answers += _of_target(own, prevalence, store)
        background += _methods(own)
    # Another normaliser may well make every slide unusual, which is no fault of the slides.
    as_trained = [each for each in scored if each.frozen.reference in ("", OWN_REFERENCE)]
    answers = with_unusual_cases(answers, pd.concat(e.predictions for e in as_trained or scored))
    counted = {name for each in scored for name in each.cases.rows["id"]}
    left_out = list({item.id: item for item in excluded if item.id not in counted}.values())
    cards = cards_findings({each.frozen.name: each.frozen.stored.card for each in scored})
    synthetic = any(cohort_facts(each.cases, store).synthetic for each in scored)
    opening = Findings(summary=cards.summary or (SYNTHETIC if synthetic else "")) + Findings(
        summary=_training_patients(scored, excluded)
    )
    closing = counted_findings(len(counted), left_out) + background + Findings(cards.sections)
    return opening + answers, closing


def _grouped(scored: Iterable[Scored], key: Callable[[Scored], str]) -> dict[str, list[Scored]]:
    groups: dict[str, list[Scored]] = {}
    for each in scored:
        groups.setdefault(key(each), []).append(each)
    return groups


def _of_target(scored: Sequence[Scored], prevalence: float | None, store: Store) -> Findings:
    first, card = scored[0], scored[0].frozen.stored.card
    table = pd.concat((each.predictions for each in scored), ignore_index=True)
    if "site" in table and (sites := first.frozen.development.sites) is not None:
        table[NEW_SITE] = ~table["site"].isin(sites)
    answer = performance_findings(table, card.target, first.cases.unit, prevalence, card.seed)
    answer = sum((each.account.findings for each in scored), answer)
    numbers = numbers_of_target(answer.numbers(), card.target.name)
    models = _grouped(scored, lambda each: each.frozen.label)
    beside = comparison_findings([_compared(own, numbers, store) for own in models.values()])
    lead = models[first.frozen.label]
    mix = {each.cohort: _characteristics(each) for each in lead}
    beside += case_mix_findings(card.target.name, first.frozen.development.characteristics, mix)
    shifts = {k: {each.cohort: shift_of(each, store) for each in own} for k, own in models.items()}
    beside += shift_findings(card.target.name, shifts)
    twice = [pair for name, own in models.items() for pair in rescans(name, own, store)]
    beside += agreement_findings(card.target, twice)
    # The summary opens with the answer, and the page with what is new in it.
    return Findings(summary=answer.summary) + beside + Findings(answer.sections, answer.metrics)


def _compared(scored: Sequence[Scored], numbers: Any, store: Store) -> Compared:
    frozen, cohorts = scored[0].frozen, {}
    for each in scored:
        ((design, _),) = by_design(each.predictions)
        found = headline_figures(numbers.get(design.key, {}), frozen.label)
        if frozen.target.kind == "survival":
            slope = calibration_slope(each.predictions)
            if isfinite(slope.value):
                found["figures"]["calibration_slope"] = Figure(**asdict(slope))
        facts = cohort_facts(each.cases, store).model_copy(
            update={"outcomes": outcome_counts(each.cases)}
        )
        cohorts[each.cohort] = Performance(design="test", cohort=facts, **found)
    card = frozen.stored.card.model_copy(update={"trained_on": frozen.development.cohort})
    return Compared(frozen.label, card, frozen.development.performance, cohorts, frozen.reference)


def _characteristics(scored: Scored) -> dict[str, Any]:
    found = characteristics_of(scored.cases, scored.frozen.stored.card.covariates).metrics
    return dict(numbers_of_target(found, scored.frozen.target.name).get("characteristics", {}))


def _training_patients(scored: Sequence[Scored], excluded: Sequence[Exclusion]) -> str:
    sentences = []
    if seen := len({item.id for item in excluded if item.reason == TRAINED_ON_THEM}):
        sentences.append(
            f"The scores leave out {count(seen, 'row')} with the id or the input of a patient whom "
            "the model learnt from. If these are other people, give them other ids."
        )
    if not all(each.frozen.development.knows_patients for each in scored):
        sentences.append(
            "The model came without its run's list of training patients, so they could not be "
            "recognised. Make sure that none of them is among these patients."
        )
    return " ".join(sentences)


def _methods(scored: Sequence[Scored]) -> Findings:
    target = scored[0].frozen.target
    cohorts = {k: own[0].cases for k, own in _grouped(scored, lambda each: each.cohort).items()}
    sizes = [f"{count(len(set(cases.patients)), 'patient')} ({k})" for k, cases in cohorts.items()]
    text = (
        f"The finished model of {target.name} was tested on {in_words(sizes)} with Pylorus "
        f"{__version__}. Its weights, calibration and thresholds were fixed beforehand."
    )
    blocks = [Text(text, "quote")]
    if target.score_columns and min(map(count_events, cohorts.values())) < FOR_SLOPE:
        whom = "events" if target.kind == "survival" else "patients in each class"
        advice = (
            f"An external validation needs about {FOR_SLOPE} {whom} to be precise (Collins, 2016). "
            "With fewer, as here, read the intervals and not only the figures."
        )
        blocks.append(Text(advice, "note"))
    return Findings([Section(f"{target.name}: methods, ready to paste", blocks)])
