"""A score against other columns: correlations with measurements, rank tests between groups."""

from collections.abc import Mapping

import pandas as pd

from pylorus.core.errors import listing
from pylorus.report.association import Analysis, figures
from pylorus.report.association.scores import Scores
from pylorus.report.page import Block, Plot, Section, Table, Text
from pylorus.report.wording import count, interval, number, p_phrase, p_value
from pylorus.stats.estimate import Estimate
from pylorus.stats.groups import describe
from pylorus.stats.multiple import adjusted

MOST_DRAWN = 6
_CORRELATION = ["rho", "low", "high", "pearson_r", "pearson_p"]


def column_analysis(
    scores: Scores, measures: pd.DataFrame, passed_over: int, across_sites: Mapping[str, Scores]
) -> Analysis:
    """`measures` holds floats and categoricals, by patient.

    The site and the scanner themselves are tested on the scores in `across_sites`.
    """
    score, numeric = scores.values, measures.select_dtypes(float)
    tests = scores.correlations(numeric.T).assign(test="Spearman").to_dict("index")
    groups = {}
    for name, column in measures.drop(columns=numeric.columns).items():
        groups[name], test, p = across_sites.get(str(name), scores).between(column)
        tests[name] = {"n": column.count(), "test": test, "p": p}
    table = pd.DataFrame.from_dict(tests, orient="index").reindex(
        columns=["test", "n", *_CORRELATION, "p"]
    )
    table = table.assign(q=adjusted(table["p"])).sort_values("p", kind="stable")
    described = pd.DataFrame(
        {"column": name, "group": level} | describe(own)
        for name, levels in groups.items()
        for level, own in levels.items()
    )

    rows = []
    plots: list[Plot] = []
    for name, row in table.iterrows():
        effect = _medians(groups[name]) if name in groups else f"rho {interval(rho_of(row))}"
        rows.append((name, row["n"], row["test"], effect, p_value(row["p"]), p_value(row["q"])))
        if len(plots) < MOST_DRAWN and pd.notna(row["p"]):
            figure = (
                figures.boxes(groups[name], str(name), str(score.name))
                if name in groups
                else figures.scatter(score, numeric[name])
            )
            plots.append(
                Plot(f"column-{name}", figure, f"{row['test']} {p_phrase(row['q'], 'q')}.")
            )
    caption = (
        f"Strongest first. q is Benjamini-Hochberg over {count(table['p'].count(), 'test')}. "
        "Mann-Whitney is Wilcoxon's rank-sum test."
    )
    shown = pd.DataFrame(rows, columns=["Column", "n", "Test", "Finding", "p", "q"])
    blocks: list[Block] = [Table(shown, caption), *plots]
    if passed_over:
        text = (
            f"Not tested: {count(passed_over, 'other column')}. Text and codes may identify a "
            "patient, so only measurements and standard columns are tested unless named in --against."
        )
        blocks.append(Text(text, "note"))
    tables = {"columns": table.reset_index(names="column")} | (
        {"groups": described} if groups else {}
    )
    return Analysis.of(
        Section("Other columns", blocks), discoveries(table, score, "column"), **tables
    )


def rho_of(row: pd.Series) -> Estimate:
    return Estimate(row["rho"], row["low"], row["high"])


def discoveries(table: pd.DataFrame, score: pd.Series, noun: str) -> str:
    """A sentence on a table of tests that is sorted strongest first."""
    found, tested = table[table["q"] < 0.05], count(table["q"].count(), noun)
    if found.empty:
        return f"Of {tested}, none goes with {score.name} after correction."
    names = [
        f"{name} (rho {number(row['rho'])})" if pd.notna(row["rho"]) else name
        for name, row in found.head(3).iterrows()
    ]
    verb, lead = "goes" if len(found) == 1 else "go", ", led by" if len(found) > 3 else ":"
    return f"Of {tested}, {len(found):,} {verb} with {score.name} after correction{lead} {listing(names)}."


def _medians(groups: dict[str, pd.Series]) -> str:
    if len(groups) > 4:
        return count(len(groups), "group")
    return "median " + ", ".join(
        f"{number(own.median(), '.3g')} ({level})" for level, own in groups.items()
    )
