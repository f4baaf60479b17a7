"""The default: a fixed set of general heads, blended by their results on inner folds."""

from dataclasses import replace

import numpy as np

from pylorus.core.settings import Frozen
from pylorus.learn.attention_settings import AttentionSettings
from pylorus.learn.bag_source import BAG_KINDS
from pylorus.learn.bags import Evidence
from pylorus.learn.cases import Cases
from pylorus.learn.heads import PooledHead
from pylorus.learn.method import Model
from pylorus.methods._bags import BagMethod, Candidate, as_bag_model
from pylorus.methods.base import Setup

# For signals that are diffuse, that lie in heterogeneity, and that are focal.
_POOLINGS = (("mean",), ("mean", "spread"), ("mean", "top", "bottom"))
_FEWEST_TILES = 2


class AutoSettings(Frozen):
    use_attention: bool = True
    attention: AttentionSettings = AttentionSettings()


class Auto(BagMethod[AutoSettings]):
    name = "auto"
    settings_type = AutoSettings
    inputs = (*BAG_KINDS, "covariates")
    also_reads = ("attention",)

    def __init__(self, setup: Setup) -> None:
        own = setup.config.get(self.name, {})
        if isinstance(nested := own.get("attention", {}), dict):
            own = {**own, "attention": {**setup.config.get("attention", {}), **nested}}
        super().__init__(replace(setup, config={**setup.config, self.name: own}))

    def candidates(
        self, evidence: Evidence, cases: Cases, inner: list[np.ndarray]
    ) -> list[Candidate]:
        many = bool(evidence.bags) and np.median([b.size for b in evidence.bags]) >= _FEWEST_TILES
        blocks: list[tuple[str, ...]] = list(
            _POOLINGS if many else _POOLINGS[: bool(evidence.bags)]
        )
        if self.setup.covariates:
            blocks += [(*pooling, "covariates") for pooling in [(), *blocks]]
        heads: list[Candidate] = [PooledHead.fit(each, evidence, cases, inner) for each in blocks]
        if many and self.settings.use_attention:
            from pylorus.learn.attention import AttentionHead

            settings, seed, options = self.settings.attention, self.setup.seed, self.setup.options
            heads.append(AttentionHead.fit(settings, evidence, cases, inner, seed, options))
        return heads

    def describe(self, model: Model) -> str:
        fitted = as_bag_model(model)
        parts = sorted(fitted.blend.parts, key=lambda part: -part.weight)
        weights = "; ".join(f"{part.head.name}, {part.weight:.0%}" for part in parts)
        return (
            f"{self.describe_inputs(fitted)} A fixed set of candidate models was fitted to the "
            "training patients; each was calibrated on inner folds, and they were blended by their "
            f"inner held-out likelihood (weights in the final model: {weights})."
        ).strip()


METHOD = Auto
