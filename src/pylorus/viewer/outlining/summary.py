"""What `radiomics` and `train` will make of a mask, by their own rules."""

from dataclasses import dataclass
from enum import StrEnum

from pylorus.core.errors import InputError
from pylorus.ct.lesion import Lesion, refuse_unmeasurable
from pylorus.ct.plausibility import require_lesion_on_ct


class Kind(StrEnum):
    """As cohort.csv says it."""

    EMPTY = ""
    WHOLE = "every slice drawn"
    FILLED = "filled between slices"
    KEY_SLICES = "key slices only"
    GAPS = "with empty slices"
    UNKNOWN = "changed in another program"


@dataclass(frozen=True)
class Summary:
    kind: Kind = Kind.EMPTY
    volume_ml: float | None = None
    mean_hu: float | None = None
    refusal: str = ""


def summarise(lesion: Lesion, is_filled: bool) -> Summary:
    """`lesion` is not empty."""
    if lesion.is_partial:
        kind = Kind.KEY_SLICES
    elif not lesion.areas.all():
        kind = Kind.GAPS
    else:
        kind = Kind.FILLED if is_filled else Kind.WHOLE
    mean = float(lesion.ct.voxels[lesion.box][lesion.mask[lesion.box]].mean())
    return Summary(kind, lesion.volume_ml, mean, _refusal(lesion))


def _refusal(lesion: Lesion) -> str:
    try:
        refuse_unmeasurable(lesion, "this mask")
    except InputError as error:
        return f"This mask cannot be measured. {error}"
    try:
        require_lesion_on_ct(lesion, "The scan", "this mask")
    except InputError as error:
        return f"A model cannot be trained on this. {error}"
    return ""
