"""The one vocabulary of spellings that mean the same level, for labels and covariates."""

import re
from collections.abc import Hashable, Iterable
from functools import lru_cache
from typing import NamedTuple

from pylorus.cohort.spelling import value_key

YES, NO = "yes", "no"
# These columns hold names, which have no synonyms: site 1 is not site I.
_NAMES = ("site", "scanner", "fold")
# Written as `_squeezed` leaves them: in lower case, with nothing between words.
_SPELLINGS = {
    YES: "y true present pos positive + +ve detected 阳性 陽性 阳 양성 是 有 예 있음",
    NO: "n false absent none neg negative - -ve notdetected 阴性 陰性 阴 음성 否 无 無 아니오 없음",
    "male": "m man men 男 男性 남 남자 남성",
    "female": "f woman women 女 女性 여 여자 여성",
    "dead": "deceased died death expired 死亡 사망",
    "alive": "living 存活 生存 생존",
    "high": "h hi 高",
    "low": "l lo 低",
    "mutant": "mut mutated mutation mt 突变 突变型",
    "wild": "wt 野生 野生型",
    "msih": "msihigh highmsi microsatelliteinstabilityhigh dmmr mmrd mmrdeficient msih/dmmr "
    "dmmr/msih",
    "msil": "msilow lowmsi microsatelliteinstabilitylow",
    "mss": "microsatellitestable msistable pmmr mmrp mmrproficient mss/pmmr pmmr/mss",
    "tumour": "tumor 肿瘤",
    "benign": "良性",
    "malignant": "恶性 悪性 악성",
    "intestinal": "肠型 장형",
    "diffuse": "弥漫型 미만형",
    "mixed": "混合型 혼합형",
    "well": "welldifferentiated 高分化",
    "moderate": "moderately moderatelydifferentiated 中分化",
    "poor": "poorly poorlydifferentiated 低分化",
    "adenocarcinoma": "adc adeno 腺癌",
    "squamous": "scc squamouscellcarcinoma 鳞癌 鳞状细胞癌",
}
_WORDS = {word: key for key, words in _SPELLINGS.items() for word in (key, *words.split())}
_ROMAN = {"i": "1", "ii": "2", "iii": "3", "iv": "4"}
_STEP = r"(?P<step>iv|i{1,3}|[0-4x])(?P<part>[a-d][12]?)?"
_SCALES = {
    "": re.compile(_STEP),
    "stage": re.compile(rf"(?:y?[pc]?stage:?|y?[pc](?=i))?{_STEP}[期기]?"),
    "grade": re.compile(rf"(?:grade:?|g)?{_STEP}级?"),
    **{scale: re.compile(rf"[yr]?[pcu]?{scale}{_STEP}期?") for scale in "tnm"},
}
_RESULT = re.compile(
    r"(?P<of>.+?)(?P<sign>pos(itive)?|neg(ative)?|[+-](ve)?|[阳陽阴陰]性|[양음]성)"
)
_DENIAL = re.compile(r"(?:non[ _-]?|not?[ _-]|非)(?P<of>.+)")
_MARKER = re.compile(r"(ebv|eber|her2|hp|hpylori|hpv|er|pr|pdl1|p53|cldn18(\.2)?|node|ln)(ish)?")
_NUMBER = re.compile(r"[+-]?[\d.,]+(e[+-]?\d+)?")
_CODED = re.compile(r"\d+ ?[:=] ?(?=[^\W\d])")


class _Reading(NamedTuple):
    """`pT3a` is `3a` on the scale `t`, and `EBV+` is `yes` on the scale `ebv`."""

    scale: str
    level: str


def meanings(cells: Iterable[Hashable], heading: object = "") -> dict[Hashable, str]:
    """A key for each of a column's cells, equal for those that mean the same.

    The column settles what one cell cannot: `1` is `yes` unless there is a `2`, `+` is `1+` beside
    `3+`, and `3` is `T3` among T stages.
    """
    if heading in _NAMES:
        return {cell: value_key(cell) for cell in cells}
    readings = {cell: _reading(value_key(cell)) for cell in cells}
    scales = {reading.scale for reading in readings.values()} - {""}
    levels = {reading.level for reading in readings.values()}
    same = {}
    if levels & {"2+", "3+"}:
        same = {YES: "1+", NO: "0", "1": "1+", "2": "2+", "3": "3+"}
        same = same if _signs_only(readings) else {}
    elif not any(level[:1] in "234" for level in levels):
        same = {"1": YES, "0": NO}
    if "t" in levels and levels <= {"t", "female", YES, NO, "0", "1"}:
        same |= {"t": YES, "female": NO}
    if levels <= {"p", YES, NO}:
        same["p"] = YES
    if "msil" not in levels:
        same["msi"] = "msih"
    # Among stages, 0 and 1 are steps, and "T1" is not "yes".
    if scales & _SCALES.keys():
        same = {}
    implied = _implied_scale(scales, _squeezed(value_key(heading)))
    keys = {}
    for cell, (scale, level) in readings.items():
        if not scale and level in scales - _SCALES.keys():
            scale, level = level, YES
        level = same.get(level, level)
        keys[cell] = level if scale in ("", implied) else f"{scale} {level}"
    return keys


def match_levels(
    cells: Iterable[Hashable], levels: Iterable[str], heading: object = ""
) -> dict[Hashable, str | None]:
    """The known level that each cell means, or None. `IIIA` is `III` where only that is known."""
    cells, levels = list(cells), list(levels)
    as_written = {value_key(level): level for level in levels}
    keys = meanings([*levels, *cells], heading)
    by_meaning = {keys[level]: level for level in reversed(levels)}
    return {
        cell: as_written.get(value_key(cell))
        or next((by_meaning[key] for key in _ever_broader(keys[cell]) if key in by_meaning), None)
        for cell in cells
    }


def as_step(key: str) -> float | None:
    """The number in a key of `meanings` that is a stage or grade: 3 for `IIIA` or `pT3`."""
    return float(key[0]) if re.fullmatch(r"[0-4]([a-d][12]?|\+)?", key) else None


def _ever_broader(key: str) -> list[str]:
    return [key, key[:2], key[:1]] if re.fullmatch(r"[0-4][a-d][12]?", key) else [key]


def _signs_only(readings: dict[Hashable, _Reading]) -> bool:
    """Beside `3+`, a `+` is a score of one, but the word `positive` is no score at all."""
    return all("+" in value_key(cell) for cell, (_, level) in readings.items() if level == YES)


def _implied_scale(scales: set[str], heading: str) -> str | None:
    """The scale that goes without saying. `Weakly positive` is not the same as `positive`."""
    if len(scales) != 1:
        return None
    (scale,) = scales
    return scale if scale in _SCALES or scale in heading or _MARKER.fullmatch(scale) else None


@lru_cache(maxsize=4096)
def _reading(key: str) -> _Reading:
    if _NUMBER.fullmatch(key):
        return _Reading("", key)
    key = _CODED.sub("", key, count=1) if _CODED.match(key) else key
    text = _squeezed(key)
    if word := _WORDS.get(text) or _WORDS.get(text.removesuffix("type")):
        return _Reading("", word)
    if found := re.fullmatch(r"(?:ihc)?(?:([1-3])\+|(\+{2,3}))", text):
        return _Reading("", f"{found[1] or len(found[2])}+")
    for scale, pattern in _SCALES.items():
        if found := pattern.fullmatch(text):
            return _Reading(scale, _ROMAN.get(found["step"], found["step"]) + (found["part"] or ""))
    if found := _RESULT.fullmatch(text):
        return _Reading(_marker(found["of"]), _WORDS[found["sign"]])
    if found := _DENIAL.fullmatch(key):
        return _Reading(_marker(_squeezed(found["of"])), NO)
    return _Reading("", text)


def _marker(name: str) -> str:
    return "ebv" if re.fullmatch(r"(ebv|eber)(ish)?", name) else name


def _squeezed(key: str) -> str:
    """Without brackets and the gaps between words. Those between digits stay: 1-2 is not 12."""
    key = re.sub(r"[‐-―]", "-", re.sub(r"\(([^()]*)\)$", r" \1", key))
    key = re.sub(r"(?<=[^\W\d])[_.-]+(?=[^\W_])(?!ve$)|(?<=\d)[_-]+(?=[^\W\d_])(?!ve$)", "", key)
    return re.sub(r"(?<!\d) | (?!\d)", "", key) or key
