"""What to measure and how, in the words of a PyRadiomics parameter file."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

import yaml
from pydantic import Field, PositiveFloat, model_validator

from pylorus.core.errors import PylorusError, unknown
from pylorus.core.settings import Frozen
from pylorus.ct.radiomics.names import FEATURES

Convention = Literal["pyradiomics", "ibsi"]
Interpolator = Literal[
    "sitkNearestNeighbor",
    "sitkLinear",
    "sitkBSpline",
    "sitkGaussian",
    "sitkHammingWindowedSinc",
    "sitkCosineWindowedSinc",
    "sitkWelchWindowedSinc",
    "sitkLanczosWindowedSinc",
    "sitkBlackmanWindowedSinc",
]
# SimpleITK's numbers for them. Its 5 is for label images.
_NUMBERED_INTERPOLATORS = dict(
    zip((1, 2, 3, 4, 6, 7, 8, 9, 10), get_args(Interpolator), strict=True)
)
Step = Annotated[float, Field(ge=0)]
Distance = Annotated[int, Field(ge=1, le=5)]

PAPER_IMAGES = ("Original", "Wavelet", "Square", "SquareRoot", "Logarithm")
IMAGE_TYPES = (*PAPER_IMAGES, "Exponential", "Gradient", "LoG")


class Setting(Frozen):
    convention: Convention = "pyradiomics"
    label: int | None = Field(default=None, gt=0)
    minimumROIDimensions: int = Field(default=2, ge=1, le=3)
    minimumROISize: int | None = Field(default=None, gt=0)
    normalize: bool = False
    normalizeScale: PositiveFloat = 1
    removeOutliers: PositiveFloat | None = None
    resampledPixelSpacing: tuple[Step, Step, Step] | None = None
    interpolator: Interpolator = "sitkBSpline"
    padDistance: int = Field(default=5, ge=0, le=5000)
    preCrop: bool = False
    resegmentRange: tuple[float] | tuple[float, float] | None = None
    resegmentMode: Literal["absolute", "relative", "sigma"] = "absolute"
    resegmentShape: bool = False
    binWidth: PositiveFloat = 25
    binCount: int | None = Field(default=None, gt=0, le=5000)
    force2D: bool = False
    force2Ddimension: int = Field(default=0, ge=0, le=2)
    distances: tuple[Distance, ...] = Field(default=(1,), min_length=1)
    voxelArrayShift: float = 0
    gldm_a: int = Field(default=0, ge=0, le=5000)
    wavelet: str = "coif1"
    level: int = Field(default=1, ge=1, le=8)
    start_level: int = Field(default=0, ge=0, le=8)
    sigma: tuple[Annotated[int, Field(gt=0)] | PositiveFloat, ...] = ()  # 1 and 1.0 name columns
    gradientUseSpacing: bool = True
    # Accepted at the one value that we have.
    symmetricalGLCM: Literal[True] = True
    weightingNorm: None = None
    label_channel: Literal[0] = 0
    # Without effect: masks are always aligned, and no diagnostic columns are written.
    correctMask: bool = False
    geometryTolerance: float | None = None
    additionalInfo: bool = True

    @model_validator(mode="before")
    @classmethod
    def _as_pyradiomics_reads_them(cls, values: Any) -> Any:
        """An empty setting keeps its default, but an empty interpolator turns resampling off."""
        if not isinstance(values, dict):
            return values
        given = {k: v for k, v in values.items() if v is not None or k not in cls.model_fields}
        interpolator = values.get("interpolator", "")
        if interpolator is None:
            given.pop("resampledPixelSpacing", None)
        elif isinstance(interpolator, int):
            given["interpolator"] = _NUMBERED_INTERPOLATORS.get(interpolator, interpolator)
        return given


class Params(Frozen):
    """The default is the filters of Tao et al., with every feature class."""

    setting: Setting = Setting()
    imageType: dict[str, dict[str, Any] | None] = Field(
        default_factory=lambda: dict.fromkeys(PAPER_IMAGES)
    )
    featureClass: dict[str, tuple[str, ...] | None] = Field(
        default_factory=lambda: dict.fromkeys(name for name in FEATURES if name != "shape2D")
    )

    @model_validator(mode="after")
    def _known_names(self) -> Self:
        """Here, so that a stored model's are checked as a file's are: they choose what is called."""
        for image_type in self.imageType:
            if image_type not in IMAGE_TYPES:
                raise unknown("image type", image_type, IMAGE_TYPES)
        for kind, names in self.featureClass.items():
            if kind not in FEATURES:
                raise unknown("feature class", kind, FEATURES)
            for name in names or ():
                if name not in FEATURES[kind]:
                    raise unknown(f"{kind} feature", name, FEATURES[kind])
        return self

    def setting_for(self, image_type: str) -> Setting:
        if not (own := self.imageType[image_type]):
            return self.setting
        return Setting.parse(self.setting.model_dump() | own, f"imageType {image_type}")

    def changed(self, **setting: Any) -> Self:
        values = self.setting.model_dump() | setting
        return self.model_copy(update={"setting": Setting.parse(values, "the settings")})


def read_params(path: Path) -> Params:
    try:
        values = yaml.safe_load(path.read_bytes())
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, RecursionError) as error:
        raise PylorusError(f"{path.name} is not YAML or JSON: {error}") from None
    if not isinstance(values, dict):
        raise PylorusError(f"{path.name} has none of setting, imageType and featureClass.")
    return parse_params(values, path.name)


def parse_params(values: dict[str, Any], source: str) -> Params:
    """As in PyRadiomics, a file that names no image type means the original image alone."""
    import pywt

    given = {"imageType": {"Original": None}} | {key: part for key, part in values.items() if part}
    if isinstance(given.get("setting"), dict):
        Setting.parse(given["setting"], source)  # Here a typo gets its hint.
    params = Params.parse(given, source)
    for image_type in params.imageType:
        setting = params.setting_for(image_type)
        if setting.wavelet not in pywt.wavelist(kind="discrete"):
            raise unknown("wavelet", setting.wavelet, pywt.wavelist(kind="discrete"))
        if image_type == "LoG" and not setting.sigma:
            raise PylorusError(f"In {source}: LoG needs widths in mm, as in 'sigma: [1.0, 3.0]'.")
    return params
