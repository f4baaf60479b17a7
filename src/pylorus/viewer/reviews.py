"""What a reader made of each case, kept as a table beside the results.

A new run into the folder leaves the table where it is. Each row names the very result that was
reviewed, so it is never shown with another.
"""

import csv
import io
import math
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from pylorus.core.errors import PylorusError
from pylorus.core.files import as_written, legible, write_csv
from pylorus.core.scratch import locked
from pylorus.core.settings import Frozen

MOST_LETTERS = 2000
_FILE, _LOCK = "review.csv", ".review.lock"
_COLUMNS = "id", "model", "verdict", "note", "score", "called", "truth", "reviewed", "result"

type Row = dict[str, str]


class Change(Frozen):
    """What is not given stays as it is."""

    verdict: Literal["agree", "disagree", ""] | None = None
    note: str | None = None
    #: The note as the page last saw it saved.
    before: str = ""


class Reviews:
    """The table is read for each request, since another tab or viewer may have written it."""

    def __init__(self, folder: Path) -> None:
        self._path, self._lock = folder / _FILE, folder / _LOCK

    def describe(self) -> dict[str, Any]:
        return {"rows": [_shown(row) for row in self._read()], "mostLetters": MOST_LETTERS}

    def change(self, subject: Mapping[str, str], change: Change) -> Row:
        with locked(self._lock):
            rows = self._read()
            row = next((row for row in rows if row["result"] == subject["result"]), None)
            if row is None:
                rows.append(row := dict.fromkeys(_COLUMNS, ""))
            row |= {**subject, "reviewed": datetime.now().astimezone().isoformat(" ", "seconds")}
            if change.verdict is not None:
                row["verdict"] = change.verdict
            if change.note is not None:
                row["note"] = _checked(_joined(row["note"], change.before, change.note))
            # The reader may have added columns, which stay.
            columns = list(dict.fromkeys([*rows[0], *_COLUMNS]))
            if not any(row[name] for name in {"verdict", "note", *(row.keys() - _COLUMNS)}):
                rows.remove(row)
            write_csv(self._path, pd.DataFrame(rows, columns=columns, dtype=object))
        return _shown(row)

    def _read(self) -> list[Row]:
        """Not as a cohort's table is, where a note such as "patient" could pass for the header."""
        if not self._path.exists():
            return []
        try:
            text = self._path.read_bytes().decode("utf-8-sig")
            separator = max(",;\t", key=text.partition("\n")[0].count)
            header, *lines = csv.reader(
                io.StringIO(text, ""), delimiter=separator, strict=True, skipinitialspace=True
            )
            header = [own if (own := n.strip().lower()) in _COLUMNS else n for n in header]
            if not set(_COLUMNS) <= set(header) or len(set(header)) < len(header):
                raise ValueError("its headings have changed")
            # A spreadsheet may leave out the empty cells at the end of a row.
            padded = (line + [""] * (len(header) - len(line)) for line in lines if any(line))
            rows = [dict(zip(header, line, strict=True)) for line in padded]
        except ValueError, csv.Error:
            raise PylorusError(
                f"{self._path} cannot be read, so it is left as it is. Save it as 'CSV UTF-8' "
                f"with the headings {', '.join(_COLUMNS)}, or move it away."
            ) from None
        return [{name: legible(as_written(cell)) for name, cell in row.items()} for row in rows]


def subject_of(case: Mapping[str, Any], model: str) -> Row:
    """Enough for a row to be understood once its results have been replaced."""
    score = case["score"]
    return {
        "id": legible(case["id"]),
        "model": model,
        "score": "" if score is None or math.isnan(score) else f"{score:.6g}",
        "called": case["predicted"] or "",
        "truth": case["truth"] or "",
        "result": case["result"],
    }


def _shown(row: Row) -> Row:
    shown = {name: row[name] for name in ("id", "model", "note", "result")}
    return shown | {"verdict": row["verdict"].strip().lower()}


def _joined(saved: str, before: str, note: str) -> str:
    """If someone else has written since the page last looked, both notes are kept."""
    if saved == before or saved in note:
        return note
    return saved if note in saved else f"{saved}\n{note}"


def _checked(note: str) -> str:
    if len(note) > MOST_LETTERS:
        raise PylorusError(
            f"A note holds up to {MOST_LETTERS:,} characters, with any written in another tab."
        )
    return legible(note.replace("\0", ""))
