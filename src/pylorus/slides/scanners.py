"""Which scanner made each input, so that a report can show whether that predicts the label."""

from dataclasses import dataclass

import pandas as pd

from pylorus.cohort.roles import header_key
from pylorus.engine.store import Need, Store
from pylorus.slides.features import own_header
from pylorus.slides.opened import OpenInput, PixelMeasure


@dataclass(frozen=True)
class RecordedScanner(PixelMeasure[str | None]):
    def take(self, opened: OpenInput) -> str | None:
        return opened.slide.scanner


def scanner_need(rows: pd.DataFrame) -> Need:
    return Need(RecordedScanner(), rows.drop(columns="image", errors="ignore"), optional=True)


def scanners_of(rows: pd.DataFrame, store: Store) -> list[str | None]:
    """The table's `scanner` column, or else what each slide or feature file records."""
    given = next((name for name in rows if header_key(name) == "scanner"), None)
    recorded = dict(store.get(RecordedScanner(), scanner_need(rows).rows))
    for name, path in zip(rows["id"], rows.get("features", ()), strict=False):
        if name not in recorded and pd.notna(path) and (header := own_header(path)):
            recorded[name] = header[1].scanner
    return [row.get(given) or recorded.get(row["id"]) for row in rows.to_dict("records")]
