"""Age, stage and the like in the development cohort and in the new ones."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import pandas as pd

from pylorus.cohort.roles import header_key
from pylorus.cohort.spelling import value_key
from pylorus.report.external.comparison import DEVELOPMENT
from pylorus.report.page import Findings, Section, Table
from pylorus.report.sites import GROUPINGS
from pylorus.report.wording import DASH, number, percent


def case_mix_findings(
    target: str, development: Mapping[str, Any], cohorts: Mapping[str, Mapping[str, Any]]
) -> Findings:
    """Each cohort is given as the `characteristics` of its metrics, which are by class."""
    columns = ({DEVELOPMENT: development} if development else {}) | dict(cohorts)
    headings: dict[tuple[str, str], str] = {}
    cells: dict[tuple[str, str], dict[str, str]] = {}
    for column, characteristics in columns.items():
        for name, found in characteristics.items():
            for level, cell in _summary(found).items() if name not in GROUPINGS else ():
                key = header_key(name), value_key(level)
                headings.setdefault(key, f"{name}: {level}" if level else f"{name}, mean")
                cells.setdefault(key, {})[column] = cell
    if not cells:
        return Findings()
    rows = [(headings[k], *(cells[k].get(name, DASH) for name in columns)) for k in sorted(cells)]
    caption = "Shares are of the patients for whom it is recorded."
    if not development:
        caption += " Those of the development cohort are only in the run that trained the model."
    table = Table(pd.DataFrame(rows, columns=["", *columns]), caption)
    return Findings(
        [Section(f"{target}: case mix", [table])], {"targets": {target: {"case_mix": cohorts}}}
    )


def _summary(found: Mapping[str, Any]) -> dict[str, str]:
    """Over all classes: each level's count, or under no level the mean."""
    groups = list(found["groups"].values())
    if "levels" in found:
        counts = sum(map(Counter, groups), Counter[str]())
        return {level: f"{n:,} ({percent(n / counts.total())})" for level, n in counts.items()}
    known = [group for group in groups if group["n"]]
    mean = sum(group["n"] * group["mean"] for group in known) / sum(group["n"] for group in known)
    return {"": number(mean, ",.0f" if abs(mean) >= 100 else ".3g")}
