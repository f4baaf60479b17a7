"""A column as classes."""

import re
from collections.abc import Hashable, Mapping, Sequence
from itertools import permutations

import pandas as pd

from pylorus.cohort.columns import is_measurement, refuse_disagreement, try_numbers
from pylorus.cohort.roles import KINDS
from pylorus.cohort.spelling import tidy, value_key
from pylorus.cohort.synonyms import NO, YES, as_step, match_levels, meanings
from pylorus.cohort.table import as_column
from pylorus.core.errors import PylorusError, listing, unknown

MAX_CLASSES = 50
_YES = re.compile(
    r"1|1:.*|y|yes|true|present|high|altered|mut|mutant|mutated|amplified|malignant|tumou?r|"
    r"cancer|msi|msi-?h|dmmr|event|dead|deceased|(.*[ _-])?pos(itive)?|.*\+|.*\(\+\)|阳性|陽性|양성|是|有"
)
_NO = re.compile(
    r"0|-1|0:.*|n|no|false|absent|none|low|unaltered|wt|wild([ _-]?type)?|benign|normal|mss|pmmr|"
    r"alive|living|censored|(.*[ _-])?neg(ative)?|.*-|.*\(-\)|阴性|陰性|음성|否|无"
)
_NO_RESULT = re.compile(
    r"not[ _-]?(done|tested|performed|assessed|assessable|evaluated|evaluable|known|determined|"
    r"recorded|sequenced)|n[./]?d\.?|pending|tbd|untested|unk|unavailable|no (data|result|tissue)|"
    r"insufficient.*|test failed|未做|未检测|未查|不详|未知|미시행"
)
_REST = "not "
# Numbers are classes under a heading that says so, or where they are a few small codes.
_CLASS_HEADING = re.compile(
    r"class|label|type|cluster|group|categor|code|histolog|annot|truth|类|型"
)
_MOST_CODES, _HIGHEST_CODE = 6, 10
_LESION_HEADING = re.compile(r"(lesion|nodule|roi|tumou?r|sample)[ _.]?(id|no|number)?", re.I)


def read_labels(column: pd.Series, positive: str | None = None) -> tuple[pd.Series, list[str]]:
    """Each row's class (None without one), and the classes. Of two, the positive one is last.

    Naming a `positive` class among more than two sets it against all the rest.
    """
    labels = one_spelling(column)
    counts = labels.value_counts()
    classes = sorted(counts.index, key=_natural_order)
    if positive is None:
        _refuse_measurement(pd.Series(classes, name=column.name, dtype=object))
    _refuse_unusable(counts, str(column.name))
    _refuse_two_codings(classes, str(column.name))
    if positive is not None:
        if (named := match_levels([positive], classes, column.name)[positive]) is None:
            raise unknown(f"class in '{column.name}' named", str(positive), classes)
        rest = [name for name in classes if name != named]
        classes = [rest[0] if len(rest) == 1 else _REST + named, named]
        return labels_as(labels, classes, others=classes[0]), classes
    if len(classes) == 2:
        if (pair := _negative_and_positive(*classes)) is None:
            raise PylorusError(
                f"Which class of '{column.name}' is the positive one? "
                f'Pass --positive "{classes[0]}" or --positive "{classes[1]}".'
            )
        classes = list(pair)
    return labels, classes


def labels_as(column: pd.Series, classes: Sequence[str], others: str | None = None) -> pd.Series:
    """Another table's labels in the spelling of `classes`. A label outside them is refused."""
    refuse_disagreement(column)
    if len(classes) == 2 and classes[0] == _REST + classes[1]:
        others = classes[0]
    known = [name for name in classes if name != others or not name.startswith(_REST)]
    spelling = match_levels(column.dropna().unique(), known, column.name)
    rest = [cell for cell, name in spelling.items() if name is None]
    for cell in rest:
        if others is None or is_no_result(cell):
            raise PylorusError(
                f"Column '{column.name}' has '{cell}', which is not one of {listing(classes)}. "
                f'Correct it, or pass --missing "{cell}".'
            )
    if rest:
        _refuse_hidden_positives(spelling, classes, str(column.name))
        spelling |= dict.fromkeys(rest, others)
    return as_column(map(spelling.get, column.tolist()), column).rename(column.name)


def one_spelling(column: pd.Series) -> pd.Series:
    """Values that mean the same, such as `Pos`, `positive` and `+`, take the commonest spelling."""
    refuse_disagreement(column)
    commonest: dict[str, str] = {}
    keys = meanings(column.value_counts().index, column.name)
    spelling = {cell: commonest.setdefault(key, tidy(cell)) or None for cell, key in keys.items()}
    return as_column(map(spelling.get, column.tolist()), column).rename(column.name)


def per_patient(column: pd.Series, patients: pd.Series) -> pd.Series:
    """One value for each patient, in order of appearance. Two different values are refused."""
    pairs = pd.DataFrame({"patient": patients, "value": column}).dropna().drop_duplicates()
    torn = pairs[pairs["patient"].duplicated(keep=False)]
    if len(torn):
        cases = (
            f"{patient} has " + " and ".join(f"'{value}'" for value in values)
            for patient, values in torn.groupby("patient", sort=False)["value"]
        )
        raise PylorusError(
            f"Column '{column.name}' has two values for one patient: {listing(cases, 3)}. "
            "Each patient gets one prediction, so correct or remove one of the rows."
        )
    values = pairs.set_index("patient")["value"].reindex(patients.unique()).rename(column.name)
    return values.where(values.notna(), None) if values.dtype == object else values


def refuse_torn_patients(rows: pd.DataFrame, labels: pd.Series) -> None:
    """In a table with no files, only rows that name their lesion may differ in their label."""
    if any(name in KINDS or _LESION_HEADING.fullmatch(name) for name in rows.columns):
        return
    unnamed = rows["id"].str.replace(r" \(\d+\)$", "", regex=True) == rows["patient"]
    try:
        per_patient(labels[unnamed], rows["patient"][unnamed])
    except PylorusError as error:
        raise PylorusError(
            f"{error} If the rows are different lesions, name each in an 'id' column."
        ) from None


def is_no_result(cell: object) -> bool:
    return bool(_NO_RESULT.fullmatch(value_key(cell)))


def _refuse_measurement(classes: pd.Series) -> None:
    values = try_numbers(classes)
    if values.count() <= 2 and not is_measurement(classes):
        return
    codes = values.dropna()
    few = len(codes) <= _MOST_CODES and codes.abs().max() <= _HIGHEST_CODE
    headed = _CLASS_HEADING.search(str(classes.name).casefold())
    coded = len(codes) > 2 and (codes % 1 == 0).all() and (few or headed)
    # A third number in a column of zeros and ones, such as 99, is a stray and named as one.
    stray = len(codes) == 3 and {0, 1} <= set(codes) and codes.max() > _HIGHEST_CODE
    if not coded and not stray and (values.notna().all() or is_measurement(classes)):
        raise PylorusError(
            f"Column '{classes.name}' looks like a measurement, with {len(classes)} different "
            f"values such as {listing(classes[:3])}, and a target must be classes. To predict it, "
            "cut it into groups first. If the numbers are codes of classes, write them as words."
        )


def _refuse_two_codings(classes: Sequence[str], name: str) -> None:
    keys = meanings(classes, name)
    scores = [label for label, key in keys.items() if as_step(key) is not None]
    if scores and {YES, NO} <= set(keys.values()):
        raise PylorusError(
            f"Column '{name}' has both yes-or-no results and the scores {listing(scores)}. "
            "Write each score as the result that it stands for."
        )
    for label, other in permutations(classes, 2):
        if _is_slip(value_key(label), value_key(other)):
            raise PylorusError(
                f"Column '{name}' has both '{label}' and '{other}', which look like one class "
                "typed in two ways. Correct one."
            )


def _refuse_hidden_positives(
    spelling: Mapping[Hashable, str | None], classes: Sequence[str], name: str
) -> None:
    """One class against the rest makes a negative of every label that is not understood."""
    rest, positive = classes
    if rest in (cells := [str(cell) for cell in spelling]):
        cells.remove(rest)
    keys = meanings([positive, *cells], name)
    for cell in (cell for cell in cells if spelling[cell] is None):
        key, text = keys[cell], value_key(cell)
        says_yes = key == YES and not positive.isdecimal()
        affirms = says_yes or (keys[positive] == YES and key.endswith(f" {YES}"))
        unmatched = positive not in spelling.values() and rest not in spelling and key != NO
        if affirms or unmatched or _is_slip(text, value_key(positive)):
            raise PylorusError(
                f"Column '{name}' has '{cell}', and it is not clear whether that counts as "
                f"'{positive}'. Write it as '{positive}' or as '{rest}', or pass "
                f'--missing "{cell}".'
            )


def _is_slip(typed: str, meant: str) -> bool:
    """A letter dropped or two swapped, within a long word: not `atypical`, nor `type II`."""
    inner = range(1, len(meant) - 2)
    slips = {meant[:at] + meant[at + 1 :] for at in inner}
    slips |= {meant[:at] + meant[at + 1] + meant[at] + meant[at + 2 :] for at in inner}
    return len(meant) > 6 and meant.isalpha() and typed != meant and typed in slips


def _refuse_unusable(counts: pd.Series, name: str) -> None:
    if len(counts) < 2:
        found = f"only one class, '{counts.index[0]}'" if len(counts) else "no labels"
        raise PylorusError(f"Column '{name}' has {found}. At least two classes are needed.")
    if len(counts) > MAX_CLASSES:
        raise PylorusError(
            f"Column '{name}' has {len(counts)} different values, and a target may have "
            f"{MAX_CLASSES} classes. If it is a measurement, cut it into groups first."
        )
    if strays := _strays(counts):
        found = listing(f"'{label}' ({counts[label]} of {counts.sum()} rows)" for label in strays)
        flags = " ".join(f'--missing "{label}"' for label in strays)
        raise PylorusError(
            f"Column '{name}' has {found}, which does not look like a class. "
            f"Correct it, or leave those rows out with {flags}."
        )


def _strays(counts: pd.Series) -> list[str]:
    """Words for 'no result', and rare extras in a column that is otherwise yes or no."""
    keys = {label: value_key(label) for label in counts.index}
    graded = {"0", "1", "2"} <= set(keys.values())
    yes_or_no = not graded and _negative_and_positive(*counts.index[:2]) is not None
    extras = counts.iloc[2:]
    rare = yes_or_no and extras.max() < 5 and extras.max() < 0.1 * counts.sum()
    return [
        label
        for label, key in keys.items()
        if _NO_RESULT.fullmatch(key) or (rare and label in extras)
    ]


def _negative_and_positive(first: str, second: str) -> tuple[str, str] | None:
    keys = meanings([first, second])
    for negative, positive in ((first, second), (second, first)):
        no, yes = keys[negative], keys[positive]
        negated = no.endswith(f" {NO}") and yes == no.removesuffix(NO) + YES
        # One side is enough where it is an outright denial, as in EBV against negative.
        denial = no == NO and not _NO.fullmatch(yes)
        if negated or denial or (_NO.fullmatch(no) and _YES.fullmatch(yes)):
            return negative, positive
    for negative, positive in ((first, second), (second, first)):
        if _NO.fullmatch(value_key(negative)) and _YES.fullmatch(value_key(positive)):
            return negative, positive
    return None


def _natural_order(label: str) -> list[str | int]:
    parts = re.split(r"(\d+)", label.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]
