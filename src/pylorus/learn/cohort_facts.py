"""Describing a cohort for a model card, without naming anyone in it or any hospital."""

import re
from collections.abc import Iterable, Sequence

import pandas as pd

from pylorus.cohort.roles import header_key
from pylorus.engine.store import Store
from pylorus.learn.card_facts import FEWEST_SHOWN, CohortFacts, shown_counts
from pylorus.learn.cases import Cases
from pylorus.slides.scanners import scanners_of

# A scanner's own name may hold a serial number or a hospital, so only these are ever written.
_MAKERS = (
    *("3DHISTECH", "Akoya", "Aperio", "Canon", "GE", "Hamamatsu", "Huron", "KFBIO", "Leica"),
    *("Motic", "Olympus", "Philips", "Roche", "Siemens", "Toshiba", "Ventana", "Zeiss"),
)


def cohort_facts(cases: Cases, store: Store) -> CohortFacts:
    rows = cases.rows
    facts = imaging_facts(rows, scanners_of(rows, store))
    # The table's own name for a scanner must not hide that the files are synthetic.
    recorded = scanners_of(rows[[name for name in rows if header_key(name) != "scanner"]], store)
    synthetic = facts.synthetic or any_synthetic(recorded)
    return facts.model_copy(
        update={"outcomes": shown_counts(outcome_counts(cases)), "synthetic": synthetic}
    )


def imaging_facts(rows: pd.DataFrame, scanners: Sequence[str | None]) -> CohortFacts:
    """All but the outcomes. `scanners` has one for each row."""
    named = pd.Series(scanners, rows.index, "string")

    def patients_on(maker: str) -> int:
        is_theirs = named.str.contains(rf"(?<![a-z]){maker}(?![a-z])", flags=re.I, na=False)
        return rows["patient"][is_theirs].nunique()

    return CohortFacts(
        patients=rows["patient"].nunique(),
        sites=rows.reindex(columns=["site"])["site"].nunique() or None,
        scanners=named.nunique() or None,
        scanner_makers=tuple(maker for maker in _MAKERS if patients_on(maker) >= FEWEST_SHOWN),
        synthetic=any_synthetic(scanners),
    )


def any_synthetic(scanners: Iterable[str | None]) -> bool:
    return any("SYNTHETIC" in str(name) for name in scanners)


def outcome_counts(cases: Cases) -> dict[str, int]:
    table = cases.table
    if cases.target.kind == "survival":
        had = table["event"].astype(bool).groupby(table["patient"]).any()
        return {"no event": int((~had).sum()), "event": int(had.sum())}
    if cases.target.kind != "classes":
        return {}
    found = table.groupby("truth")["patient"].nunique()
    return {name: int(found.get(name, 0)) for name in cases.target.classes}
