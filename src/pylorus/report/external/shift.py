"""How far a new cohort's images and covariates lie from a model's training data."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass

import pandas as pd

from pylorus.core.errors import listing
from pylorus.report.page import Block, Findings, Section, Table, Text
from pylorus.report.wording import DASH, number, percent

# Cohen's medium effect, and far beyond what sampling would give.
_MARKED, _TIMES_CHANCE = 0.5, 3
_MOST_COVARIATES = 12


@dataclass(frozen=True)
class Shift:
    """Distances are between means, in standard deviations of the training patients."""

    patients: int
    unusual: int | None
    #: The root mean square over image features. None where the model keeps no record of them.
    images: float | None
    #: What two samples of one population would typically give.
    by_chance: float
    covariates: Mapping[str, float]

    def is_marked(self, distance: float | None) -> bool:
        return abs(distance or 0) > max(_MARKED, _TIMES_CHANCE * self.by_chance)


def shift_findings(target: str, shifts: Mapping[str, Mapping[str, Shift]]) -> Findings:
    """`shifts` are by model, then by cohort. The first model leads."""
    rows = [
        {
            "Model": model,
            "Cohort": cohort,
            "Unusual patients": _unusual(shift),
            "Image shift": DASH if shift.images is None else number(shift.images),
            "Expected by chance": number(shift.by_chance),
        }
        for model, own in shifts.items()
        for cohort, shift in own.items()
    ]
    caption = (
        "A patient is unusual if an image or a covariate is unlike those of every training patient. "
        "The image shift is the typical distance between the two cohorts' mean image features, in "
        "standard deviations of the training patients. A different case mix moves them too."
    )
    blocks: list[Block] = [Table(pd.DataFrame(rows), caption)]
    lead = next(iter(shifts.values()))
    if all(shift.images is None for own in shifts.values() for shift in own.values()):
        blocks.append(
            Text("This model keeps no record of training images to compare with.", "note")
        )
    widest = max(shifts.values(), key=lambda own: sum(len(s.covariates) for s in own.values()))
    moved = pd.DataFrame({cohort: dict(shift.covariates) for cohort, shift in widest.items()})
    if len(moved):
        moved = moved.loc[moved.abs().max(axis=1).sort_values(ascending=False).index]
        caption = (
            "Each numeric covariate's mean, less that of the training patients, in their standard "
            f"deviations. Beyond {_MARKED:g} either way is a marked difference."
        )
        table = moved.map(number).rename_axis("Covariate").reset_index()
        blocks.append(Table(table, caption, most=_MOST_COVARIATES))
    metrics = {k: {name: asdict(s) for name, s in own.items()} for k, own in shifts.items()}
    return Findings(
        [Section(f"{target}: how far the inputs have moved", blocks)],
        {"targets": {target: {"shift": metrics}}},
        " ".join(filter(None, (_sentence(k, lead[k], widest[k]) for k in lead if k in widest))),
    )


def _unusual(shift: Shift) -> str:
    if shift.unusual is None:
        return DASH
    return f"{shift.unusual:,} of {shift.patients:,} ({percent(shift.unusual / shift.patients)})"


def _sentence(cohort: str, lead: Shift, widest: Shift) -> str:
    moved = ["the images"] if lead.is_marked(lead.images) else []
    moved += [name for name, distance in widest.covariates.items() if widest.is_marked(distance)]
    if not moved:
        return ""
    return f"The cohort '{cohort}' differs markedly from the training data in {listing(moved, 5)}."
