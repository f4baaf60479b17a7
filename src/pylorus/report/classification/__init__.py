"""The report on held-out predictions of one target with two or more classes."""

from collections.abc import Sequence

import pandas as pd

from pylorus.core.errors import PylorusError, listing
from pylorus.report.classification import answer
from pylorus.report.classification.cases import read_models
from pylorus.report.classification.measures import by_group, compare, measure
from pylorus.report.classification.sections import sections
from pylorus.report.classification.study import Study
from pylorus.report.models import Design, by_design
from pylorus.report.page import Findings
from pylorus.report.sites import groupings

_IN_FULL = (
    answer.verdict,
    answer.consequence,
    answer.site_conclusion,
    answer.misplaced_probabilities,
)


def check_prevalence(prevalence: float | None, classes: Sequence[str]) -> None:
    if prevalence is not None and not 0 < prevalence < 1:
        raise PylorusError(
            f"--prevalence is a share between 0 and 1, such as 0.08, not {prevalence:g}."
        )
    if prevalence is not None and len(classes) != 2:
        raise PylorusError("--prevalence needs a target with two classes.")


def classification_findings(
    predictions: pd.DataFrame,
    classes: Sequence[str],
    *,
    prevalence: float | None = None,
    seed: int = 0,
    unit: str = "case",
    design: Design | None = None,
) -> Findings:
    """Findings whose numbers lie under metrics["targets"][target][the key of each design].

    `predictions` has id, patient, target, method, fold, truth, predicted and prob_<class>, and may
    have stain, repeat, site, scanner, cohort, instability, ruled_out and score_<name>. Of two classes
    the positive is last. `unit` names a row where patients have several. `design` describes
    predictions that are not our own cross-validation or test.
    """
    target, classes = str(predictions["target"].iloc[0]), [str(name) for name in classes]
    predictions, unscored = _scored(predictions)
    parts = [(design, predictions)] if design else list(by_design(predictions))
    studies = []
    for part, rows in parts:
        models = read_models(rows, classes, seed)
        own, rivals = ([one for one in models if one.rival is rival] for rival in (False, True))
        numbers = {
            "models": {one.name: measure(one, classes, prevalence, part.point) for one in own},
            "rival_scores": {one.name: measure(one, classes, None, part.point) for one in rivals},
            "comparisons": compare(models),
            "groups": {
                kind: by_group(own, classes, of_row, names, seed)
                for kind, of_row, names in groupings(rows)
            },
        }
        heading = (
            f"{target}, {part.label}"
            if len(parts) > 1 or part.cohort or (design and design.label)
            else target
        )
        studies.append(Study(target, classes, part, heading, models, numbers, prevalence, unit))

    paragraphs: list[list[str]] = []
    for study in studies:
        if paragraphs and not study.design.cohort:
            if studies[0].design.cohort:
                paragraphs.append([])
            paragraphs[-1] += [answer.verdict(study), answer.site_conclusion(study)]
        else:
            paragraphs.append([tell(study) for tell in _IN_FULL])
    paragraphs[-1].append(unscored)
    metrics = {"classes": classes, "prevalence": prevalence}
    return Findings(
        [section for study in studies for section in sections(study)],
        {"targets": {target: metrics | {study.design.key: study.numbers for study in studies}}},
        "\n".join(" ".join(filter(None, sentences)) for sentences in paragraphs),
    )


def _scored(predictions: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """The rows that have a call, and a sentence on the rest, such as a slide with no tumour."""
    if (blank := predictions[predictions["predicted"].isna()]).empty:
        return predictions, ""
    reasons = " ".join(blank.reindex(columns=["note"])["note"].dropna().unique()[:2])
    names = listing(blank["id"].unique())
    if len(blank) == len(predictions):
        raise PylorusError(f"No held-out case could be scored ({names}). {reasons}")
    sentence = f"Without a score, and so not in these figures: {names}. {reasons}"
    return predictions[predictions["predicted"].notna()], sentence.strip()
