"""`predict --quick`: one sample of each patient's slides, shared by the models that can share it."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pylorus.core.errors import InputError, PylorusError
from pylorus.core.result import Exclusion
from pylorus.engine.jobs import run_jobs
from pylorus.engine.store import Store
from pylorus.learn.bags.quick import BagScorer, settle
from pylorus.learn.bags.slides import Slides
from pylorus.learn.cases import Cases
from pylorus.learn.decision import Decision
from pylorus.learn.ensemble.covariates import Covariates
from pylorus.learn.ensemble.evidence import Evidence
from pylorus.learn.ensemble.model import Ensemble
from pylorus.learn.model import Model, Prediction
from pylorus.learn.model_folder import ModelCard
from pylorus.learn.novelty import flagged
from pylorus.slides.embedding.measure import Embedding
from pylorus.slides.inputs import Input, pixel_inputs
from pylorus.slides.opened import OpenInput
from pylorus.workflows.predict.applied import Applied

_SLIDE_GAP = 1 << 32  # pixels; keeps each of a patient's slides in one stretch of the path


class PoolingModel(NamedTuple):
    model: Ensemble
    slides: Slides
    decision: Decision


class _Patient(NamedTuple):
    slides: list[Input]
    #: For each model, the patient's covariates.
    other: list[Evidence]


def pooling_model(card: ModelCard, model: Model) -> PoolingModel:
    if not (isinstance(model, Ensemble) and model.slides):
        raise PylorusError(
            f"--quick is for models that pool a slide's tiles, and this '{card.method}' model "
            "does not. Drop it, or choose another model with --method."
        )
    return PoolingModel(model, model.slides, card.decision)


def predict_quickly(
    models: Sequence[PoolingModel], rows: pd.DataFrame, store: Store
) -> Iterator[Applied]:
    sharing: dict[str, dict[int, PoolingModel]] = {}
    for number, model in enumerate(models):
        sharing.setdefault(model.slides.embedding().recipe.identity(), {})[number] = model
    applied: dict[int, Applied] = {}
    for group in sharing.values():
        applied.update(zip(group, _predict(list(group.values()), rows, store), strict=True))
    return (applied[number] for number in range(len(models)))


def _predict(models: list[PoolingModel], rows: pd.DataFrame, store: Store) -> Iterator[Applied]:
    cases = Cases.per("patient", models[0].model.target, rows)
    embedding = models[0].slides.embedding()
    covariates = [each.model.predictor(Covariates) for each in models]
    inputs = pixel_inputs(rows, store.options)
    blocks = [each.evidence(cases, store).blocks if each else {} for each in covariates]
    patients = {
        name: _Patient(
            [inputs[each] for each in names],
            [Evidence({key: values[[row]] for key, values in own.items()}) for own in blocks],
        )
        for row, (name, names) in enumerate(zip(cases.patients, cases.table["inputs"], strict=True))
    }
    work = partial(_sample, embedding, models)
    done, failures = run_jobs(
        work, patients, "Sampling", "patients", network=True, memory=embedding.memory
    )
    excluded = [item for _, unread in done.values() for item in unread]
    excluded += [
        Exclusion(s.id, each.reason) for each in failures for s in patients[each.id].slides
    ]
    cases = cases.without_inputs({item.id for item in excluded})
    for number, (model, columns) in enumerate(zip(models, covariates, strict=True)):
        table = flagged(
            pd.DataFrame([done[name][0][number] for name in cases.patients]), [""] * len(cases)
        )
        table = columns.annotated(table, cases, Evidence()) if columns else table
        yield Applied(replace(cases, target=model.model.target), Prediction(table), excluded)


def _sample(
    embedding: Embedding, models: list[PoolingModel], patient: _Patient
) -> tuple[list[dict[str, Any]], list[Exclusion]]:
    recipe = embedding.recipe
    with ExitStack() as stack:
        planned, excluded = [], []
        for item in patient.slides:
            try:
                opened = stack.enter_context(OpenInput(item)).for_model(
                    embedding.scaled, recipe.tissue_rule
                )
                planned.append((opened, opened.plan(recipe.tiling, recipe.tissue_rule)))
            except InputError as error:
                excluded.append(Exclusion(item.id, str(error)))
        if not planned:
            return [], excluded
        starts = np.cumsum([0, *(len(grid) for _, grid in planned)])
        points = [
            grid.coords + np.array([n * _SLIDE_GAP, 0]) for n, (_, grid) in enumerate(planned)
        ]

        def read(wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            vectors: dict[int, np.ndarray] = {}
            each = np.split(wanted, np.searchsorted(wanted, starts[1:-1]))
            for (opened, grid), start, own in zip(planned, starts[:-1], each, strict=True):
                if len(own):
                    found = embedding.embedder.vectors(opened, grid.select(own - start), recipe)
                    vectors |= {own[index]: vector for index, vector in found}
            return np.array(list(vectors)), np.stack(list(vectors.values()))

        scorers = [
            BagScorer(m.model, m.decision, other)
            for m, other in zip(models, patient.other, strict=True)
        ]
        columns = settle(scorers, np.concatenate(points), read)
    area_mm2 = starts[-1] * (recipe.tiling.size_um / 1000) ** 2
    for each in columns:
        each["could_miss_mm2"] = each["could_miss_share"] * area_mm2
    return columns, excluded
