"""The default: a fixed set of general heads, averaged by their results on inner folds."""

import numpy as np

from pylorus.core.settings import Frozen
from pylorus.engine.store import Store
from pylorus.learn.bags.attention_settings import AttentionSettings
from pylorus.learn.bags.slides import BAG_KINDS
from pylorus.learn.cases import Cases
from pylorus.learn.ensemble.evidence import Estimator, Evidence
from pylorus.learn.ensemble.linear_heads import Ridge
from pylorus.learn.ensemble.model import Ensemble
from pylorus.methods.base.ensemble import BagMethod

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

    def read_settings(self) -> AutoSettings:
        own = self.setup.config.get(self.name, {})
        if isinstance(nested := own.get("attention", {}), dict):
            own = {**own, "attention": {**self.setup.config.get("attention", {}), **nested}}
        return AutoSettings.parse(own, f"[{self.name}]")

    def estimators(self, evidence: Evidence, training: Cases, store: Store) -> list[Estimator]:
        many = bool(evidence.bags) and np.median([b.size for b in evidence.bags]) >= _FEWEST_TILES
        blocks: list[tuple[str, ...]] = list(
            _POOLINGS if many else _POOLINGS[: bool(evidence.bags)]
        )
        if self.setup.covariates:
            blocks += [(*pooling, "covariates") for pooling in [(), *blocks]]
        estimators: list[Estimator] = [
            Ridge(each, across_sites=each != ("covariates",)) for each in blocks
        ]
        if many and self.settings.use_attention:
            from pylorus.learn.bags.attention import GatedAttention

            estimators.append(GatedAttention(self.settings.attention, self.seed, across_sites=True))
        return estimators

    def describe(self, model: Ensemble) -> str:
        members = sorted(model.members, key=lambda each: -each.weight)
        weights = "; ".join(f"{each.head.name}, {each.weight:.0%}" for each in members)
        return (
            "A fixed set of candidate models was fitted to the training patients; each was "
            "calibrated on inner folds, and they were blended by their inner held-out likelihood "
            f"(weights in the final model: {weights}). Wherever inner folds held out whole sites, "
            "ridge regressions on image features were also penalised for the variance of their "
            "scores between sites, any attention network was trained on randomly shifted features "
            "to imitate other sites, and the weights were shrunk towards equal shares for the two "
            "kinds of model."
        )


METHOD = Auto
