"""Encoders by short name. An entry says only what the model's own configuration does not."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

DEFAULT_ENCODER = "dinov2-small"


@dataclass(frozen=True)
class Entry:
    hub_id: str
    terms: str = ""
    #: With "logits" a timm classifier keeps its head, and gives a score for each class.
    pooling: Literal["model", "class", "class+mean", "conch", "logits"] = "model"
    tile_um: float = 128
    tile_px: int | None = None
    crop: float = 1  # the share of the tile's width that the network sees, from its centre
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    timm_arguments: Mapping[str, Any] = field(default_factory=dict, hash=False)
    swiglu: bool = False
    #: As its config.json names it. With this, a folder is recognised by part of its name.
    architecture: str | None = None
    #: Billions of multiplications for a tile. EfficientNet's are slow ones, and count nearly double.
    work: float = 0

    @property
    def saw_pathology(self) -> bool:
        return not self.hub_id.startswith("timm/")

    @property
    def licence(self) -> str:
        return self.terms.removesuffix(_ON_TCGA)

    @property
    def saw_tcga(self) -> bool | None:
        """As its makers report. None where they have not said."""
        if self.terms.endswith(_ON_TCGA):
            return True
        return False if not self.saw_pathology or self.hub_id.startswith(_WITHOUT_TCGA) else None


_ON_TCGA = "; pretrained on TCGA"
_WITHOUT_TCGA = "MahmoodLab/UNI", "MahmoodLab/CONCH", "paige-ai/Virchow2", "prov-gigapath/"
_HALVES = (0.5, 0.5, 0.5)
_OPTIMUS: dict[str, Any] = {
    "mean": (0.707223, 0.578729, 0.703617),
    "std": (0.211883, 0.230117, 0.177517),
    "timm_arguments": {"img_size": 224, "init_values": 1e-5},
    "architecture": "vit_giant_patch14_reg4_dinov2",
    "work": 304,
}
_KAIKO = "1aurent/vit_{}_patch16_224.kaiko_ai_towards_large_pathology_fms"
_FROM_TCGA = f"non-commercial{_ON_TCGA}"

REGISTRY = {
    "efficientnet_b0": Entry("timm/efficientnet_b0.ra_in1k", "Apache-2.0", work=0.7),
    "resnet18": Entry("timm/resnet18.a1_in1k", "Apache-2.0", work=1.8),
    "resnet50": Entry("timm/resnet50.a1_in1k", "Apache-2.0", work=4.1),
    "dinov2-small": Entry("timm/vit_small_patch14_dinov2.lvd142m", "Apache-2.0", work=6.1),
    "kaiko-small": Entry(
        _KAIKO.format("small"), _FROM_TCGA, "class", 112, 224, mean=_HALVES, std=_HALVES, work=4.6,
    ),
    "lunit-dino": Entry(
        "1aurent/vit_small_patch16_224.lunit_dino", _FROM_TCGA, "class", 112, 224, work=4.6,
        architecture="vit_small_patch16_224",
    ),
    "kaiko-base": Entry(
        _KAIKO.format("base"), _FROM_TCGA, "class", 112, 224, mean=_HALVES, std=_HALVES, work=17.6,
    ),
    "phikon": Entry("owkin/phikon", _FROM_TCGA, "class", 112, 224, architecture="vit", work=17.6),
    "h0-mini": Entry(
        "bioptimus/H0-mini", f"gated, {_FROM_TCGA}", "class", 112, 224, swiglu=True,
        architecture="vit_base_patch14_reg4_dinov2", work=23.5,
    ),
    "uni": Entry(
        "MahmoodLab/UNI", "gated, non-commercial", "class", 112, 224,
        timm_arguments={"init_values": 1e-5}, architecture="vit_large_patch16_224", work=62,
    ),
    "uni2-h": Entry(
        "MahmoodLab/UNI2-h", "gated, non-commercial", "class", 112, 224, swiglu=True,
        timm_arguments={
            "depth": 24, "num_heads": 24, "embed_dim": 1536, "init_values": 1e-5,
            "mlp_ratio": 5.33334, "no_embed_class": True, "reg_tokens": 8,
        },
        architecture="vit_giant_patch14_224", work=186,
    ),
    "conch": Entry(
        "MahmoodLab/CONCH", "gated, non-commercial", "conch", 224, 448, work=78,
        mean=(0.48145466, 0.4578275, 0.40821073), std=(0.26862954, 0.26130258, 0.27577711),
    ),
    "virchow2": Entry(
        "paige-ai/Virchow2", "gated, non-commercial", "class+mean", 112, 224, swiglu=True,
        timm_arguments={"reg_tokens": 4}, architecture="vit_huge_patch14_224", work=170,
    ),
    "h-optimus-0": Entry("bioptimus/H-optimus-0", "gated, Apache-2.0", "class", 112, 224, **_OPTIMUS),
    "h-optimus-1": Entry("bioptimus/H-optimus-1", "gated, non-commercial", "class", 112, 224, **_OPTIMUS),
    "gigapath": Entry(
        "prov-gigapath/prov-gigapath", "gated", "class", 128, 256, crop=224 / 256,
        architecture="vit_giant_patch14_dinov2", work=228,
    ),
    "phikon-v2": Entry(
        "owkin/phikon-v2", _FROM_TCGA, "class", 112, 224, architecture="dinov2", work=62,
    ),
    "midnight": Entry(
        "kaiko-ai/midnight", f"MIT{_ON_TCGA}", "class+mean", 112, 224,
        mean=_HALVES, std=_HALVES, architecture="dinov2", work=300,
    ),
}  # fmt: skip


def short_name(name: str) -> str | None:
    """The entry meant by a short name, a hub id or a repository's name, in any letter case."""
    for short, entry in REGISTRY.items():
        hub_id = entry.hub_id.lower()
        if name.lower() in (short, hub_id, hub_id.split("/")[1]):
            return short
    return None


def short_name_within(name: str, config: Mapping[str, Any]) -> str | None:
    """The entry that a name such as `midnight-12k` mentions, if the architecture is that entry's."""
    architecture = config.get("architecture", config.get("model_type"))
    for short, entry in REGISTRY.items():
        words = short.replace("-", "[-_. ]?")
        is_mentioned = re.search(rf"(?<![a-z]){words}(?![a-z])", name.lower())
        if is_mentioned and entry.architecture and entry.architecture == architecture:
            return short
    return None
