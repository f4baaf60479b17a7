"""Each model's figures in development and in the new cohorts: a table, and a forest plot."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pylorus.learn.card_facts import Figure, Performance
from pylorus.learn.model_folder import ModelCard
from pylorus.report import style
from pylorus.report.card_performance import HELD_OUT, MEASURES, performance_table, shown_figure
from pylorus.report.page import Block, Findings, Plot, Section, Table, Text
from pylorus.report.wording import DASH, in_words

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Drawing

DEVELOPMENT, OWN_REFERENCE = "Development", "as in training"
_LEADING = ("auc", "concordance", "detection_f1")
#: The forest plot's panels, each with the value that it marks.
_PANELS = {"auc": 0.5, "concordance": 0.5, "detection_f1": None, "dice": None}
_PANELS |= {"calibration_intercept": 0, "rule_out_sensitivity": 0.95}


@dataclass(frozen=True)
class Compared:
    """One model."""

    name: str
    card: ModelCard
    development: Performance | None
    cohorts: Mapping[str, Performance]
    #: Where normalisers are compared, what this one matched.
    reference: str = ""

    @property
    def columns(self) -> dict[str, Performance]:
        return ({DEVELOPMENT: self.development} if self.development else {}) | dict(self.cohorts)


def comparison_findings(models: Sequence[Compared]) -> Findings:
    """Of one target. The first model leads."""
    target, blocks = models[0].card.target.name, list[Block]()
    if len(models[0].cohorts) > 1 and (drawing := _forest(models)):
        caption = (
            "Each cohort's figure with its 95% interval. Grey lines mark chance, perfect calibration "
            "and the rule-out's aim, where they apply. The cohorts are not pooled."
        )
        blocks.append(Plot(f"{target}-forest", drawing, caption))
    if models[0].reference:
        blocks.append(_by_stain(models))
    for model in models:
        table = performance_table(model.card, model.columns, model.name)
        blocks.append(Table(table, _caption(model)))
    if any(model.card.recalibrations for model in models):
        blocks.append(Text("The development figures are from before recalibration.", "note"))
    metrics = {
        model.name: {
            "development": model.development and model.development.model_dump(),
            "cohorts": {name: each.model_dump() for name, each in model.cohorts.items()},
        }
        | ({"stain_reference": model.reference} if model.reference else {})
        for model in models
    }
    return Findings(
        [Section(f"{target}: beside the development cohort", blocks)],
        {"targets": {target: {"beside_development": metrics}}},
        _in_development(models),
    )


def _leading(performance: Performance) -> dict[str, Figure]:
    """The figure that a report leads with, by its name; of regions, one for each class."""
    found = {MEASURES[k][0]: performance.figures[k] for k in _LEADING if k in performance.figures}
    return found | {f"Dice of {k}": v for k, v in performance.by_class.get("dice", {}).items()}


def _in_development(models: Sequence[Compared]) -> str:
    model = models[0]
    if not (model.development and (figures := _leading(model.development))):
        return "The model's performance in its development cohort is not recorded."
    listed = in_words([f"{name} {shown_figure(figure, '.2f')}" for name, figure in figures.items()])
    trained = ", in the stain that it was trained in," if model.reference else ""
    return f"In development, {model.card.title}{trained} had {listed} for {model.card.target.name}."


def _caption(model: Compared) -> str:
    if not (development := model.development):
        source = "The figures of the development cohort are not recorded."
    elif development.design == "test":
        source = "The development figures are those of the test cohort that was scored in training."
    else:
        held = HELD_OUT.get(development.split or "", "patients")
        source = f"The development figures are from cross-validation that held out {held}."
    if development and model.reference:
        source += " They are in the stain that the model was trained in."
    if model.card.target.kind == "survival":
        source += " The calibration slope is the Cox coefficient of the risk score."
    elif "calibration_intercept" in next(iter(model.cohorts.values())).figures:
        source += " A negative intercept means that the probabilities are too high."
    return f"Brackets hold 95% intervals. {source}"


def _by_stain(models: Sequence[Compared]) -> Table:
    rows = [
        {
            "Model": model.card.title,
            "Normaliser": model.card.stain,
            "Its reference": model.reference,
        }
        | {
            f"{measure}, {name}": shown_figure(figure, ".2f")
            for name, performance in model.cohorts.items()
            for measure, figure in _leading(performance).items()
        }
        for model in models
    ]
    caption = (
        "The same weights and thresholds under each stain normaliser. Unless you gave one, no "
        "reference came from the new cohorts. If you choose a normaliser by this table, its figure "
        "is a little too good."
    )
    return Table(pd.DataFrame(rows).fillna(DASH), caption)


def _series(models: Sequence[Compared], key: str) -> dict[str, dict[str, Figure]]:
    """For each model, or each class of one, its figure by cohort."""
    series: dict[str, dict[str, Figure]] = {}
    for model in models:
        for column, performance in model.columns.items():
            own = {model.name: performance.figures[key]} if key in performance.figures else {}
            for name, figure in (own | performance.by_class.get(key, {})).items():
                # The development figure is that of one stain alone.
                if column != DEVELOPMENT or model.reference in ("", OWN_REFERENCE):
                    series.setdefault(name, {})[column] = figure
    return series


def _forest(models: Sequence[Compared]) -> Drawing | None:
    if not (panels := {key: own for key in _PANELS if (own := _series(models, key))}):
        return None
    names = list(dict.fromkeys(name for own in panels.values() for name in own))
    order = [model.name for model in models]
    names.sort(key=lambda name: order.index(name) if name in order else len(order))
    drawn = {column for own in panels.values() for each in own.values() for column in each}
    rows = [name for name in (DEVELOPMENT, *models[0].cohorts) if name in drawn]
    offsets = (np.arange(len(names)) - (len(names) - 1) / 2) * 0.6 / len(names)
    height = 1.1 + len(rows) * (0.25 + 0.1 * len(names))
    with style.new_figure(style.FULL, height) as drawing:
        grid = drawing.subplots(1, len(panels), sharey=True, squeeze=False)[0]
        for axes, (key, series) in zip(grid, panels.items(), strict=True):
            if (mark := _PANELS[key]) is not None:
                axes.axvline(mark, color=style.FAINT, linewidth=1, zorder=0)
            for name, figures in series.items():
                at = names.index(name)
                y = np.array([rows.index(column) for column in figures]) + offsets[at]
                x, low, high = np.array(
                    [(f.value, f.low, f.high) for f in figures.values()], float
                ).T
                label = style.short(name) if axes is grid[0] else None
                axes.hlines(y, low, high, color=style.colour(at))
                axes.plot(x, y, "os^Dv"[at % 5], color=style.colour(at), markersize=5, label=label)
            axes.set_xlabel(MEASURES[key][0])
            if MEASURES[key][1] == "%":
                axes.xaxis.set_major_formatter("{x:.0%}")
        grid[0].set_yticks(range(len(rows)), [style.short(name, 20) for name in rows])
        grid[0].set_ylim(len(rows) - 0.5, -0.5)
        if len(names) > 1:
            drawing.legend(loc="outside lower center", ncols=min(4, len(names)))
    return drawing
