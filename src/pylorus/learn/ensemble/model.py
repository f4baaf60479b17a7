"""Heads on the evidence of some predictors, weighed into one model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from pylorus.engine.store import Need, Store
from pylorus.learn.bags.slides import Slides
from pylorus.learn.cases import Cases
from pylorus.learn.ensemble.evidence import Evidence, Predictor
from pylorus.learn.ensemble.format_1 import from_format_1
from pylorus.learn.ensemble.weighing import Member
from pylorus.learn.model import Model, Prediction
from pylorus.learn.model_folder import StoredModel, arrays_under, read_arrays, write_arrays
from pylorus.learn.outcomes import Target
from pylorus.slides.features import Features, read_features, tile_places

if TYPE_CHECKING:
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
        return [need for each in self.predictors for need in each.needs(cases)]

    def evidence(self, cases: Cases, store: Store) -> Evidence:
        return gather_evidence(self.predictors, cases, store)

    def contributions(self, evidence: Evidence) -> np.ndarray:
        """Members x cases x linear scores."""
        return np.array([each.contribution(each.head.scores(evidence)) for each in self.members])

    def scores(self, evidence: Evidence) -> np.ndarray:
        return self.target.outcome.reported(self.contributions(evidence).sum(axis=0) + self.offsets)

    def predict(self, cases: Cases, store: Store) -> Prediction:
        evidence = self.evidence(cases, store)
        table = pd.DataFrame(scores := self.scores(evidence), columns=self.target.score_columns)
        for predictor in self.predictors:
            table = predictor.annotated(table, cases, evidence)
        if not (slides := self.slides):
            return Prediction(table)
        case_of = cases.case_of_input

        def map_of(name: str) -> TileMap | None:
            features = read_features(slides.files(cases.rows.loc[[name]], store)[name])
            has_places = features.coords is not None and len(features.coords) > 1
            return self.map_of(features, scores[case_of[name]]) if has_places else None

        return Prediction(table, map_of=map_of)

    def map_of(self, features: Features, scores: np.ndarray) -> TileMap:
        """Of one file's tiles, given the `scores` of its case."""
        from pylorus.slides.tile_map import MAP_PICTURE, Heat, TileMap

        tiles, source = features.values, features.source
        if self.maps_attention:
            head: Any = self.members[0].head
            column, title = "attention", "Attention (1 is average)"
            values = head.shares(tiles) * len(tiles)
        else:
            shown, contrast = self.target.outcome.contrast(scores)
            column, title = "pull", f"Contribution to the {shown} score"
            values = (
                sum(m.weight * m.slope * m.head.influence(tiles) for m in self.members) @ contrast
            )
        low, high = np.quantile(values, [0.005, 0.995])
        return TileMap(
            *tile_places(features),
            pd.DataFrame({column: values}),
            titles={column: title},
            in_microns=features.unit == "um",
            heat=[Heat(MAP_PICTURE, title, values, (low, high))],
            beside={"quality.json": source.quality} if source else {},
            fits_slide=source is not None,
            mpp=1 if features.unit == "um" else source.mpp if source else None,
        )

    def save(self, folder: Path) -> dict[str, Any]:
        predictors = {each.name: each.stored() for each in self.predictors}
        heads = {str(number): each.head.stored() for number, each in enumerate(self.members)}
        stored = (predictors | heads).items()
        write_arrays(folder, {f"{key}/{k}": v for key, (_, own) in stored for k, v in own.items()})
        members = [
            vars(member)
            | {"head": {"kind": member.head.kind} | state, "centre": member.centre.tolist()}
            for member, (state, _) in zip(self.members, heads.values(), strict=True)
        ]
        states = {name: state for name, (state, _) in predictors.items()}
        return {"predictors": states, "members": members, "offsets": self.offsets.tolist()}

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
        return cls(stored.card.target, predictors, members, np.array(state["offsets"]))


def gather_evidence(predictors: Sequence[Predictor], cases: Cases, store: Store) -> Evidence:
    return reduce(or_, (each.evidence(cases, store) for each in predictors))


def _find(place: str) -> Any:
    return resolve_name(f"pylorus.learn.{place}")
