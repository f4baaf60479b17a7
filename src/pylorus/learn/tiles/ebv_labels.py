"""EBV-TRACER's three classes, from the annotations and from each patient's status."""

from dataclasses import dataclass, replace
from typing import Self

import pandas as pd

from pylorus.core.errors import PylorusError, listing
from pylorus.learn.cases import Cases
from pylorus.learn.tiles.choosing import AnnotatedTiles
from pylorus.learn.tiles.settings import TileSettings
from pylorus.slides.annotations import Region
from pylorus.slides.annotations.regions import IGNORE, UNCLASSIFIED
from pylorus.slides.opened import OpenInput

CLASSES = BENIGN, NEGATIVE, POSITIVE = "benign", "EBV-negative tumour", "EBV-positive tumour"
TUMOUR = "tumour"  # of the patient's status

_TUMOUR_WORDS = ("tumour", "tumor", "cancer", "carcinoma", "adenocarcinoma", "malignant")
_BENIGN_WORDS = ("benign", "normal", "stroma", "non-tumour", "non-tumor", "non-neoplastic")
_NAMES = (
    dict.fromkeys(_TUMOUR_WORDS, TUMOUR)
    | dict.fromkeys(_BENIGN_WORDS, BENIGN)
    | {
        f"ebv{sign}{noun}": kind
        for kind, word, mark in ((NEGATIVE, "negative", "-"), (POSITIVE, "positive", "+"))
        for sign in (mark, *(gap + text for gap in " -_" for text in (word, word[:3])))
        for noun in ("", " tumour", " tumor")
    }
)


@dataclass(frozen=True)
class EbvTiles(AnnotatedTiles):
    @classmethod
    def of(cls, settings: TileSettings, seed: int) -> Self:
        """The usual names of the classes are known; the user's mapping adds to them."""
        own = {name: _standard(kind) for name, kind in settings.annotations.classes.items()}
        rules = settings.annotations.model_copy(update={"classes": _NAMES | own})
        unannotated = settings.unannotated and _standard(settings.unannotated)
        return cls(
            settings.model_copy(update={"annotations": rules, "unannotated": unannotated}), seed
        )

    def regions(self, opened: OpenInput) -> list[Region]:
        """Outlines with no class are tumour, unless others in the file have one."""
        regions = super().regions(opened)
        classed = any(region.label in (*CLASSES, TUMOUR) for region in regions)
        plain = IGNORE if classed else TUMOUR
        return [replace(r, label=plain) if r.label == UNCLASSIFIED else r for r in regions]


def annotated_status(tiles: pd.DataFrame) -> dict[str, str]:
    """A patient with any EBV-positive region is positive."""
    status = dict.fromkeys(tiles["patient"][tiles["truth"] == NEGATIVE], "negative")
    status |= dict.fromkeys(tiles["patient"][tiles["truth"] == POSITIVE], "positive")
    if not status:
        raise PylorusError(
            "No annotation says whether its tumour is EBV-positive. Name the column of each "
            "patient's EBV status with --target."
        )
    return status


def with_status(tiles: pd.DataFrame, cases: Cases) -> pd.DataFrame:
    """The labelled patients' tiles, with plain tumour given its patient's class."""
    kinds = dict(zip(cases.target.classes, (NEGATIVE, POSITIVE), strict=True))
    status = tiles["patient"].map(cases.table.set_index("patient")["truth"].map(kinds))
    if len(wrong := tiles["patient"][(tiles["truth"] == POSITIVE) & (status == NEGATIVE)]):
        raise PylorusError(
            f"These patients are negative in '{cases.target.name}' but have EBV-positive tumour "
            f"annotated: {listing(wrong.unique())}. Correct one or the other, or check --positive."
        )
    truth = tiles["truth"].where(tiles["truth"] != TUMOUR, status)
    return tiles.assign(truth=truth)[status.notna()]


def require_benign(tiles: pd.DataFrame) -> None:
    if BENIGN not in set(tiles["truth"]):
        raise PylorusError(
            "No benign tissue is annotated. Draw some; or, if all tumour is outlined, set "
            'unannotated = "benign" under [ebv-tracer] in --config.'
        )


def _standard(name: str) -> str:
    if (kind := (_NAMES | {IGNORE: IGNORE}).get(name.strip().casefold())) is None:
        raise PylorusError(
            f"In [ebv-tracer]: '{name}' is not one of benign, tumour, EBV+, EBV- and ignore."
        )
    return kind
