"""Tumour volume alone: the baseline that any model of CT has to beat."""

from pylorus.learn.ct.predictors import Size
from pylorus.learn.ensemble.linear_heads import Ridge
from pylorus.methods.base.ct import Branch, CtMethod, CtSettings


class CtSize(CtMethod[CtSettings]):
    name = "ct-size"
    settings_type = CtSettings
    uses_covariates = False
    baselines = ()

    def branches(self) -> list[Branch]:
        return [(Size(), Ridge((Size.name,)))]


METHOD = CtSize
