"""What the methods that learn from bags of tile features share."""

from abc import abstractmethod
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from pylorus.cohort.covariates import differs_within_patients
from pylorus.cohort.labels import one_spelling, per_patient
from pylorus.core.progress import note
from pylorus.core.result import Exclusion
from pylorus.engine.jobs import run_jobs
from pylorus.learn.bag_model import BagModel, Inputs, reported
from pylorus.learn.bag_source import BAG_KINDS, BagSource, BagSources
from pylorus.learn.bags import Evidence
from pylorus.learn.blend import Blend
from pylorus.learn.cases import Cases, Target
from pylorus.learn.folds import inner_folds
from pylorus.learn.heads import Head
from pylorus.learn.method import Fit, Model
from pylorus.learn.validation import Validation
from pylorus.methods._tile_maps import TileValues, draw_tile_map
from pylorus.methods.base import Method, SettingsT
from pylorus.slides.features import own_header, read_features

Candidate = tuple[Head, np.ndarray]


class BagMethod(Method[SettingsT]):
    inputs: ClassVar[tuple[str, ...]] = BAG_KINDS
    kinds: ClassVar[tuple[str, ...]] = ("classes", "survival")
    uses_covariates = True
    #: That of the final or the loaded model, through which new cases are read.
    source: BagSource | None = None

    @abstractmethod
    def candidates(
        self, evidence: Evidence, cases: Cases, inner: list[np.ndarray]
    ) -> list[Candidate]:
        """Fitted heads, each with its scores on the `inner` folds."""

    def group(self, target: Target, rows: pd.DataFrame) -> Cases:
        """Beside a patient's slides, a covariate has one value for that patient."""
        cases, covariates = super().group(target, rows), self.setup.covariates
        if len(cases) < len(rows) and differs_within_patients(rows, covariates):
            for name in covariates:
                per_patient(one_spelling(rows[name]), rows["patient"])  # which refuses, by name
        return cases

    def source_for(self, cases: Cases) -> BagSource | None:
        if not set(BAG_KINDS) & set(cases.rows):
            return None
        key = BagSources, self.setup.options.get("stain")
        return self.setup.shared.setdefault(key, BagSources(self.setup.options)).fitted_to(cases)

    def prepare(self, cases: Cases) -> list[Exclusion]:
        if "fold" in cases.table:
            self.source = self.source_for(cases)
        return self.source.prepare(cases) if self.source else []

    def appearance(self, rows: pd.DataFrame) -> dict[str, np.ndarray]:
        return {}  # The model watches its tile features, which say more.

    def contents(self, rows: pd.DataFrame) -> dict[str, np.ndarray]:
        means = self.source.means if self.source else {}
        return {name: means[name] for name in rows["id"] if name in means}

    def fit(self, cases: Cases) -> Fit:
        inputs = Inputs.fit(self.source_for(cases), cases, self.setup.covariates)
        inner = inner_folds(cases, self.setup.seed)
        blend, held_out = Blend.fit(
            self.candidates(inputs.evidence(cases), cases, inner), cases, inner
        )
        model = BagModel(cases.target, inputs, blend)
        return Fit(model, reported(cases.target, held_out), inner, calibrated=True)

    def load(self, folder: Path, target: Target, state: dict[str, Any]) -> Model:
        model = BagModel.load(folder, target, state, self.setup.options)
        self.source = model.inputs.source
        return model

    def input_kinds(self) -> tuple[str, ...]:
        if not (self.source and self.source.provenance):
            return ()
        return BAG_KINDS if self.source.provenance.origin.recipe else ("features",)

    def vectors(self, model: Model, cases: Cases) -> np.ndarray | None:
        evidence = as_bag_model(model).inputs.evidence(cases)
        return np.hstack(evidence.blocks(["mean", "spread"] if evidence.bags else ["covariates"]))

    def tables(self, validation: Validation) -> dict[str, pd.DataFrame]:
        """Where each input's features lie, with the quality of its slide. The viewer maps them."""
        source = as_bag_model(validation.model).inputs.source
        rows = [
            {"id": name, "features": path, **(header[1].quality if header else {})}
            for name, path in (source.files.items() if source else ())
            for header in [own_header(path)]
        ]
        return {"features": pd.DataFrame(rows)} if rows else {}

    def tile_values(self, model: BagModel, tiles: np.ndarray, scores: np.ndarray) -> TileValues:
        """What the map shows: each tile's pull towards the positive class, or the likeliest."""
        pulls = model.blend.influence(tiles)
        if model.target.kind == "survival":
            return TileValues("pull", "Pull towards higher risk", pulls[:, 0])
        shown = 1 if len(scores) == 2 else int(scores.argmax())
        against = np.delete(pulls, shown, axis=1).mean(axis=1)
        label = f"Pull towards {model.target.classes[shown]}"
        return TileValues("pull", label, pulls[:, shown] - against)

    def draw(self, model: Model, cases: Cases, output: Path) -> dict[str, Path]:
        if (source := self.source) is None:
            return {}
        bag_model = as_bag_model(model)
        scores = bag_model.predict(cases)[bag_model.target.score_columns].to_numpy()
        case_of = {name: case for case, name in cases.table["inputs"].explode().items()}

        def draw_one(name: str) -> Path | None:
            features = read_features(source.files[name])
            if features.coords is None or len(features.coords) < 2:
                return None
            values = self.tile_values(bag_model, features.values, scores[case_of[name]])
            return draw_tile_map(output / name, features, values, cases.rows.loc[name].get("slide"))

        drawn, failures = run_jobs(
            draw_one, {name: name for name in case_of}, "Drawing maps", here=True
        )
        for item in failures:  # The prediction stands without it.
            note(f"{item.id} has no map. {item.reason}")
        return {name: path for name, path in drawn.items() if path}

    def describe_inputs(self, model: BagModel) -> str:
        source, covariates = model.inputs.source, model.inputs.covariates.columns
        sentences = []
        if source and source.provenance:
            origin = source.provenance.origin
            encoder = f"a frozen {origin.encoder} network" if origin.encoder else "an earlier tool"
            size = f" of {origin.tile_um:g} µm ({origin.tile_px} px)" if origin.tile_um else ""
            tiles = f"Tissue tiles{size}" if source.provenance.scaled else "Images"
            if origin.recipe and origin.recipe.stain.method != "none":
                tiles += f", after {origin.recipe.stain.method} stain normalisation,"
            sentences.append(f"{tiles} were encoded as {origin.dimensions} features by {encoder}.")
        if covariates:
            named = ", ".join(covariates) if len(covariates) < 9 else f"{len(covariates)} columns"
            sentences.append(f"Covariates ({named}) were imputed and scaled on training patients.")
        return " ".join(sentences)


def as_bag_model(model: Model) -> BagModel:
    assert isinstance(model, BagModel)
    return model
