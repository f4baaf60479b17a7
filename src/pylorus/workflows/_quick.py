"""`predict --quick`: one sample of each patient's slides, shared by the models that can share it."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from pylorus.core.errors import InputError, PylorusError
from pylorus.core.options import Options
from pylorus.core.recipe import Recipe
from pylorus.core.result import Exclusion
from pylorus.engine.jobs import run_jobs
from pylorus.learn.bag_model import BagModel, Inputs
from pylorus.learn.bag_source import BagSource
from pylorus.learn.cases import Cases
from pylorus.learn.method import Model
from pylorus.learn.model_folder import ModelCard
from pylorus.learn.novelty import flagged
from pylorus.learn.quick import Judge, settle
from pylorus.methods.base import Applied
from pylorus.slides.embedding import pixel_inputs
from pylorus.slides.embedding_encode import Embedder
from pylorus.slides.embedding_input import Input, open_input

_SLIDE_GAP = 1 << 32  # pixels; keeps each of a patient's slides in one stretch of the path


@dataclass(frozen=True)
class _Patient:
    slides: list[Input]
    covariates: list[np.ndarray]  # for each model


@dataclass(frozen=True)
class QuickModel:
    judge: Judge
    inputs: Inputs
    source: BagSource

    @classmethod
    def of(cls, card: ModelCard, model: Model) -> Self:
        if not (isinstance(model, BagModel) and model.inputs.source and model.inputs.novelty):
            raise PylorusError(
                f"--quick is for models that pool a slide's tiles, and this '{card.method}' model "
                "does not. Drop it, or choose another model with --method."
            )
        judge = Judge(card.target, model.blend, card.decision, model.inputs.novelty)
        return cls(judge, model.inputs, model.inputs.source)


def apply_quickly(
    models: Sequence[QuickModel], rows: pd.DataFrame, options: Options
) -> list[Applied]:
    sharing: dict[str, dict[int, QuickModel]] = {}
    for number, model in enumerate(models):
        sharing.setdefault(model.source.recipe_for(rows).identity(), {})[number] = model
    applied: dict[int, Applied] = {}
    for group in sharing.values():
        applied.update(zip(group, _apply(list(group.values()), rows, options), strict=True))
    return [applied[number] for number in range(len(models))]


def _apply(models: list[QuickModel], rows: pd.DataFrame, options: Options) -> list[Applied]:
    judges, recipe = [model.judge for model in models], models[0].source.recipe_for(rows)
    cases, inputs = Cases.per_patient(judges[0].target, rows), pixel_inputs(rows, options)
    covariates = zip(*(model.inputs.covariate_values(cases) for model in models), strict=True)
    patients = {
        name: _Patient([inputs[each] for each in names], list(values))
        for name, names, values in zip(cases.patients, cases.table.inputs, covariates, strict=True)
    }
    work = partial(_sample, embedder := Embedder.of(recipe, options), recipe, judges)
    done, failures = run_jobs(
        work, patients, "Sampling", "patients", network=True, memory=embedder.memory
    )
    excluded = [item for _, unread in done.values() for item in unread]
    excluded += [
        Exclusion(s.id, each.reason) for each in failures for s in patients[each.id].slides
    ]
    scored = {name: columns for name, (columns, _) in done.items() if columns}
    named = pd.DataFrame({"id": list(scored), "patient": list(scored)})
    applied = []
    for number, model in enumerate(models):
        table = named.join(pd.DataFrame([each[number] for each in scored.values()]))
        odd = dict(zip(cases.patients, model.inputs.odd_covariates(cases), strict=True))
        applied.append(Applied(flagged(table, map(odd.__getitem__, scored)), excluded))
    return applied


def _sample(
    embedder: Embedder, recipe: Recipe, judges: list[Judge], patient: _Patient
) -> tuple[list[dict[str, Any]], list[Exclusion]]:
    with ExitStack() as stack:
        planned, excluded = [], []
        for item in patient.slides:
            try:
                opened = stack.enter_context(open_input(item))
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
                if opened.slide and len(own):
                    opened.slide.corrupt.clear()  # weighed against this round's tiles alone
                    found = embedder.vectors(opened, grid.select(own - start), recipe)
                    vectors |= {own[index]: vector for index, vector in found}
            return np.array(list(vectors)), np.stack(list(vectors.values()))

        columns = settle(judges, patient.covariates, np.concatenate(points), read)
    area_mm2 = starts[-1] * (recipe.tiling.size_um / 1000) ** 2
    for each in columns:
        each["could_miss_mm2"] = each["could_miss_share"] * area_mm2
    return columns, excluded
