"""Measuring how far a cohort lies from a model's training data, by what the model keeps of them."""

from collections.abc import Iterator

import numpy as np

from pylorus.cohort.columns import find_column
from pylorus.engine.store import Store
from pylorus.learn.blend import Blend
from pylorus.learn.ensemble.covariates import Covariates
from pylorus.learn.ensemble.model import Ensemble
from pylorus.report.external.shift import Shift
from pylorus.workflows.validate.scoring import Scored


def shift_of(scored: Scored, store: Store) -> Shift:
    table, cohort = scored.predictions, scored.frozen.development.cohort
    patients = table["patient"].nunique()
    unusual = table["patient"][table["unusual"].eq(True)].nunique() if "unusual" in table else None
    return Shift(
        patients=patients,
        unusual=unusual,
        images=max(_image_shifts(scored, store), default=None),
        by_chance=float(np.sqrt(1 / patients + (1 / cohort.patients if cohort else 0))),
        covariates=dict(_covariate_shifts(scored)),
    )


def _ensembles(scored: Scored) -> list[Ensemble]:
    model = scored.validation.final.model
    parts = model.parts if isinstance(model, Blend) else [model]
    return [part for part in parts if isinstance(part, Ensemble)]


def _image_shifts(scored: Scored, store: Store) -> Iterator[float]:
    appearance = scored.validation.final.appearance
    if appearance and (looks := scored.method.looks(scored.cases.rows, store)):
        yield appearance.novelty.shift(np.stack(list(looks.values())))
    for model in _ensembles(scored):
        if (slides := model.slides) and slides.novelty:
            yield slides.novelty.shift(slides.evidence(scored.cases, store).blocks["mean"])


def _covariate_shifts(scored: Scored) -> Iterator[tuple[str, float]]:
    for model in _ensembles(scored):
        if (covariates := model.predictor(Covariates)) and covariates.encoder:
            for name, fitted in covariates.encoder.numeric.items():
                column = find_column(scored.cases.rows, name)
                values = fitted.read(scored.cases.values([column])[column]).astype(float)
                if len(known := values[np.isfinite(values)]):
                    yield name, float((known.mean() - fitted.mean) / fitted.scale)
