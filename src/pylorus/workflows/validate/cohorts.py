"""Reading the new cohorts, and their labels as a stored model's classes."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from pylorus.cohort.cohort import Cohort, read_cohort
from pylorus.cohort.columns import find_column
from pylorus.cohort.roles import KINDS
from pylorus.cohort.survival import with_named_event
from pylorus.cohort.table import as_column
from pylorus.core.errors import PylorusError
from pylorus.core.files import safe_name
from pylorus.core.options import Options, TableArg, within_of
from pylorus.core.recipe import Within
from pylorus.learn.model_folder import ModelCard, StoredModel
from pylorus.learn.targets import Request
from pylorus.methods.base import find_method
from pylorus.workflows.evaluate.outside_predictions import table_names
from pylorus.workflows.predict.choosing import with_covariates
from pylorus.workflows.predict.within import require_source
from pylorus.workflows.train.within import annotated_only
from pylorus.workflows.within import has_pixels


@dataclass(frozen=True)
class Truth:
    """The columns that the user named. The rest are named as they were in training."""

    column: str | None
    time: str | None
    event: str | None

    def check(self, cards: Sequence[ModelCard]) -> None:
        classes = {card.target.name for card in cards if card.target.kind == "classes"}
        survival = [card for card in cards if card.target.kind == "survival"]
        if self.column and len(classes) != 1:
            raise PylorusError(
                "--truth names the labels of one target with classes. Choose that with --target, "
                "or use --time and --event for survival."
            )
        if (self.time or self.event) and not survival:
            raise PylorusError("--time and --event are for a survival model, and this is not one.")
        # A number that meant the event in one hospital may mean the opposite in another.
        if not self.event and any(not c.event or re.search(r"=.*\d", c.event) for c in survival):
            raise PylorusError(
                "Say which column holds this cohort's events with --event COLUMN, or as in "
                "--event status=2."
            )

    def request(self, card: ModelCard, rows: pd.DataFrame) -> tuple[pd.DataFrame, Request]:
        """The rows, with their truth under the target's own name, and what to read from them."""
        name, is_survival = card.target.name, card.target.kind == "survival"
        given, option = (self.time, "--time") if is_survival else (self.column, "--truth")
        try:
            rows = rows.assign(**{name: rows[find_column(rows, given or name)]})
        except PylorusError as error:
            if given:
                raise
            raise PylorusError(
                f"{error} The model is checked against '{name}': name that column with {option}. "
                "To score patients whose truth is not known, use `pylorus predict`."
            ) from None
        if not is_survival:
            return rows, Request((name,))
        rows, event = with_named_event(rows, self.event or card.event or "")
        return rows, Request(time=name, event=event)


def read_cohorts(
    sources: Sequence[TableArg], models: Sequence[StoredModel], options: Options
) -> dict[str, Cohort]:
    """By name. An id that several have, as when slides were scanned twice, takes its cohort's name."""
    if not sources:
        raise PylorusError("Give at least one cohort table to validate the model on.")
    kinds = [k for each in models for k in find_method(each.card.method).inputs if k in KINDS]
    read = {
        name: read_cohort(source, options, kinds)
        for name, source in zip(table_names(sources), sources, strict=True)
    }
    uses = Counter(name for each in read.values() for name in each.rows["id"])
    for name, each in read.items():
        ids = [f"{own}_{safe_name(name)}" if uses[own] > 1 else own for own in each.rows["id"]]
        rows = with_covariates(each.rows, models)
        read[name] = replace(each, rows=rows.assign(id=as_column(ids, rows)))
    return read


def told_apart(table: pd.DataFrame, cohort: str, cohorts: Mapping[str, Cohort]) -> pd.DataFrame:
    """A patient who is in several cohorts takes each one's name, so that `view` finds their scan."""
    others = {p for name, each in cohorts.items() if name != cohort for p in each.rows["patient"]}
    patients = table["patient"]
    return table.assign(patient=patients.mask(patients.isin(others), patients + f" ({cohort})"))


def within_tissue(cohort: Cohort, learnt: Within | None, options: Options) -> Cohort:
    """Without the slides that cannot show where the model's class of tissue is."""
    require_source(cohort.rows, learnt, options)
    if not ((kept := within_of(options)) and has_pixels(cohort.rows)):
        return cohort
    rows, unannotated = annotated_only(cohort.rows, kept, "The cohort")
    return Cohort(rows, (*cohort.excluded, *unannotated))
