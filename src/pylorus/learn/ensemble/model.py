"""Heads on the evidence of some predictors, weighed into one model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import or_
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from pylorus.engine.store import Need, Store
from pylorus.learn.bags.slides import Slides, without_features
from pylorus.learn.cases import Cases
from pylorus.learn.ensemble.evidence import Evidence, Predictor
from pylorus.learn.ensemble.format_1 import from_format_1
from pylorus.learn.ensemble.sampled import is_whole, score_samples, with_samples
from pylorus.learn.ensemble.tile_scorer import TileScorer
from pylorus.learn.ensemble.weighing import Member
from pylorus.learn.model import Model, Prediction
from pylorus.learn.model_folder import StoredModel, arrays_under, read_arrays, write_arrays
from pylorus.learn.outcomes import Target
from pylorus.slides.features import read_features

if TYPE_CHECKING:
    from pylorus.learn.scout.scout import Scout
    from pylorus.learn.scout.second_look import SecondLook
    from pylorus.slides.tile_map import TileMap


# By their stored names. Each is imported only when it is used, since some bring torch with them.
_PREDICTORS = {
    "slides": "bags.slides:Slides",
    "covariates": "ensemble.covariates:Covariates",
    "size": "ct.predictors:Size",
    "radiomics": "ct.predictors:Radiomics",
    "cubes": "ct.predictors:Cubes",
}
_HEADS = {
    "linear": "ensemble.linear_heads:LinearHead",
    "classifier": "bags.classical:ClassifierHead",
    "attention": "bags.attention:AttentionHead",
    "transformer": "ct.transformers:TransformerHead",
}


@dataclass(frozen=True)
class Ensemble(Model):
    target: Target
    predictors: Sequence[Predictor]
    members: Sequence[Member]
    offsets: np.ndarray
    #: Whether its maps show the first head's attention, in place of each tile's contribution.
    maps_attention: bool = False
    #: It chooses further tiles wherever the encoder reads only a sample of a slide.
    scout: Scout | None = None

    @property
    def inputs(self) -> tuple[str, ...]:
        return next(filter(None, (each.inputs for each in self.predictors)), ())

    @property
    def holds_patient_data(self) -> bool:
        return any(member.head.holds_patient_data for member in self.members)

    @property
    def slides(self) -> Slides | None:
        """The predictor whose tiles it maps."""
        found = self.predictor(Slides)
        return found if found and not found.optional else None

    def predictor[P: Predictor](self, kind: type[P]) -> P | None:
        return next((each for each in self.predictors if isinstance(each, kind)), None)

    def needs(self, cases: Cases) -> list[Need]:
        needs = [need for each in self.predictors for need in each.needs(cases)]
        return [*needs, Need(self._second_look, without_features(cases.rows))]

    @property
    def tile_scorer(self) -> TileScorer:
        return TileScorer(self.target.outcome, self.members, self.maps_attention)

    @cached_property
    def _second_look(self) -> SecondLook | None:
        if not (self.scout and self.slides and self.slides.budget):
            return None
        from pylorus.learn.scout.second_look import SecondLook

        return SecondLook.of(self.slides.embedding(), self.scout, self.tile_scorer)

    def evidence(self, cases: Cases, store: Store) -> Evidence:
        return gather_evidence(self.predictors, cases, store)

    def contributions(self, evidence: Evidence) -> np.ndarray:
        """Members x cases x linear scores."""
        return np.array([each.contribution(each.head.scores(evidence)) for each in self.members])

    def linear(self, evidence: Evidence) -> np.ndarray:
        return self.contributions(evidence).sum(axis=0) + self.offsets

    def scores(self, evidence: Evidence) -> np.ndarray:
        return self.target.outcome.reported(self.linear(evidence))

    def predict(self, cases: Cases, store: Store) -> Prediction:
        evidence, columns = self.evidence(cases, store), self.target.score_columns
        table = pd.DataFrame(self.scores(evidence), columns=columns)
        for predictor in self.predictors:
            table = predictor.annotated(table, cases, evidence)
        if not (slides := self.slides):
            return Prediction(table)
        files, case_of = slides.files(cases.rows, store), cases.case_of_input
        is_sample = np.array([bag.is_sample for bag in evidence.bags])
        sampled = without_features(cases.subset(is_sample).rows)
        looks = store.get(self._second_look, sampled) if self._second_look else {}
        rescored = {}
        for row in np.flatnonzero(is_sample).tolist():
            read = [
                (read_features(files[n]), looks.get(n)) for n in cases.table["inputs"].iloc[row]
            ]
            rescored[row] = score_samples(self, read, evidence, row)
        table, halves = with_samples(table, rescored, evidence, cases, bool(slides.budget))

        def map_of(name: str) -> TileMap | None:
            features = read_features(files[name])
            scores = table.loc[case_of[name], columns].to_numpy(float)
            if (look := looks.get(name)) and is_whole(look):
                features = replace(
                    features, values=look.values[look.rows.argsort()], coords=look.coords
                )
            elif look:
                return self.tile_scorer.scouted_map(features, *look[:3], scores)
            has_places = features.coords is not None and len(features.coords) > 1
            return self.tile_scorer.map_of(features, scores) if has_places else None

        return Prediction(table, {"halves": halves}, map_of)

    def save(self, folder: Path) -> dict[str, Any]:
        predictors = {each.name: each.stored() for each in self.predictors}
        heads = {str(number): each.head.stored() for number, each in enumerate(self.members)}
        scout = {"scout": self.scout.stored()} if self.scout else {}
        stored = (predictors | heads | scout).items()
        write_arrays(folder, {f"{key}/{k}": v for key, (_, own) in stored for k, v in own.items()})
        members = [
            vars(member)
            | {"head": {"kind": member.head.kind} | state, "centre": member.centre.tolist()}
            for member, (state, _) in zip(self.members, heads.values(), strict=True)
        ]
        states = {name: state for name, (state, _) in predictors.items()}
        own = {"predictors": states, "members": members, "offsets": self.offsets.tolist()}
        return own | {name: state for name, (state, _) in scout.items()}

    @classmethod
    def load(cls, stored: StoredModel, options: Mapping[str, Any]) -> Self:
        state, arrays = stored.card.state, read_arrays(stored.folder)
        if "members" not in state:
            state, arrays = from_format_1(state, arrays)
        predictors = [
            _find(_PREDICTORS[name]).restore(own, arrays_under(name, arrays), options)
            for name, own in state["predictors"].items()
        ]
        members = []
        for number, own in enumerate(state["members"]):
            head = _find(_HEADS[own["head"]["kind"]]).restore(
                own["head"], arrays_under(str(number), arrays)
            )
            members.append(Member(head, own["weight"], own["slope"], np.array(own["centre"])))
        model = cls(stored.card.target, predictors, members, np.array(state["offsets"]))
        recipe = model.slides.recipe if model.slides else None
        if not (recipe and ("scout" in state or "tiles" in options)):
            return model
        from pylorus.learn.scout.scout import Scout

        scout = Scout.restore(
            state.get("scout", {}), arrays_under("scout", arrays), recipe, options
        )
        return replace(model, scout=scout)


def gather_evidence(predictors: Sequence[Predictor], cases: Cases, store: Store) -> Evidence:
    return reduce(or_, (each.evidence(cases, store) for each in predictors))


def _find(place: str) -> Any:
    return resolve_name(f"pylorus.learn.{place}")
