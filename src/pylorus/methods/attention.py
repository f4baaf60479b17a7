"""Attention-based multiple-instance learning (Ilse et al. 2018)."""

from pylorus.engine.store import Store
from pylorus.learn.bags.attention import GatedAttention
from pylorus.learn.bags.attention_settings import AttentionSettings
from pylorus.learn.cases import Cases
from pylorus.learn.ensemble.evidence import Estimator, Evidence
from pylorus.learn.ensemble.model import Ensemble
from pylorus.methods.base.ensemble import BagMethod


class Attention(BagMethod[AttentionSettings]):
    name = "attention"
    settings_type = AttentionSettings
    maps_attention = True

    def estimators(self, evidence: Evidence, training: Cases, store: Store) -> list[Estimator]:
        return [GatedAttention(self.settings, self.seed)]

    def describe(self, model: Ensemble) -> str:
        return (
            f"Gated attention networks (Ilse et al., 2018; {self.settings.hidden} hidden units, "
            f"{self.settings.epochs} epochs) were trained on inner folds of the training patients, "
            "averaged, and calibrated on their held-out scores."
        )


METHOD = Attention
