"""How the EBV scores of tumour and normal tissue go with lymphocytes."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pylorus.learn.outcomes import Target
from pylorus.learn.tiles.gate import REGIONS
from pylorus.report import style, wording
from pylorus.report.page import Block, Findings, Plot, Section, Table, Text
from pylorus.slides.tile_map import Heat, TileMap
from pylorus.stats.groups import rank_test
from pylorus.stats.infiltration import LEVELS, differs_from_zero, infiltration_levels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ROWS = 200


def region_tile_map(tiles: pd.DataFrame, span: int, unit: str, scores: dict[str, Any]) -> TileMap:
    """One slide's regions, each region's EBV scores, and the infiltration."""
    values = tiles[["region", "score", "infiltration"]].round(5).reset_index(drop=True)
    own = {region: values["score"].where(values["region"] == region) for region in REGIONS}
    heat = [Heat(f"ebv-{k}.png", f"EBV score, {k}", v.to_numpy(), (0, 1)) for k, v in own.items()]
    counted = values["infiltration"].to_numpy()
    heat.append(Heat("infiltration.png", unit, counted, (0, np.nanmax([*counted, 0]) or 1)))
    return TileMap(
        tiles[["x", "y"]].to_numpy(int),
        span,
        values,
        dict(zip(REGIONS, map(style.colour, (1, 2)), strict=True)),
        {"score": "EBV score", "infiltration": unit},
        heat=[each for each in heat if np.isfinite(each.values).any()],
        beside={"scores.csv": pd.DataFrame([scores])},
    )


def infiltration_findings(
    predictions: pd.DataFrame, slides: pd.DataFrame, tiles: pd.DataFrame, target: Target, unit: str
) -> Findings:
    """All three tables are held out. Every test counts a patient once, whatever their tiles."""
    columns = [f"score_{region}{part}" for region in REGIONS for part in ("", "_infiltration")]
    patients = predictions.groupby("patient").agg(
        {"truth": "first"} | dict.fromkeys(columns, "mean")
    )
    patients = patients.join(
        slides.groupby("patient")[[f"correlation_{r}" for r in REGIONS]].mean()
    )
    tiles = tiles.dropna(subset=["score", "infiltration"])
    blocks: list[Block] = []
    tests = {region: _tests(patients, region, target.classes) for region in REGIONS}
    if len(tiles):
        blocks += [
            _level_plot(tiles, patients["truth"], target.classes, unit),
            _patient_plot(patients, target.classes, unit),
            _test_table(tests, target.classes),
            Text("Infiltration alone is compared as a predictor among the scores above.", "note"),
        ]
    else:
        blocks.append(Text("No slide's infiltration is known.", "warning"))
    if len(noted := slides.dropna(subset="note").drop_duplicates("id")):
        reasons = pd.DataFrame({"Slide": noted["id"], "What is missing, and why": noted["note"]})
        blocks.append(Table(reasons, "A value that could not be worked out is blank, never zero."))
    metrics = {"targets": {target.name: {"infiltration": {"unit": unit, **tests}}}}
    return Findings([Section(f"{target.name}: scores and lymphocytes", blocks)], metrics)


def unknown_findings(table: pd.DataFrame, target: Target) -> Findings:
    if table.empty:
        return Findings()
    names = {"patient": "Patient", "predicted": "Call"}
    names |= {f"score_{region}": f"{region.capitalize()} score" for region in REGIONS}
    shown = table.reindex(columns=[*names, "note"]).rename(columns=names | {"note": "Note"})
    shown = shown.sort_values("Tumour score", ascending=False)
    caption = "From the final model, which learnt nothing from these patients."
    section = Section(
        f"{target.name}: patients of unknown status", [Table(shown, caption, _MOST_ROWS)]
    )
    scored = wording.count(shown["Tumour score"].count(), "patient")
    return Findings([section], summary=f"Also scored: {scored} of unknown status.")


def _tests(patients: pd.DataFrame, region: str, classes: Sequence[str]) -> dict[str, Any]:
    infiltration, score = patients[f"score_{region}_infiltration"], patients[f"score_{region}"]
    correlations = patients[f"correlation_{region}"].dropna()
    negative = patients["truth"] == classes[0]
    splits = {
        "by_status": (negative, ~negative),
        "by_score": (score <= 0.5, score > 0.5),
        "by_score_among_negatives": (negative & (score <= 0.5), negative & (score > 0.5)),
    }
    tests: dict[str, Any] = {}
    for name, sides in splits.items():
        low, high = (infiltration[side].dropna() for side in sides)
        _, p = rank_test({"low": low, "high": high})
        tests[name] = {"patients": [len(low), len(high)], "medians": [low.median(), high.median()]}
        tests[name]["p"] = p
    p = differs_from_zero(correlations.to_numpy())
    summary = {"patients": [len(correlations)], "medians": [correlations.median()], "p": p}
    return tests | {"correlation": summary}


def _test_table(tests: Mapping[str, Mapping[str, Any]], classes: Sequence[str]) -> Table:
    questions = {
        "by_status": f"Infiltration: {classes[0]} / {classes[1]}",
        "by_score": "Infiltration: score up to 0.5 / above",
        "by_score_among_negatives": f"The same, among {classes[0]} patients",
        "correlation": "Tile score with infiltration within slides: r",
    }
    rows = [
        {
            "Region": region.capitalize(),
            "Comparison": questions[name],
            "Patients": " / ".join(map(str, test["patients"])),
            "Median": " / ".join(
                wording.number(value, ",.0f" if value >= 10 else ".2f") for value in test["medians"]
            ),
            "p": wording.p_value(test["p"]),
        }
        for region, own in tests.items()
        for name, test in own.items()
    ]
    caption = "Wilcoxon's rank-sum test, or for r his signed-rank test against zero; uncorrected."
    return Table(pd.DataFrame(rows), caption)


def _level_plot(tiles: pd.DataFrame, truth: pd.Series, classes: Sequence[str], unit: str) -> Plot:
    levels, cuts = infiltration_levels(tiles["infiltration"].to_numpy(float))
    means = tiles.assign(level=levels).groupby(["region", "level", "patient"])["score"].mean()
    table = means.reset_index()
    table["truth"] = table["patient"].map(truth)
    with style.new_figure(style.FULL) as figure:
        for axes, region in zip(figure.subplots(1, 2, sharey=True), REGIONS, strict=True):
            own = table[table["region"] == region]
            groups = {name: own[own["level"] == at] for at, name in enumerate(LEVELS)}
            _dots(
                axes,
                {name: (rows["score"], rows["truth"]) for name, rows in groups.items()},
                classes,
            )
            axes.set(title=region.capitalize(), xlabel="Tile infiltration", ylim=(-0.03, 1.03))
        figure.axes[0].set_ylabel("Mean EBV score of tiles")
        _legend(figure.axes[0], classes)
    low, high = (wording.number(cut, ",.0f" if cut >= 10 else ".2f") for cut in cuts)
    caption = (
        "Score by infiltration level. A dot is one patient's tiles at that level, and a bar the "
        f"median. {unit}: low is up to {low}, and high is above {high}."
    )
    return Plot("ebv-score-by-infiltration", figure, caption)


def _patient_plot(patients: pd.DataFrame, classes: Sequence[str], unit: str) -> Plot:
    panels = {
        "score_{}_infiltration": ("Infiltration alone", unit),
        "correlation_{}": ("Score with infiltration, within slides", "Pearson's r"),
    }
    with style.new_figure(style.FULL) as figure:
        for axes, (column, (title, label)) in zip(
            figure.subplots(1, 2), panels.items(), strict=True
        ):
            values = {
                r.capitalize(): (patients[column.format(r)], patients["truth"]) for r in REGIONS
            }
            _dots(axes, values, classes)
            axes.set(title=title, ylabel=label)
        axes.set_ylim(-1.05, 1.05)
        axes.axhline(0, color=style.FAINT, linewidth=0.8, zorder=0)
        _legend(figure.axes[0], classes)
    return Plot("ebv-infiltration", figure, "A dot is a patient, and a bar the median.")


def _dots(
    axes: Axes, groups: Mapping[str, tuple[pd.Series, pd.Series]], classes: Sequence[str]
) -> None:
    rng = np.random.default_rng(0)
    for place, (values, truth) in enumerate(groups.values()):
        for side, name in enumerate(classes):
            own, middle = values[truth == name].dropna(), place + 0.4 * side - 0.2
            across = middle + rng.uniform(-0.11, 0.11, len(own))
            axes.plot(across, own, "o^"[side], color=style.colour(side), markersize=3.5, alpha=0.6)
            axes.hlines(own.median(), middle - 0.16, middle + 0.16, style.INK, zorder=3)
    axes.set(xticks=range(len(groups)), xticklabels=list(groups), xlim=(-0.5, len(groups) - 0.5))


def _legend(axes: Axes, classes: Sequence[str]) -> None:
    names = [style.short(name) for name in classes]
    axes.figure.legend(axes.lines[:2], names, loc="outside lower center", ncols=2)
