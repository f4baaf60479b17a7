"""What a report says about a model of CT: how it was built, and what it leans on."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from pylorus.learn.bags.pooling import STATISTICS
from pylorus.learn.ct.predictors import FEWEST_REREAD, Radiomics
from pylorus.learn.ct.transformers import TransformerHead
from pylorus.learn.ensemble.covariates import Covariates
from pylorus.learn.ensemble.evidence import Evidence
from pylorus.learn.ensemble.linear_heads import LinearHead
from pylorus.learn.ensemble.model import Ensemble
from pylorus.learn.ensemble.weighing import Member
from pylorus.report.nomogram import Term, nomogram
from pylorus.report.page import Block, Findings, Plot, Section, Table, Text

_MOST_RULERS = 24
_HEADS = {
    "svm": "reduced by principal components and given to a sigmoid-kernel SVM",
    "lasso": "given to LASSO logistic regression, its penalty chosen on inner folds",
    "ridge": "given to ridge regression, its penalty chosen on inner folds",
}


def describe_model(method: str, model: Ensemble, phase: str | None) -> str:
    said = []
    heads = dict(zip(_names(model), (each.head for each in model.members), strict=True))
    if part := model.predictor(Radiomics):
        measure, setting = part.measure, part.measure.params.setting
        extent = "on the largest slice" if measure.slice == "largest" else "in 3D"
        ring = f" of the lesion and a {measure.ring_mm:g} mm ring" if measure.ring_mm else ""
        bins = f"{setting.binCount} bins" if setting.binCount else f"bin width {setting.binWidth:g}"
        pixel = (setting.resampledPixelSpacing or (0,))[0]
        said.append(
            f"{part.measured:,} radiomics features{ring} were measured {extent} "
            f"({pixel:g} mm pixels, {bins}); {_kept(part)} were {_harmonised(part)}standardised and "
            f"{_HEADS[_radiomics_head(model).estimator]}"
        )
    if isinstance(deep := heads.get("transformer"), TransformerHead):
        vit = deep.settings
        said.append(
            f"a cube of {vit.cube.size} voxels a side, placed by the first, largest and last "
            f"outlined slice with a margin of {vit.cube.margin_mm:g} mm, was scored by "
            f"{len(deep.networks)} 3D vision transformers ({vit.depth} layers of width "
            f"{vit.width}; {vit.epochs} epochs), each trained without one inner fold"
        )
    linear = {"size": "log volume", "covariates": "covariates", "slide": "slide features"}
    if names := [words for name, words in linear.items() if name in heads]:
        said.append(
            f"{' and '.join(names)} {'each had' if len(names) > 1 else 'had'} a linear model"
        )
    if len(heads) > 1:
        said.append("the scores were added with non-negative weights fitted on inner folds")
    return f"For {method}{f' on {phase} CT' if phase else ''}, {'; '.join(said)}."


def _names(model: Ensemble) -> list[str]:
    """Of each member's evidence."""
    heads = (each.head for each in model.members)
    names = [head.blocks[0] if isinstance(head, LinearHead) else head.name for head in heads]
    return ["slide" if name in STATISTICS else name for name in names]


def _radiomics_head(model: Ensemble) -> LinearHead:
    head = model.members[_names(model).index(Radiomics.name)].head
    assert isinstance(head, LinearHead)
    return head


def _kept(chosen: Radiomics) -> str:
    if chosen.reread < FEWEST_REREAD:
        return "all"
    return (
        f"the {len(chosen.names):,} that passed the ICC filter on {chosen.reread} second outlines"
    )


def _harmonised(chosen: Radiomics) -> str:
    if not (chosen.harmoniser and chosen.harmoniser.batches):
        return ""
    return (
        f"harmonised between {len(chosen.harmoniser.batches)} values of "
        f"'{chosen.harmoniser.column}' by ComBat (Johnson et al., 2007), which was fitted on "
        "training patients without their labels, then "
    )


def model_findings(method: str, model: Ensemble, evidence: Evidence) -> Findings:
    """About the final model, which was fitted to all of this `evidence`."""
    blocks: list[Block] = []
    numbers: dict[str, object] = {}
    if chosen := model.predictor(Radiomics):
        numbers |= {"features_measured": chosen.measured, "features_kept": len(chosen.names)}
        text = f"Of {chosen.measured:,} radiomics features, {_kept(chosen)} were used."
        if chosen.reread < FEWEST_REREAD:
            text += f" The ICC filter needs second outlines (mask2) of {FEWEST_REREAD} lesions."
        blocks.append(Text(text))
    if len(model.members) > 1:
        pulls = model.contributions(evidence)
        spreads = (pulls - pulls.mean(axis=2, keepdims=True)).std(axis=(1, 2))
        names, shares = _names(model), spreads / (spreads.sum() or 1)
        numbers["shares"] = dict(zip(names, shares.tolist(), strict=True))
        table = pd.DataFrame({"Evidence": names, "Share": [f"{share:.0%}" for share in shares]})
        blocks.append(Table(table, "How far each kind of evidence moves the final model's score."))
    if chosen and _radiomics_head(model).estimator == "lasso":
        table = coefficients(model, evidence)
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
        if _harmonised(chosen):
            caption += " Radiomics values are those after harmonisation."
        if not _radiomics_head(model).slopes.any():
            blocks.append(Text("LASSO kept no radiomics feature."))
        blocks.append(Table(table, caption, most=len(table)))
        blocks += _nomograms(method, model, evidence)
    if not blocks:
        return Findings()
    return Findings(
        [Section(f"{model.target.name}: inside {method}", blocks)],
        {"targets": {model.target.name: {"ct": {method: numbers}}}},
    )


def coefficients(model: Ensemble, evidence: Evidence) -> pd.DataFrame:
    """Every term of the whole model, strongest first, after its intercept."""
    classes = model.target.classes
    pulls = model.contributions(evidence)
    log_odds = pulls.sum(axis=0) + model.offsets
    columns: list[tuple[str, np.ndarray, np.ndarray]] = []
    for kind, member, pull in zip(_names(model), model.members, pulls, strict=True):
        if kind in (Radiomics.name, Covariates.name):
            columns += _linear_columns(model, member, evidence)
        else:
            own = np.eye(len(classes))
            columns += [
                (f"{kind} score for {name}", own[k], pull[:, k]) for k, name in enumerate(classes)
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
    model: Ensemble, member: Member, evidence: Evidence
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each column's name, its slope for each class, and its values, in the table's own units."""
    head = member.head
    assert isinstance(head, LinearHead)
    values, slopes = evidence.joined(head.blocks), member.weight * member.slope * head.slopes
    if head.scaler and (radiomics := model.predictor(Radiomics)):
        values = np.where(np.isfinite(values), values, head.scaler.centre)
        yield from zip(radiomics.names, slopes, values.T, strict=True)
        return
    covariates = model.predictor(Covariates)
    assert covariates and covariates.encoder
    encoder = covariates.encoder
    for name, slope, column in zip(encoder.names, slopes, values.T, strict=True):
        if number := encoder.numeric.get(name):
            yield name, slope / number.scale, column * number.scale + number.mean
        else:
            yield name, slope, column


def _nomograms(method: str, model: Ensemble, evidence: Evidence) -> Iterator[Block]:
    classes = model.target.classes
    for index in [1] if len(classes) == 2 else [0, len(classes) - 1]:
        terms, intercept = nomogram_terms(model, evidence, index)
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


def nomogram_terms(model: Ensemble, evidence: Evidence, index: int) -> tuple[list[Term], float]:
    """The terms and intercept of a class's log-odds. Of two classes, they are the whole model's."""
    columns: list[tuple[str, float, np.ndarray]] = []
    if len(model.target.classes) == 2:
        pulls = np.diff(model.contributions(evidence))[..., 0]
        log_odds = pulls.sum(axis=0) + np.diff(model.offsets)
        for kind, member, pull in zip(_names(model), model.members, pulls, strict=True):
            if kind in (Radiomics.name, Covariates.name):
                own = _linear_columns(model, member, evidence)
                columns += [(name, np.diff(by_class)[0], x) for name, by_class, x in own]
            else:
                columns.append((f"{kind} score", 1, pull))
    else:
        alone = Member(_radiomics_head(model), 1, 1, np.zeros(1))
        log_odds = alone.head.scores(evidence)[:, index]
        columns = [
            (name, slopes[index], x) for name, slopes, x in _linear_columns(model, alone, evidence)
        ]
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
