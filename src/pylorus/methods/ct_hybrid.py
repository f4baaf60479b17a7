"""Radiomics, the transformer and size in one model (after Tao et al. 2024)."""

from dataclasses import replace
from typing import Literal

from pylorus.learn.cases import Cases
from pylorus.learn.ct.heads import Inner
from pylorus.learn.ct.measures import Measure
from pylorus.learn.ct.parts import Fitted
from pylorus.methods._ct import CtMethod, CtSettings
from pylorus.methods.base import Setup
from pylorus.methods.ct_radiomics import CtRadiomics
from pylorus.methods.ct_size import CtSize
from pylorus.methods.ct_vit import CtVit


class Settings(CtSettings):
    """All else comes from [ct-radiomics] and [ct-vit], whose work the hybrid then shares."""

    model: Literal["svm", "lasso", "ridge"] = "ridge"


class CtHybrid(CtMethod[Settings]):
    name = "ct-hybrid"
    settings_type = Settings
    also_reads = (CtRadiomics.name, CtVit.name)

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        radiomics = {**setup.config.get(CtRadiomics.name, {}), "model": self.settings.model}
        setup = replace(setup, config={**setup.config, CtRadiomics.name: radiomics})
        self.members: list[CtMethod] = [CtRadiomics(setup), CtVit(setup), CtSize(setup)]

    def measures(self) -> list[Measure]:
        return [measure for member in self.members for measure in member.measures()]

    def fit_parts(self, cases: Cases, inner: Inner) -> list[Fitted]:
        return [part for member in self.members for part in member.fit_parts(cases, inner)]


METHOD = CtHybrid
