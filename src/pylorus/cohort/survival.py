"""Follow-up times, events and tumour stages, as people write them."""

import re

import pandas as pd

from pylorus.cohort.columns import find_column, numbers, refuse_disagreement, try_numbers
from pylorus.cohort.labels import is_no_result
from pylorus.cohort.spelling import value_key
from pylorus.cohort.synonyms import NO, YES, match_levels, meanings
from pylorus.cohort.table import as_column
from pylorus.core.errors import PylorusError, listing, unknown
from pylorus.core.options import split_names
from pylorus.core.progress import note
from pylorus.core.result import Exclusion

_EVENT = re.compile(
    r"dead|deceased|death|died|expired|event|progress(ed|ion)|recur(red|rence)|relapsed?|"
    r"recurred/progressed|(dead|died) (of|with) (disease|tumou?r)|dod|死亡|复发|进展|사망|재발"
)
_CENSORED = re.compile(
    r"alive|living|survived|survivor|censored|lost( to follow[ -]?up)?|ned|"
    r"(disease|progression|event)[ -]?free|"
    r"no (event|progression|recurrence|relapse)|存活|生存|删失|失访|생존"
)
# Under these headings 1 means the event in some tables and its absence in others.
_EITHER_WAY = re.compile(
    r"cens|cnsr|alive|living|lived|surviv|vital|free|remission|cured|control|without|"
    r"(?<![a-z])(non?|not|ned|live|life|surv)(?![a-z])|^non|viv[aoe]|leb[et]|"
    r"[活生无無未]|删失|截尾|缓解|생존|무병|무재발|무진행|절단"
)
_NAMES_EVENT = re.compile(
    r"event|dea(d|th)|died|deceased|mortal|recur|relaps|progress|metasta|fail|"
    r"死亡|复发|进展|转移|事件|再発|사망|재발"
)
# As in `disease_free_survival_event`, the last word says what is counted.
_ENDS_IN_EVENT = re.compile(
    r"(surviv[a-z]*|free|生存期?)[ _.(-]*(event|death|事件)\W*$|^(是否)?发生"
)
_UNKNOWN_CODE = re.compile(r"-\d+|9+|88+")
_UNIT = re.compile(
    r"(?<=\d)\s*(days?(,? 0?0:00:00)?|d|weeks?|months?|mo?|years?|y|个?月|[天日年])$"
)
_SHORT_UNITS = re.compile(r"hour|minute|second|(?<![a-z])(hr?s?|mins?|secs?)(?![a-z])|小时")
# Days since 1900, 1960 or 1970 are how spreadsheets and statistics programs hold a date.
_LONGEST_DAYS, _LONGEST_SHORTEST_DAYS = 25_000, 10_000
_STAGE = re.compile(
    r"(?:y?[pc]? ?stage[ _:-]*|y?[pc])?(0|iv|i{1,3}|[1-4]) ?(?:[abc][12]?)? ?[期기]?"
)
_UNSTAGED = re.compile(r"(stage )?x")
_STAGE_HEADING = re.compile(r"stage|分期|병기")
_TNM_HEADING = re.compile(r"(?<![a-z])y?[pc]?[tnm](?![a-z])|^[pc]?[tnm]stage")
_ROMAN = {"i": "1", "ii": "2", "iii": "3", "iv": "4"}


def read_survival(
    rows: pd.DataFrame, time: str, event: str
) -> tuple[pd.DataFrame, list[Exclusion]]:
    """`time` and `event` (bool) for each row that has both; the others, by `id`, with the reason."""
    time, event = find_column(rows, time), find_column(rows, event)
    times, events = read_times(rows[time]), read_events(rows[event])
    usable = (times >= 0) & events.notna()
    excluded = [
        Exclusion(name, f"'{time}' is negative ({length:g}). Check the dates behind it.")
        if length < 0
        else Exclusion(name, f"No value in '{time if pd.isna(length) else event}'.", failed=False)
        for name, length in zip(rows["id"][~usable], times[~usable], strict=True)
    ]
    if not events[usable].any():
        raise PylorusError(
            f"No row has both a time in '{time}' and an event in '{event}', "
            "so there is no survival to analyse."
        )
    return pd.DataFrame({"time": times[usable], "event": events[usable] == 1}), excluded


def read_times(column: pd.Series) -> pd.Series:
    """Lengths of follow-up in any one unit. Dates are refused, even where they are numbers."""
    cells = [value_key(cell) for cell in column.dropna().unique()]
    units = {found[1][0] if (found := _UNIT.search(cell)) else "" for cell in cells}
    if len(units) == 1 and units != {""}:
        column = column.map(lambda cell: _UNIT.sub("", value_key(cell)), na_action="ignore")
    times = numbers(column)
    known = times.dropna()
    years = known.nunique() > 4 and known.between(1950, 2100).all()
    too_long = known.max() > _LONGEST_DAYS or known.min() > _LONGEST_SHORTEST_DAYS
    if years or (too_long and not _SHORT_UNITS.search(str(column.name).casefold())):
        raise PylorusError(
            f"Column '{column.name}' has {known.max():.0f}, which looks like a date and not a "
            "length of follow-up. Give the time from the start of follow-up to the event or the "
            "last contact, in days, months or years."
        )
    return times


def with_named_event(rows: pd.DataFrame, event: str) -> tuple[pd.DataFrame, str]:
    """Resolve `--event COLUMN` or `COLUMN=VALUE`: the rows, and the name of their event column.

    With a value, or several between commas, that column is rewritten as `event` and `censored`.
    """
    name, equals, value = event.partition("=")
    if not equals or event in rows.columns:
        return rows, find_column(rows, event)
    column = rows[find_column(rows, name.strip())]
    refuse_disagreement(column)
    cells = list(column.dropna().unique())
    keys = meanings(cells, column.name)
    wanted = [value] if match_levels([value], cells)[value] else split_names(value) or [value]
    events = set()
    for each in wanted:
        coded = [cell for cell in cells if value_key(cell).partition(":")[0] == value_key(each)]
        if not (found := coded or list(filter(None, match_levels([each], cells).values()))):
            raise unknown(f"value in '{column.name}' of", each, cells)
        events |= {keys[cell] for cell in found}
    censored = [cell for cell in cells if keys[cell] not in events]
    for cell in censored:
        if is_no_result(cell) or (len(censored) > 1 and _UNKNOWN_CODE.fullmatch(value_key(cell))):
            raise PylorusError(
                f"Column '{column.name}' has '{cell}', which would count as censored. "
                f'Correct it, or pass --missing "{cell}".'
            )
    if len(censored) > 1:
        note(f"In '{column.name}', these all count as censored: {listing(censored)}.")
    words = {cell: "event" if keys[cell] in events else "censored" for cell in cells}
    recoded = as_column(map(words.get, column.tolist()), column)
    return rows.assign(**{str(column.name): recoded}), str(column.name)


def refuse_other_event_codes(rows: pd.DataFrame, test_rows: pd.DataFrame, event: str) -> None:
    """A code that is named as the event may mean the opposite in a cohort with other codes."""
    name, equals, _ = event.partition("=")
    if not equals or event in rows.columns:
        return
    ours, theirs = (
        set(try_numbers(each[find_column(each, name.strip())]).dropna())
        for each in (rows, test_rows)
    )
    if new := sorted(theirs - ours):
        raise PylorusError(
            f"In the test cohort, '{name}' has the code {new[0]:g}, which the training cohort lacks, "
            "so its codes may mean something else. Code the events of both in one way."
        )


def read_events(column: pd.Series) -> pd.Series:
    """1 for an event, 0 for censored, NaN where missing. Words win over the codes beside them."""
    refuse_disagreement(column)
    name = str(column.name)
    parts = {
        cell: re.split(" ?[:=] ?", value_key(cell), maxsplit=1) for cell in column.dropna().unique()
    }
    # A bare 1 means what the 1 in `1:Alive` does.
    spelt = {part[0]: part[1] for part in parts.values() if len(part) == 2}
    meaning: dict[object, float] = {}
    codes: dict[object, str] = {}
    for cell, part in parts.items():
        word = part[1] if len(part) == 2 else spelt.get(part[0], part[0])
        if _EVENT.fullmatch(word) or _CENSORED.fullmatch(word):
            meaning[cell] = float(bool(_EVENT.fullmatch(word)))
        elif (answer := meanings([word, "2"])[word]) in (YES, NO):
            codes[cell] = {"true": "1", "false": "0"}.get(word, answer)
        elif (code := {"t": "1", "f": "0"}.get(part[0], part[0])) in ("0", "1", "2"):
            codes[cell] = code
        else:
            raise PylorusError(
                f"Column '{name}' has '{cell}', which is not known as an event or as censored. "
                f'Name the value that means the event with --event "{name}=VALUE", '
                f'or pass --missing "{cell}".'
            )
    if codes:
        _refuse_ambiguous(codes, name, spelt.get("1", ""))
    meaning |= {cell: float(code in ("1", YES)) for cell, code in codes.items()}
    return column.map(meaning).astype(float)


def is_stage(column: pd.Series) -> bool:
    """Whether a column holds overall stages, rather than grades or T, N or M categories."""
    heading = str(column.name).casefold()
    keys = column.dropna().map(value_key)
    named = _STAGE_HEADING.search(heading) and not _TNM_HEADING.search(heading)
    return bool(
        (named or keys.str.contains("stage").any()) and keys.str.fullmatch(_STAGE).mean() > 0.5
    )


def read_stages(column: pd.Series) -> pd.Series:
    """0 to 4, from `stage iiib`, `IIIB` or `3b`. Stage X is missing."""
    stages = {}
    for cell in column.dropna().unique():
        if found := _STAGE.fullmatch(value_key(cell)):
            stages[cell] = float(_ROMAN.get(found[1], found[1]))
        elif not _UNSTAGED.fullmatch(value_key(cell)):
            raise PylorusError(
                f"Column '{column.name}' has '{cell}', which is not a stage from 0 to IV. "
                f'Correct it, or pass --missing "{cell}".'
            )
    return column.map(stages).astype(float)


def _refuse_ambiguous(codes: dict[object, str], name: str, word_for_one: str) -> None:
    """Only 0 and 1 have a convention, and `yes` needs a heading that says what happened."""
    heading, found = name.casefold(), set(codes.values())
    either_way = _EITHER_WAY.search(heading) and not _ENDS_IN_EVENT.search(heading)
    unnamed = found & {YES, NO} and not _NAMES_EVENT.search(heading)
    choices = " or ".join(f'--event "{name}={cell}"' for cell in sorted(map(str, codes))[:3])
    if {"0", "2"} <= found:
        raise PylorusError(
            f"Column '{name}' has the codes {listing(sorted(found))}. Competing risks are not "
            f"modelled: name the event with {choices}, and all else counts as censored."
        )
    if either_way or unnamed or "2" in found or _EITHER_WAY.search(word_for_one):
        raise PylorusError(
            f"In column '{name}', '{next(iter(codes))}' may mean either the event or its absence. "
            f"Name the value that means the event, such as death or recurrence: {choices}."
        )
