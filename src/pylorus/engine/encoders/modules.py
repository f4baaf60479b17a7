"""Building an encoder's torch module from files on disk. No code from a model folder is run."""

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from pickle import UnpicklingError
from typing import TYPE_CHECKING, Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from pylorus.core.errors import PylorusError

if TYPE_CHECKING:
    from pylorus.engine.encoders.encoder import Encoder

Pool = Callable[[Any, torch.Tensor], torch.Tensor]
# Settings by which timm or transformers would fetch or open further weights, or run hub kernels.
_REACHES_OUT = re.compile(
    r"pretrained_cfg_overlay|checkpoint_path|cache_dir|use_pretrained_backbone|pretrained|backbone"
    r"|_?quantization_config|.*_implementation.*|use_kernels|kernel_config"
)
_BUILT_IN = ("eager", "sdpa")
_NOT_FOR_FEATURES = re.compile(r"^pooler\.|(mask_token|position_ids|position_index)$")


class Pooled(torch.nn.Module):
    """A backbone, the central square that it sees, and how its output becomes one vector."""

    def __init__(self, backbone: torch.nn.Module, pool: Pool, tile_px: int, seen_px: int) -> None:
        super().__init__()
        self.backbone, self.pool = backbone, pool
        margin = (tile_px - seen_px) // 2
        self.centre = slice(margin, margin + seen_px) if seen_px < tile_px else None

    def forward(self, tiles: torch.Tensor) -> torch.Tensor:
        if self.centre:
            tiles = tiles[:, :, self.centre, self.centre]
        return self.pool(self.backbone, tiles).flatten(1)


def build_encoder(encoder: Encoder, tile_px: int) -> torch.nn.Module:
    seen_px = round(tile_px * encoder.entry.crop)
    load = _timm if "architecture" in encoder.config else _transformers
    if encoder.entry.pooling == "conch":
        load = _conch
    with _loading(encoder, tile_px):
        module = Pooled(*load(encoder, seen_px), tile_px, seen_px).eval()
        with torch.no_grad():
            module(torch.zeros(1, 3, tile_px, tile_px))
    return module


class _ClassTokenOnly(torch.nn.Module):
    """A ViT's last block, where nothing reads the other tokens that it would make."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.block = block

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        block = self.block
        token = tokens[:, :1] + block.ls1(block.attn(block.norm1(tokens))[:, :1])
        return token + block.ls2(block.mlp(block.norm2(token)))


def pruned(module: Any, pooling: str) -> torch.nn.Module:
    """Without the work that its pooling throws away. It is then only for running, not for tuning."""
    from timm.models.vision_transformer import Block, VisionTransformer

    vit = module.backbone
    is_plain = type(vit) is VisionTransformer and type(vit.blocks[-1]) is Block
    if is_plain and (pooling == "class" or (pooling == "model" and vit.global_pool == "token")):
        vit.blocks[-1] = _ClassTokenOnly(vit.blocks[-1])
    return module


def unused_weights(encoder: Encoder) -> list[str]:
    """Those of a transformers model, its heads apart, for which the library has no place."""
    with _loading(encoder, encoder.tile_px):
        model, report = _from_pretrained(encoder)
    parts = {name for name, _ in model.named_children()}
    names = (key.removeprefix(f"{model.base_model_prefix}.") for key in report["unexpected_keys"])
    inside = (name for name in names if name.partition(".")[0] in {*parts, name})
    return sorted(name for name in inside if not _NOT_FOR_FEATURES.search(name))


@contextmanager
def _loading(encoder: Encoder, tile_px: int) -> Iterator[None]:
    if risky := next(_reaching_out(encoder.config), None):
        raise PylorusError(
            f"The config.json in {encoder.weights_file.parent} sets '{risky}', by which it could "
            "fetch or run something from elsewhere. Remove that setting."
        )
    try:
        yield
    except PylorusError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:300]
        if encoder.entry.pooling == "logits":
            raise PylorusError(
                f"The weights of '{encoder.name}' do not fit timm's "
                f"{encoder.config['architecture']} as its config.json describes it ({cause}). Its "
                "maker may have changed the design, and Pylorus never runs a maker's own code."
            ) from error
        raise PylorusError(
            f"The encoder '{encoder.name}' in {encoder.weights_file.parent} cannot be loaded for "
            f"tiles of {tile_px} px ({cause}). Check --tile-px, or fetch the files again with "
            "`pylorus download`."
        ) from error


def _reaching_out(config: dict[str, Any]) -> Iterator[str]:
    for name, value in config.items():
        is_harmless = not value or value in _BUILT_IN or name.endswith("_autoset")
        if _REACHES_OUT.fullmatch(name) and not is_harmless:
            yield name
        elif isinstance(value, dict):
            yield from _reaching_out(value)


def _timm(encoder: Encoder, size_px: int) -> tuple[torch.nn.Module, Pool]:
    import timm

    entry, config = encoder.entry, encoder.config
    stored = config.get("pretrained_cfg", config)
    classes = config.get("num_classes", stored.get("num_classes", 0))
    arguments = {**entry.timm_arguments, **(config.get("model_args") or {}), "num_classes": classes}
    if entry.swiglu:
        arguments |= {"mlp_layer": timm.layers.SwiGLUPacked, "act_layer": torch.nn.SiLU}
    if config["architecture"].startswith("vit_") or stored.get("fixed_input_size"):
        arguments["img_size"] = size_px  # timm resamples the position embedding to fit
    if not timm.is_model(config["architecture"]):
        raise ValueError(f"timm has no architecture '{config['architecture']}'")
    weights = _tensors(encoder.weights_file)

    class Source(timm.models.PretrainedCfg):
        """timm would copy weights given as a setting, and keep the copy: gigabytes for UNI2-h."""

        def to_dict(self, *how: Any, **more: Any) -> dict[str, Any]:
            return super().to_dict(*how, **more) | {"state_dict": weights}

    # With the head as it was saved, timm insists that every weight is present.
    model = timm.create_model(
        config["architecture"], True, Source(num_classes=classes), **arguments
    )
    weights.clear()
    if classes and entry.pooling != "logits":
        model.reset_classifier(0)

    def pool(model: Any, tiles: torch.Tensor) -> torch.Tensor:
        if entry.pooling in ("model", "logits"):
            return model(tiles)
        return _from_tokens(model.forward_features(tiles), entry.pooling, model.num_prefix_tokens)

    return model, pool


def _from_pretrained(encoder: Encoder) -> tuple[Any, dict[str, Any]]:
    transformers = _optional("transformers", encoder, "pip install 'pylorus[transformers]'")
    return transformers.AutoModel.from_pretrained(
        encoder.weights_file.parent,
        local_files_only=True,
        trust_remote_code=False,
        weights_only=True,
        output_loading_info=True,
    )


def _transformers(encoder: Encoder, size_px: int) -> tuple[torch.nn.Module, Pool]:
    model, report = _from_pretrained(encoder)
    if missing := [key for key in report["missing_keys"] if not key.startswith("pooler.")]:
        raise ValueError(f"its weights lack {min(missing)}")

    def pool(model: Any, tiles: torch.Tensor) -> torch.Tensor:
        output = model(pixel_values=tiles)
        if output.last_hidden_state.ndim == 4:  # a convolutional network
            return output.pooler_output
        if not hasattr(model.embeddings, "cls_token"):
            return output.last_hidden_state.mean(1)
        return _from_tokens(output.last_hidden_state, encoder.entry.pooling, 1)

    return getattr(model, "vision_model", model).float(), pool


def _conch(encoder: Encoder, size_px: int) -> tuple[torch.nn.Module, Pool]:
    remedy = "pip install git+https://github.com/Mahmoodlab/CONCH.git"
    conch = _optional("conch.open_clip_custom", encoder, remedy)
    model, _ = conch.create_model_from_pretrained(
        "conch_ViT-B-16", str(encoder.weights_file), force_image_size=size_px
    )
    return model, lambda model, x: model.encode_image(x, proj_contrast=False, normalize=False)


def _from_tokens(tokens: torch.Tensor, pooling: str, first_patch: int) -> torch.Tensor:
    if pooling == "class+mean":
        return torch.cat([tokens[:, 0], tokens[:, first_patch:].mean(1)], dim=1)
    return tokens[:, 0]


def _tensors(path: Path) -> dict[str, torch.Tensor]:
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        with warnings.catch_warnings(action="ignore"):  # It warns of TorchScript, then refuses it.
            return torch.load(path, map_location="cpu", weights_only=True)  # tensors, never code
    except (SafetensorError, UnpicklingError, RuntimeError, EOFError) as error:
        # Torch's own message advises turning the protection off.
        raise PylorusError(
            f"{path} cannot be loaded as plain weights: it is damaged, or it holds code, which "
            "Pylorus never runs. Fetch it again, or ask its maker for a model.safetensors."
        ) from error


def _optional(module: str, encoder: Encoder, remedy: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise PylorusError(
            f"The encoder '{encoder.name}' needs another package: {remedy}"
        ) from None
