"""What a model card says of a model's making. It has counts and figures, and no text from a table."""

from collections.abc import Mapping
from typing import Literal, Self

from pydantic import Field

from pylorus.core.settings import Frozen
from pylorus.engine.encoders.registry import REGISTRY, short_name

#: An outcome or a scanner that fewer patients share could single one of them out.
FEWEST_SHOWN = 5


class IntendedInput(Frozen):
    #: The kinds of file that it reads, best first. Empty for a table of covariates.
    kinds: tuple[str, ...]
    #: What got one prediction when it was trained.
    unit: str


class EncoderFacts(Frozen):
    #: None for features whose files do not say.
    name: str | None
    terms: str | None = None
    #: As its makers report. None where that is not known.
    saw_tcga: bool | None = None

    @classmethod
    def of(cls, name: str | None) -> Self:
        if not (short := short_name(name or "")):
            return cls(name=name)
        entry = REGISTRY[short]
        return cls(name=short, terms=entry.licence, saw_tcga=entry.saw_tcga)


class CohortFacts(Frozen):
    patients: int
    #: Patients with each class, or with and without the event. None is a count that is withheld.
    outcomes: dict[str, int | None] = Field(default_factory=dict)
    #: How many, and never which. None where they were not recorded.
    sites: int | None = None
    scanners: int | None = None
    scanner_makers: tuple[str, ...] = ()
    #: Whether any input came from Pylorus's own generator.
    synthetic: bool = False


class Figure(Frozen):
    """With its 95% interval, where it has one."""

    value: float
    low: float | None = None
    high: float | None = None


class Performance(Frozen):
    design: Literal["cross_validation", "test"]
    #: In cross-validation, what the folds held out: "patient", "site" or "given".
    split: str | None = None
    #: None where these were the training patients.
    cohort: CohortFacts | None = None
    figures: dict[str, Figure] = Field(default_factory=dict)
    #: The report's verdict, which is False too where the site could explain the result.
    better_than_chance: bool | None = None
    #: For a model that maps tissue: a measure, such as "dice", and its figure in each class.
    by_class: dict[str, dict[str, Figure]] = Field(default_factory=dict)


class Recalibration(Frozen):
    #: As 2027-01-31.
    date: str = Field(pattern=r"^\d{4}-\d\d-\d\d$")
    patients: int
    #: Pass it through `shown`. None is a count that is withheld.
    events: int | None
    #: Such as "intercept", "slope" and "thresholds".
    updated: tuple[str, ...]


def shown(count: int, among: int) -> int | None:
    """None if it, or the rest, are too few to show."""
    return count if min(count, among - count) >= FEWEST_SHOWN else None


def shown_counts(counts: Mapping[str, int]) -> dict[str, int | None]:
    """One count is never withheld alone, since the total would give it away."""
    hidden = {name for name, count in counts.items() if 0 < count < FEWEST_SHOWN}
    if len(hidden) == 1:
        rest = sorted(
            counts.keys() - hidden, key=lambda name: (not counts[name], counts[name], name)
        )
        hidden.update(rest[:1])
    return {name: None if name in hidden else count for name, count in counts.items()}
