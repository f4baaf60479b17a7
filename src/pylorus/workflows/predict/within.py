"""Which tissue `predict` reads: that which its models learnt from."""

from collections.abc import Sequence

import pandas as pd

from pylorus.core.errors import PylorusError
from pylorus.core.options import Options, PathArg, within_of
from pylorus.core.recipe import Within
from pylorus.core.result import Result
from pylorus.learn.model import Model
from pylorus.learn.model_folder import TISSUE_MODEL, StoredModel
from pylorus.methods.base import Method
from pylorus.report.page import Findings
from pylorus.report.within import how_restricted
from pylorus.slides.restriction import HOW_TO_ANNOTATE
from pylorus.workflows.within import has_annotations, has_pixels, require_class, restricted


def learnt_within(models: Sequence[StoredModel]) -> Within | None:
    if len(each := {stored.card.within for stored in models}) > 1:
        raise PylorusError(
            "These models learnt from different classes of tissue: choose one with --method."
        )
    return each.pop()


def refuse_restricting(method: Method, model: Model) -> None:
    """For a model that learnt from all tissue. One that only maps slides may map less of them."""
    if not (method.takes_within and model.scores_each_input):
        raise PylorusError(
            f"This '{method.name}' model was not trained with --within, so its results would not "
            "hold for one class of tissue. Drop --within."
        )


def following(
    models: Sequence[StoredModel],
    rows: pd.DataFrame,
    within: str | None,
    tissue: PathArg | Result | None,
    options: Options,
) -> Options:
    """The options, restricted as the models were. Ready features are checked when they are read."""
    if (learnt := learnt_within(models)) is None or not (has_pixels(rows) or within or tissue):
        return restricted(options, within, tissue)
    if learnt.tissue_model and tissue is None:
        carried = (stored.folder / TISSUE_MODEL for stored in models)
        if (tissue := next((folder for folder in carried if folder.is_dir()), None)) is None:
            raise PylorusError(
                f"The model learnt from features of {learnt}. Pass that model with --tissue."
            )
    options = restricted(options, learnt.name if within is None else within, tissue)
    asked = within_of(options)
    assert asked
    if asked.name != learnt.name or (learnt.tissue_model and asked != learnt):
        raise PylorusError(
            f"The model was validated on {learnt}, so it cannot be applied to {asked}. Leave out "
            "--within and --tissue, or train it again with them."
        )
    return options


def require_source(rows: pd.DataFrame, learnt: Within | None, options: Options) -> None:
    """A model's own class cannot be mistyped, so slides that lack it are only excluded."""
    if learnt is None:
        require_class(rows, options)
    elif (
        within_of(options) == Within(name=learnt.name)
        and has_pixels(rows)
        and not has_annotations(rows)
    ):
        raise PylorusError(
            f"The model learnt from {learnt}, and these slides have no annotations. {HOW_TO_ANNOTATE}"
        )


def within_findings(learnt: Within | None, read: Within | None) -> Findings:
    if (read := read or learnt) is None:
        return Findings()
    summary = how_restricted(read)
    if learnt and learnt != read:
        summary += " The model was validated on annotated regions, so its accuracy may differ here."
    return Findings(summary=summary)
