"""The list of cases: one for each prediction, specimen or input that was left out."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from pylorus.cohort.columns import try_numbers
from pylorus.core.checksums import value_checksum
from pylorus.core.errors import listing
from pylorus.core.stored import method_title
from pylorus.viewer.cut_offs import Bounds, cut_offs
from pylorus.viewer.folder import Folder
from pylorus.viewer.records import read_record, read_rows
from pylorus.viewer.scores import Scoring, by_input

_MODEL = ["target", "method", "stain"]
_NOT_DETAILS = {"id", "patient", *_MODEL, "truth", "predicted", "repeat", "source", "error"}
_NOT_DETAILS |= {"unusual", "to_check", "note", "risk_group"}
_ARTEFACTS = "pen", "blur", "fold", "dark_spot", "bubble_or_edge"
_FLAGGED_SHARE = 0.1


@dataclass(frozen=True)
class ShownModel:
    """One set of results. A folder with no predictions has a single one, with no card."""

    name: str
    label: str
    rows: pd.DataFrame
    card: dict[str, Any]


@dataclass
class Case:
    id: str
    patient: str
    sources: list[int]
    site: str | None = None
    score: float | None = None
    error: float | None = None
    truth: str | None = None
    predicted: str | None = None
    cut_off: Bounds | None = None
    has_result: bool = False
    #: Differs with the model, the input or what was found. Reviews are kept under it.
    result: str = ""
    #: A few words for each doubt, and its explanation.
    flags: dict[str, str] = field(default_factory=dict)
    details: dict[str, str] = field(default_factory=dict)


def find_models(folder: Folder) -> list[ShownModel]:
    results = folder.results
    if "repeat" in results:
        results = results[~(try_numbers(results["repeat"]) > 1)]
    if not set(_MODEL) <= set(results) or results.empty:
        return [ShownModel("", "", results, {})]
    names = {
        (c["target"]["name"], method_title(c["method"], c.get("variant", "")), c["stain"]): n
        for n, c in folder.cards.items()
    }
    models = []
    for key, rows in results.groupby(_MODEL, sort=False, dropna=False):
        name, label = names.get(key, ""), " · ".join(str(part) for part in key if part != "none")
        models.append(
            ShownModel(name, label, rows.dropna(axis=1, how="all"), folder.cards.get(name, {}))
        )
    return models


def list_cases(folder: Folder, model: ShownModel) -> dict[str, Any]:
    rows = by_input(model.rows) if {"input", "x", "y"} <= set(model.rows) else model.rows
    scoring = Scoring.of(rows, model.card)
    owned = _owners(folder, rows)
    cases, maker = [], value_checksum(model.card)
    numbers = scoring.scores(rows), scoring.errors(rows), cut_offs(rows, scoring, model.card)
    for row, score, error, cut_off in zip(rows.to_dict("records"), *numbers, strict=True):
        cells = {str(name): cell for name, cell in row.items() if isinstance(cell, str)}
        case = Case(cells["id"], cells.get("patient", cells["id"]), owned[cells["id"]])
        case.score, case.error, case.cut_off = score, error, cut_off
        case.has_result, case.result = True, _result_key(folder, maker, case, cells)
        case.truth, case.predicted = (
            cells.get("truth"),
            cells.get("predicted", cells.get("risk_group")),
        )
        case.details = {name: cell for name, cell in cells.items() if name not in _NOT_DETAILS}
        case.flags = _flags(cells) | _quality_flags(cells, case.id)
        cases.append(case)
    for case in _left_out(folder, cases):
        case.result = _result_key(folder, maker, case, {"model": model.label})
        cases.append(case)
    _add_what_inputs_say(folder, model, cases)
    return {
        "score": scoring.label,
        "positive": scoring.positive,
        "unit": _unit(folder, rows),
        "warning": _missing_headings(folder, model),
        "cases": list(map(vars, cases)),
    }


def _result_key(folder: Folder, maker: str, case: Case, cells: Mapping[str, str]) -> str:
    """Stored in review.csv, so what goes into it must not change from release to release."""
    sources = [folder.sources[number] for number in case.sources]
    inputs = [(source.id, source.number(f"{source.kind}_bytes")) for source in sources]
    found = {name: _as_a_spreadsheet_keeps(cell) for name, cell in cells.items()}
    # With a letter first, a spreadsheet never takes it for a number.
    return f"r{value_checksum([maker, case.id, inputs, found])[:16]}"


def _as_a_spreadsheet_keeps(cell: str) -> str:
    with suppress(ValueError):
        return f"{float(cell.replace(',', '.')):.4g}"
    return cell.casefold()


def _unit(folder: Folder, rows: pd.DataFrame) -> str:
    """What each result is of. Outside a run, a bare slide stands in for its unknown patient."""
    if folder.kind == "specimens":
        return "specimen"
    are_known = "fold" in rows or any(each.patient != each.id for each in folder.sources)
    return "patient" if are_known and "patient" in rows and rows["patient"].is_unique else "case"


def _missing_headings(folder: Folder, model: ShownModel) -> str:
    """Why scores are blank, or models mixed, in a table that was edited or made by hand."""
    results = folder.results
    if folder.kind != "predictions" or results.empty:
        return ""
    absent = [name for name in _MODEL if folder.cards and name not in results]
    chances = [f"prob_{name}" for name in model.card.get("target", {}).get("classes", ())]
    if set(chances) & set(results):
        absent += [name for name in chances if name not in results]
    elif Scoring.of(results, model.card).column == "":
        absent.append("a score (prob_<class> or risk)")
    problem = f"predictions.csv has no column for {listing(absent)}, so scores may be missing."
    return f"{problem} Restore its headings, or run the command again." * bool(absent)


def _owners(folder: Folder, rows: pd.DataFrame) -> dict[str, list[int]]:
    """The sources behind each case, which is a specimen, a patient or one input."""
    own, grouped = defaultdict(list), defaultdict(list)
    specimens = folder.kind == "specimens"
    for number, source in enumerate(folder.sources):
        own[source.id].append(number)
        grouped[source.cells.get("specimen") if specimens else source.patient].append(number)
    patients = Counter(rows["id"] if specimens else rows.get("patient", ()))
    return {name: (patients[name] == 1 and grouped[name]) or own[name] for name in rows["id"]}


def _left_out(folder: Folder, cases: list[Case]) -> list[Case]:
    shown = {number for case in cases for number in case.sources}
    others: dict[str, Case] = {}
    for number, source in enumerate(folder.sources):
        if number not in shown:
            case = others.setdefault(source.id, Case(source.id, source.patient, []))
            case.sources.append(number)
            case.flags["left out"] = "It has no result from this model."
    known = {case.id for case in cases} | {source.id for source in folder.sources}
    unread = (name for name in dict.fromkeys(folder.excluded["id"]) if name not in known)
    return [*others.values(), *(Case(name, name, []) for name in unread)]


def _add_what_inputs_say(folder: Folder, model: ShownModel, cases: list[Case]) -> None:
    reasons = {row["id"]: row.get("reason") for row in folder.excluded.to_dict("records")}
    features = read_rows(folder.file("tables", f"{model.name}-features.csv"))
    measured = {row["id"]: row for row in features.to_dict("records")}
    for case in cases:
        sources = [folder.sources[number] for number in case.sources]
        case.site = next((s.cells["site"] for s in sources if "site" in s.cells), None)
        for name in dict.fromkeys([case.id, *(source.id for source in sources)]):
            if reasons.get(name):
                case.flags["left out"] = f"{name}: {reasons[name]}"
        for source in sources:
            quality = measured.get(source.id)
            if quality is None and source.kind == "slide":
                at = source.id, "quality.json"
                quality = read_record(folder.file(*at) or folder.file(model.name, *at))
            case.flags |= _quality_flags(quality or {}, source.id)
            if lost := folder.moved.missing(source):
                case.flags["file missing"] = f"The {lost[0]} file of {source.id} has moved."


def _flags(cells: Mapping[str, str]) -> dict[str, str]:
    flags = {}
    if cells.get("horizontal_margin") == "involved":
        flags["margin involved"] = "Tumour reaches the edge of the specimen."
    flags |= {"check": cells.get("to_check", ""), "note": cells.get("note", "")}
    if cells.get("unusual", "").casefold() == "true":
        why = cells.get("why_unusual") or "It is unlike the training data."
        flags["unusual"] = f"{why} Do not rely on its result."
    return {flag: text for flag, text in flags.items() if text}


def _quality_flags(quality: Mapping[Any, Any], name: str) -> dict[str, str]:
    shares = {kind: float(quality.get(f"{kind}_share") or 0) for kind in _ARTEFACTS}
    flags = {
        kind.replace("_", " "): f"{share:.0%} of the tissue on {name} was left out."
        for kind, share in shares.items()
        if share >= _FLAGGED_SHARE
    }
    if corrupt := float(quality.get("corrupt_tiles") or 0):
        flags["corrupt tiles"] = f"{corrupt:,.0f} on {name} could not be read."
    return flags
