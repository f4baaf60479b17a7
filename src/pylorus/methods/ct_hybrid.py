"""The T stage of gastric cancer on CT, from radiomics and a vision transformer together.

Tao et al., J Med Internet Res 2024;26:e56851.

1. Radiomics features are measured on the lesion's largest slice. Those on which two readers agree
   (ICC) go to a classifier: in the paper, an SVM on their principal components.
2. A cube around the lesion's first, largest and last slices goes to a 3D vision transformer.
3. The two are joined. Here their scores are stacked on inner folds, with the lesion's size as a
   third, so that the hybrid is never much worse than size alone.
"""

from typing import Literal

from pydantic import Field

from pylorus.core.errors import PylorusError
from pylorus.core.settings import Frozen
from pylorus.ct.measures import Extraction
from pylorus.ct.radiomics.params import Params, read_params
from pylorus.learn.ct.harmonising import Harmoniser
from pylorus.learn.ct.predictors import Cubes, Radiomics, Size
from pylorus.learn.ct.transformers import Transformers, TransformerSettings
from pylorus.learn.ensemble.evidence import Estimator
from pylorus.learn.ensemble.linear_heads import Lasso, Ridge, Svm
from pylorus.methods.base import Setup, find_method
from pylorus.methods.base.ct import Branch, CtMethod, CtSettings


class RadiomicsSettings(Frozen):
    model: Literal["svm", "lasso", "ridge"] = "svm"
    slice: Literal["largest", "all"] = "largest"
    spacing_mm: float = Field(default=0.75, ge=0.1, le=10)
    ring_mm: float = Field(default=0, ge=0, le=50)
    params: str | None = None
    icc: float = Field(default=0.85, ge=0, lt=1)
    components: int = Field(default=15, ge=1)
    #: A column, such as the scanner, between whose values ComBat removes differences.
    harmonise: str | None = None


def radiomics_branch(settings: RadiomicsSettings, setup: Setup) -> Branch:
    params = read_params(path) if (path := setup.path(settings.params)) else Params()
    if params.setting.label not in (None, 1):  # Most files carry PyRadiomics' default.
        raise PylorusError(f"Remove 'label' from {settings.params}: train takes it as --label.")
    if params.setting.resampledPixelSpacing is None:
        params = params.changed(resampledPixelSpacing=(settings.spacing_mm,) * 3)
    how = Extraction(params=params, slice=settings.slice, ring_mm=settings.ring_mm)
    features = (Radiomics.name,)
    estimators: dict[str, Estimator] = {
        "svm": Svm(features, settings.components),
        "lasso": Lasso(features),
        "ridge": Ridge(features, long_tailed=True),
    }
    harmoniser = Harmoniser(column=settings.harmonise) if settings.harmonise else None
    predictor = Radiomics(measure=how, least_icc=settings.icc, harmoniser=harmoniser)
    return predictor, estimators[settings.model]


def transformer_branch(settings: TransformerSettings, setup: Setup) -> Branch:
    own = TransformerSettings(**settings.model_dump(include=set(TransformerSettings.model_fields)))
    return Cubes(cube=own.cube), Transformers(own, setup.seed)


class Settings(CtSettings):
    """All else comes from [ct-radiomics] and [ct-vit], whose work the hybrid then shares."""

    model: Literal["svm", "lasso", "ridge"] = "ridge"


class CtHybrid(CtMethod[Settings]):
    name = "ct-hybrid"
    settings_type = Settings
    also_reads = ("ct-radiomics", "ct-vit")

    def branches(self) -> list[Branch]:
        radiomics, transformer = (
            find_method(name)(self.setup).settings for name in self.also_reads
        )
        return [
            radiomics_branch(
                radiomics.model_copy(update={"model": self.settings.model}), self.setup
            ),
            transformer_branch(transformer, self.setup),
            (Size(), Ridge((Size.name,))),
        ]


METHOD = CtHybrid
