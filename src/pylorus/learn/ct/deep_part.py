"""Transformers as evidence: one for each inner fold, so that every case has an honest score."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from pylorus.learn.cases import Cases
from pylorus.learn.ct.heads import Inner
from pylorus.learn.ct.measures import Measurements
from pylorus.learn.ct.parts import Arrays, Fitted, Part, rows_of
from pylorus.learn.ct.vit_settings import Transformer
from pylorus.learn.model_folder import arrays_under

if TYPE_CHECKING:
    from pylorus.learn.ct.vit import CubeNetwork


@dataclass(frozen=True)
class DeepPart(Part):
    name = "transformer"
    store: Measurements
    settings: Transformer
    networks: Sequence["CubeNetwork"]

    @classmethod
    def fit(
        cls,
        store: Measurements,
        settings: Transformer,
        cases: Cases,
        inner: Inner,
        seed: int,
        trained: dict[Any, Any],
    ) -> Fitted:
        """`trained` keeps networks by their training cases.

        The network that saw neither fold 1 nor fold 2 serves both, and `ct-vit` and `ct-hybrid`
        share all of theirs: five folds and the final model need 15 networks, not 50.
        """
        from pylorus.learn.ct.vit import data_key, train_network

        cubes, labels = np.array(store.of(settings.cube, rows_of(cases))), cases.labels
        classes = len(cases.target.classes)
        networks, held_out = [], np.zeros((len(cases), classes))
        for held in inner:
            seen = cubes[~held], labels[~held]
            if (key := (settings.digest(), classes, data_key(*seen))) not in trained:
                trained[key] = train_network(settings, *seen, classes, seed, store.options)
            networks.append(trained[key])
            held_out[held] = trained[key].read(cubes[held])[0]
        return cls(store, settings, networks), held_out

    @classmethod
    def restore(cls, store: Measurements, state: dict[str, Any], arrays: Arrays) -> Self:
        from pylorus.learn.ct.vit import restore_network

        settings = Transformer.model_validate(state["settings"])
        store.want(settings.cube)
        each = [arrays_under(str(number), arrays) for number in range(state["networks"])]
        networks = [restore_network(settings, len(own["head.bias"]), own) for own in each]
        return cls(store, settings, networks)

    def values(self, cases: Cases) -> np.ndarray:
        return np.hstack([vectors for _, vectors in self._read(cases)])

    def scores(self, cases: Cases) -> np.ndarray:
        return np.mean([scores for scores, _ in self._read(cases)], axis=0)

    def stored(self) -> tuple[dict[str, Any], Arrays]:
        state = {"settings": self.settings.model_dump(mode="json"), "networks": len(self.networks)}
        return state, {
            f"{number}/{name}": values
            for number, network in enumerate(self.networks)
            for name, values in network.arrays().items()
        }

    def _read(self, cases: Cases) -> list[tuple[np.ndarray, np.ndarray]]:
        cubes = np.array(self.store.of(self.settings.cube, rows_of(cases)))
        return [network.read(cubes) for network in self.networks]
