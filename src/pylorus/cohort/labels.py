"""A column as classes."""

import re
from collections.abc import Sequence

import pandas as pd

from pylorus.cohort.columns import refuse_disagreement, tidy, value_key
from pylorus.cohort.synonyms import meanings
from pylorus.cohort.table import as_column
from pylorus.core.errors import PylorusError, listing, unknown

MAX_CLASSES = 50
_YES = re.compile(
    r"1|1:.*|y|yes|true|present|high|altered|mut|mutant|mutated|amplified|malignant|tumou?r|"
    r"cancer|msi|msi-?h|dmmr|dead|deceased|(.*[ _-])?pos(itive)?|.*\+|.*\(\+\)|阳性|陽性|양성|是|有"
)
_NO = re.compile(
    r"0|-1|0:.*|n|no|false|absent|none|low|unaltered|wt|wild[ _-]?type|benign|normal|mss|pmmr|"
    r"alive|living|(.*[ _-])?neg(ative)?|.*-|.*\(-\)|阴性|陰性|음성|否|无"
)
_NO_RESULT = re.compile(
    r"not[ _-]?(done|tested|performed|assessed|assessable|evaluated|evaluable|known|determined|"
    r"recorded|sequenced)|n[./]?d\.?|pending|tbd|untested|unk|unavailable|no (data|result|tissue)|"
    r"insufficient.*|test failed|未做|未检测|未查|不详|未知|미시행"
)
_REST = "not "


def read_labels(column: pd.Series, positive: str | None = None) -> tuple[pd.Series, list[str]]:
    """Each row's class (None without one), and the classes. Of two, the positive one is last.

    Naming a `positive` class among more than two sets it against all the rest.
    """
    labels = one_spelling(column)
    counts = labels.value_counts()
    classes = sorted(counts.index, key=_natural_order)
    _refuse_unusable(counts, str(column.name))
    if positive is not None:
        named = [name for name in classes if value_key(name) == value_key(positive)]
        if not named:
            raise unknown(f"class in '{column.name}' named", str(positive), classes)
        rest = [name for name in classes if name != named[0]]
        classes = [rest[0] if len(rest) == 1 else _REST + named[0], named[0]]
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
    by_key = {value_key(name): name for name in classes}
    if len(classes) == 2 and classes[0] == _REST + classes[1]:
        others = classes[0]
    spelling = {}
    for cell in column.dropna().unique():
        key = value_key(cell)
        spelling[cell] = by_key.get(key, None if _NO_RESULT.fullmatch(key) else others)
        if spelling[cell] is None:
            raise PylorusError(
                f"Column '{column.name}' has '{cell}', which is not one of {listing(classes)}. "
                f'Correct it, or pass --missing "{cell}".'
            )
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
    for negative, positive in ((first, second), (second, first)):
        no, yes = value_key(negative), value_key(positive)
        negated = re.fullmatch(rf"(non|not|no)[ _-]?{re.escape(yes)}", no)
        # One side is enough where it is an outright denial, as in EBV against negative.
        denial = no in ("negative", "neg", "no", "none", "absent") and not _NO.fullmatch(yes)
        if negated or denial or (_NO.fullmatch(no) and _YES.fullmatch(yes)):
            return negative, positive
    return None


def _natural_order(label: str) -> list[str | int]:
    parts = re.split(r"(\d+)", label.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]
