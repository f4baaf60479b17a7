"""What a report says about a model of CT: how it was built, and what it leans on."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from pylorus.learn.cases import Cases
from pylorus.learn.ct.deep_part import DeepPart
from pylorus.learn.ct.model import LesionModel
from pylorus.learn.ct.parts import CovariatePart, Part, SizePart, SlidePart
from pylorus.learn.ct.radiomics_part import FEWEST_REREAD, RadiomicsPart
from pylorus.report.nomogram import Term, nomogram
from pylorus.report.page import Block, Findings, Plot, Section, Table, Text

_MOST_RULERS = 24
_HEADS = {
    "svm": "reduced by principal components and given to a sigmoid-kernel SVM",
    "lasso": "given to LASSO logistic regression, its penalty chosen on inner folds",
    "ridge": "given to ridge regression, its penalty chosen on inner folds",
}


def describe_model(method: str, model: LesionModel, phase: str | None) -> str:
    said = []
    if part := model.part(RadiomicsPart):
        measure, setting = part.selection.measure, part.selection.measure.params.setting
        extent = "on the largest slice" if measure.slice == "largest" else "in 3D"
        ring = f" of the lesion and a {measure.ring_mm:g} mm ring" * bool(measure.ring_mm)
        bins = f"{setting.binCount} bins" if setting.binCount else f"bin width {setting.binWidth:g}"
        pixel = (setting.resampledPixelSpacing or (0,))[0]
        said.append(
            f"{part.selection.measured:,} radiomics features{ring} were measured {extent} "
            f"({pixel:g} mm pixels, {bins}); {_kept(part)} were standardised and "
            f"{_HEADS[part.selection.model]}"
        )
    if deep := model.part(DeepPart):
        vit = deep.settings
        said.append(
            f"a cube of {vit.cube.size} voxels a side, placed by the first, largest and last "
            f"outlined slice with a margin of {vit.cube.margin_mm:g} mm, was scored by "
            f"{len(deep.networks)} 3D vision transformers ({vit.depth} layers of width "
            f"{vit.width}; {vit.epochs} epochs), each trained without one inner fold"
        )
    linear: dict[type[Part], str] = {
        SizePart: "log volume",
        CovariatePart: "covariates",
        SlidePart: "slide features",
    }
    if names := [name for kind, name in linear.items() if model.part(kind)]:
        said.append(f"{' and '.join(names)} {'each ' * (len(names) > 1)}had a linear model")
    if len(model.parts) > 1:
        said.append("the scores were added with non-negative weights fitted on inner folds")
    return f"For {method}{f' on {phase} CT' if phase else ''}, {'; '.join(said)}."


def _kept(part: RadiomicsPart) -> str:
    chosen = part.selection
    if chosen.reread < FEWEST_REREAD:
        return "all"
    return (
        f"the {len(chosen.names):,} that passed the ICC filter on {chosen.reread} second outlines"
    )


def model_findings(method: str, model: LesionModel, cases: Cases) -> Findings:
    """About the final model, which was fitted to all of `cases`."""
    blocks: list[Block] = []
    numbers: dict[str, object] = {}
    if part := model.part(RadiomicsPart):
        chosen = part.selection
        numbers |= {"features_measured": chosen.measured, "features_kept": len(chosen.names)}
        text = f"Of {chosen.measured:,} radiomics features, {_kept(part)} were used."
        if chosen.reread < FEWEST_REREAD:
            text += f" The ICC filter needs second outlines (mask2) of {FEWEST_REREAD} lesions."
        blocks.append(Text(text))
    if len(model.parts) > 1:
        pulls = model.stack.contributions(model.part_scores(cases))
        spreads = (pulls - pulls.mean(axis=2, keepdims=True)).std(axis=(1, 2))
        names, shares = [each.name for each in model.parts], spreads / (spreads.sum() or 1)
        numbers["shares"] = dict(zip(names, shares.tolist(), strict=True))
        table = pd.DataFrame({"Evidence": names, "Share": [f"{share:.0%}" for share in shares]})
        blocks.append(Table(table, "How far each kind of evidence moves the final model's score."))
    if part and part.selection.model == "lasso":
        table = coefficients(model, cases)
        numbers["coefficients"] = table.to_dict("records")
        caption = (
            "The final model's coefficients, per standard deviation. Multiply each by (value − mean) "
            "/ SD, and add the products to the intercept. "
        )
        caption += (
            "The sum is the log-odds."
            if len(model.target.classes) == 2
            else "A class's probability is in proportion to the exponential of its sum."
        )
        if not part.head.weights.any():
            blocks.append(Text("LASSO kept no radiomics feature."))
        blocks.append(Table(table, caption, most=len(table)))
        blocks += _nomograms(method, model, part, cases)
    if not blocks:
        return Findings()
    return Findings(
        [Section(f"{model.target.name}: inside {method}", blocks)],
        {"targets": {model.target.name: {"ct": {method: numbers}}}},
    )


def coefficients(model: LesionModel, cases: Cases) -> pd.DataFrame:
    """Every term of the whole model, strongest first, after its intercept."""
    classes = model.target.classes
    pulls = model.stack.contributions(model.part_scores(cases))
    log_odds = pulls.sum(axis=0) + model.stack.offsets
    columns: list[tuple[str, np.ndarray, np.ndarray]] = []
    for each, pull, weight in zip(model.parts, pulls, model.stack.slopes, strict=True):
        if isinstance(each, RadiomicsPart | CovariatePart):
            columns += _linear_columns(each, cases, weight)
        else:
            own = np.eye(len(classes))
            columns += [
                (f"{each.name} score for {name}", own[k], pull[:, k])
                for k, name in enumerate(classes)
            ]
    # Of two classes, only the difference between their log-odds matters.
    contrast = np.array([[-1], [1]]) if len(classes) == 2 else np.eye(len(classes))
    terms = [
        (name, x.mean(), x.std(), *(slopes @ contrast * x.std())) for name, slopes, x in columns
    ]
    terms = [term for term in terms if np.abs(term[3:]).max() > 0]
    terms.sort(key=lambda term: -np.abs(term[3:]).max())
    intercept = ("Intercept", np.nan, np.nan, *(log_odds.mean(axis=0) @ contrast))
    titles = [f"For {name}" for name in classes[len(classes) == 2 :]]
    return pd.DataFrame([intercept, *terms], columns=["Feature", "Mean", "SD", *titles])


def _linear_columns(
    part: RadiomicsPart | CovariatePart, cases: Cases, weight: float
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each column's name, its slope for each class, and its values, in the table's own units."""
    values, slopes = part.values(cases), weight * part.head.weights * part.head.scale[:, None]
    if isinstance(part, RadiomicsPart):
        values = np.where(np.isfinite(values), values, part.head.centre)
        yield from zip(part.selection.names, slopes, values.T, strict=True)
        return
    for name, slope, column in zip(part.encoder.names, slopes, values.T, strict=True):
        if number := part.encoder.numeric.get(name):
            yield name, slope / number.scale, column * number.scale + number.mean
        else:
            yield name, slope, column


def _nomograms(
    method: str, model: LesionModel, part: RadiomicsPart, cases: Cases
) -> Iterator[Block]:
    classes = model.target.classes
    for index in [1] if len(classes) == 2 else [0, len(classes) - 1]:
        terms, intercept = nomogram_terms(model, part, cases, index)
        caption = "Add each value's points, and read the probability beneath the total."
        if len(classes) > 2:
            caption += (
                f" This is the LASSO of {classes[index]} against the rest on its own; the model's "
                "probabilities weigh every class's together."
            )
        if terms:
            outcome = f"{model.target.name} = {classes[index]}"
            name = f"{model.target.name}-{method}-nomogram-{classes[index]}"
            yield Plot(name, nomogram(terms, intercept, outcome), caption)


def nomogram_terms(
    model: LesionModel, part: RadiomicsPart, cases: Cases, index: int
) -> tuple[list[Term], float]:
    """The terms and intercept of a class's log-odds. Of two classes, they are the whole model's."""
    values = part.values(cases)
    values = np.where(np.isfinite(values), values, part.head.centre)
    slopes, log_odds = part.head.weights[:, index] * part.head.scale, part.scores(cases)[:, index]
    others: list[tuple[str, float, np.ndarray]] = []
    if len(model.target.classes) == 2:
        pulls = np.diff(model.stack.contributions(model.part_scores(cases)))[..., 0]
        log_odds = pulls.sum(axis=0) + np.diff(model.stack.offsets)
        for each, pull, weight in zip(model.parts, pulls, model.stack.slopes, strict=True):
            if each is part:
                slopes = slopes * weight
            elif isinstance(each, CovariatePart):
                own = _linear_columns(each, cases, weight)
                others += [(name, np.diff(by_class)[0], x) for name, by_class, x in own]
            else:
                others.append((f"{each.name} score", 1, pull))
    columns = [*zip(part.selection.names, slopes, values.T, strict=True), *others]
    columns = [column for column in columns if column[1] * np.ptp(column[2])]
    columns.sort(key=lambda column: -abs(column[1]) * np.ptp(column[2]))
    if len(rest := columns[_MOST_RULERS - 1 :]) > 1:
        summed = np.sum([slope * (x - x.mean()) for _, slope, x in rest], axis=0)
        columns[_MOST_RULERS - 1 :] = [(f"score of the other {len(rest)} terms", 1, summed)]
    intercept = np.mean(log_odds - sum(slope * x for _, slope, x in columns))
    terms = [
        Term(name, slope, x.min(), x.max(), {0: "no", 1: "yes"} if set(x) == {0, 1} else {})
        for name, slope, x in columns
    ]
    return terms, float(intercept)
