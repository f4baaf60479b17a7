"""Counting the cases that are unlike a model's training data, for a report's first lines."""

import pandas as pd

from pylorus.core.errors import listing
from pylorus.report.page import Findings
from pylorus.report.wording import count


def with_unusual(findings: Findings, rows: pd.DataFrame, who: str) -> Findings:
    """Add a line on the unusual `rows`, which are `who`. Where most are, it comes before all else."""
    if "unusual" not in rows or (odd := rows[rows["unusual"].eq(True)]).empty:
        return findings
    patients, everyone = odd["patient"].unique(), rows["patient"].nunique()
    counted = f"{len(patients):,} of {count(everyone, who)} {'is' if len(patients) == 1 else 'are'}"
    never = " An unusual case is never ruled out." if "ruled_out" in rows else ""
    reasons = odd.reindex(columns=["id", "why_unusual"]).dropna()
    form = " {1}" if len(odd) == 1 else " For example, {0}: {1}"
    example = "" if reasons.empty else form.format(*reasons.iloc[0])
    if 2 * len(patients) <= everyone:
        text = f"{counted} unlike the training data: {listing(patients, 5)}.{example}{never}"
        return findings + Findings(summary=text)
    text = (
        f"These inputs do not match the model's training data: {counted} unlike it, so their "
        f"scores should not be trusted.{example} Check that they were made and recorded in the "
        f"same way.{never}"
    )
    return Findings(summary=text) + findings
