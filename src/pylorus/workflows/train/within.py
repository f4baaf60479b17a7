"""What `--within` asks of a training run."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from pylorus.core.errors import PylorusError
from pylorus.core.options import Options, within_of
from pylorus.core.recipe import Within
from pylorus.core.result import Exclusion
from pylorus.engine.store import Need
from pylorus.learn.targets import Request
from pylorus.methods.base import Method
from pylorus.slides.opened import OpenInput, PixelMeasure
from pylorus.slides.restriction import HOW_TO_ANNOTATE
from pylorus.workflows.within import has_annotations, has_pixels


def refuse_unsuited(
    kinds: Sequence[type[Method]], request: Request, cohorts: Sequence[pd.DataFrame]
) -> None:
    for kind in kinds:
        if "ct" in kind.inputs:
            raise PylorusError("--within applies to slides. On CT, the mask says what is measured.")
        if not kind.takes_within:
            raise PylorusError(
                f"The method '{kind.name}' finds its own regions, so it needs all of a slide's "
                "tissue: drop --within."
            )
    for rows in cohorts:
        if "features" in rows:
            raise PylorusError(
                "--within applies to slides, and this cohort has ready features. Pass it to "
                "`pylorus embed` when you make them, or drop the 'features' column."
            )
        if not has_pixels(rows):
            raise PylorusError("--within applies to slides, and this cohort has none.")
    if not request.columns:
        raise PylorusError(
            "--within needs a --target. Without one, the annotated classes are what is learnt, and "
            "--within would leave only one of them."
        )


def annotated_only(
    rows: pd.DataFrame, within: Within, which: str
) -> tuple[pd.DataFrame, list[Exclusion]]:
    """The others leave before folds are made, since they may be most of a cohort."""
    if within.tissue_model:
        return rows, []
    if not has_annotations(rows):
        raise PylorusError(
            f"{which} has no annotations to show where '{within.name}' is. {HOW_TO_ANNOTATE}"
        )
    lacks = rows["annotation"].isna()
    reason = f"It has no annotation to show where '{within.name}' is."
    excluded = [Exclusion(name, reason, failed=False) for name in rows["id"][lacks]]
    return rows[~lacks].reset_index(drop=True), excluded


@dataclass(frozen=True)
class _MappedArea(PixelMeasure[float]):
    activity = "Mapping"
    runs_network = True

    def take(self, opened: OpenInput) -> float:
        return opened.tissue().area_mm2


def mapping_needs(rows: pd.DataFrame, options: Options) -> list[Need]:
    """So that a tissue model runs in jobs that are placed for a network, whatever else they do."""
    within = within_of(options)
    return [Need(_MappedArea(), rows)] if within and within.tissue_model else []
