"""A model card's table of performance, with a column for each cohort that was scored."""

from collections.abc import Iterator, Mapping
from math import nan

import pandas as pd

from pylorus.learn.card_facts import FEWEST_SHOWN, Figure, Performance
from pylorus.learn.model_folder import ModelCard
from pylorus.report.page import Block, Table, Text
from pylorus.report.wording import DASH, interval, percent
from pylorus.stats.estimate import Estimate

MEASURES = {
    "auc": ("AUC", ".2f"),
    "concordance": ("Concordance index", ".2f"),
    "accuracy": ("Accuracy", "%"),
    "sensitivity": ("Sensitivity", "%"),
    "specificity": ("Specificity", "%"),
    "calibration_slope": ("Calibration slope (ideally 1)", ".2f"),
    "calibration_intercept": ("Calibration intercept (ideally 0)", ".2f"),
    "brier": ("Brier score", ".3f"),
    "rule_out_sensitivity": ("Rule-out: sensitivity", "%"),
    "rule_out_npv": ("Rule-out: negative predictive value", "%"),
    "rule_out_tests_saved": ("Rule-out: share ruled out", "%"),
    "dice": ("Dice", ".2f"),
    "detection_f1": ("Detection F1", ".2f"),
    "panoptic_quality": ("Panoptic quality", ".2f"),
}
HELD_OUT = {"site": "whole sites", "patient": "patients", "given": "the table's own folds"}


def performance_blocks(card: ModelCard) -> list[Block]:
    if not card.performance:
        return []
    tests = sum(each.design == "test" for each in card.performance)
    columns = {}
    for number, each in enumerate(card.performance, 1):
        test = f"Test cohort {number}" if tests > 1 else "Test cohort"
        columns[test if each.design == "test" else "Cross-validation"] = each
    table = performance_table(card, columns, "Performance")
    blocks: list[Block] = [Table(table, " ".join(_caption(card)))]
    if card.recalibrations:
        earlier = "These figures were measured before the model was recalibrated."
        blocks.append(Text(earlier, "warning"))
    return blocks


def performance_table(
    card: ModelCard, performances: Mapping[str, Performance], corner: str
) -> pd.DataFrame:
    columns = {name: dict(_cells(card, each)) for name, each in performances.items()}
    names = dict.fromkeys(name for cells in columns.values() for name in cells)
    rows = [(name, *(cells.get(name, DASH) for cells in columns.values())) for name in names]
    return pd.DataFrame(rows, columns=[corner, *columns])


def _cells(card: ModelCard, performance: Performance) -> Iterator[tuple[str, str]]:
    classes = card.target.classes
    if cohort := performance.cohort or card.trained_on:
        yield "Patients", f"{cohort.patients:,}"
        if len(cohort.outcomes) == 2:
            name = classes[-1] if classes else "event"
            n = cohort.outcomes.get(name)
            shown = "withheld" if n is None else f"{n:,} ({percent(n / cohort.patients)})"
            yield f"With '{name}'" if classes else "With the event", shown
        yield "Sites", f"{cohort.sites:,}" if cohort.sites else "not recorded"
        yield "Marked as synthetic", "yes" if cohort.synthetic else "no"
    if (better := performance.better_than_chance) is not None:
        yield "Shown to be better than chance", "yes" if better else "no"
    for key, figure in performance.figures.items():
        name, spec = MEASURES.get(key, (key, ".2f"))
        yield "Macro AUC" if key == "auc" and len(classes) > 2 else name, shown_figure(figure, spec)
    for key, figures in performance.by_class.items():
        measure, spec = MEASURES.get(key, (key, ".2f"))
        yield from (
            (f"{measure}: {name}", shown_figure(one, spec)) for name, one in figures.items()
        )


def shown_figure(figure: Figure, spec: str) -> str:
    low, high = (nan if end is None else end for end in (figure.low, figure.high))
    return interval(Estimate(figure.value, low, high), spec)


def _caption(card: ModelCard) -> Iterator[str]:
    yield "Ranges in brackets are 95% intervals."
    for each in card.performance:
        if each.split:
            yield f"Cross-validation held out {HELD_OUT.get(each.split, each.split)}."
    if all(each.design != "test" for each in card.performance):
        yield "No separate test cohort was scored when it was trained."
    cohorts = filter(None, (each.cohort or card.trained_on for each in card.performance))
    if any(None in c.outcomes.values() or c.patients < FEWEST_SHOWN for c in cohorts):
        yield f"Figures that would reveal a group of under {FEWEST_SHOWN} patients are withheld."
