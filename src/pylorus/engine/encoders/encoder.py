"""Finding an encoder and describing it. Torch is imported only if the network must be built."""

import json
import re
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pylorus.core.cache import while_unchanged
from pylorus.core.checksums import file_checksum
from pylorus.core.errors import PylorusError, listing, unknown
from pylorus.core.options import Names, split_names
from pylorus.core.progress import note
from pylorus.core.recipe import Recipe
from pylorus.engine.encoders.hub import (
    CONFIGS,
    WEIGHTS,
    hub_folder,
    on_disk,
    published_checksum,
    weights_in,
)
from pylorus.engine.encoders.registry import (
    DEFAULT_ENCODER,
    REGISTRY,
    Entry,
    short_name,
    short_name_within,
)
from pylorus.engine.memo import key_of, recall, remember, remembered
from pylorus.engine.runtime.network import IMAGENET_MEAN, IMAGENET_STD, Network

if TYPE_CHECKING:
    import torch

NAME_FILE = "pylorus-encoder.json"  # says which encoder a downloaded folder holds, and its checksum
_HUB_ID = re.compile(r"\w([\w.-]*\w)?/\w([\w.-]*\w)?", re.ASCII)
_MIDNIGHT_DESIGN = "dinov2", 1536  # which is that of DINOv2-giant


@dataclass(frozen=True)
class Encoder:
    name: str
    entry: Entry
    weights_file: Path
    weights: str  # a digest of the weights and of everything that says how to use them
    mean: tuple[float, ...]
    std: tuple[float, ...]
    tile_px: int
    checksum: str  # of the file of weights alone

    @property
    def config(self) -> dict[str, Any]:
        return read_json(self.weights_file.with_name(CONFIGS[0]))

    def build(self, tile_px: int | None = None) -> torch.nn.Module:
        """The module from normalised NCHW tiles to N x D features, or to class scores."""
        from pylorus.engine.encoders.modules import build_encoder

        if while_unchanged(self.weights_file, file_checksum, afresh=True) != self.checksum:
            raise PylorusError(
                f"{self.weights_file} is damaged, or has just been replaced. Run the command again."
            )
        return build_encoder(self, tile_px or self.tile_px)

    def network(self, tile_px: int | None = None) -> Network:
        key = key_of(self.weights, self.entry.pooling, self.entry.crop, "pruned")
        size = self.weights_file.stat().st_size
        return Network(partial(self._build_pruned, tile_px), self.mean, self.std, key, size)

    def _build_pruned(self, tile_px: int | None) -> torch.nn.Module:
        from pylorus.engine.encoders.modules import pruned

        return pruned(self.build(tile_px), self.entry.pooling)


def load_encoder(name: Names | Path | None = None) -> Encoder:
    """By local folder, short name, hub id or timm name. Refused unless it runs as its maker's does."""
    if len(names := encoder_names(name)) > 1:
        raise PylorusError(f"Only `train` compares encoders. Choose one of {listing(names)}.")
    encoder = _find(next(iter(names), None))
    if "architecture" not in encoder.config and encoder.entry.pooling != "conch":
        _require_known_scaling(encoder)
        _require_standard_network(encoder)
    return encoder


def _find(name: str | Path | None) -> Encoder:
    name = str(name or DEFAULT_ENCODER).removeprefix("hf-hub:").removeprefix("hf_hub:")
    folder = Path(name).expanduser()
    # A folder of results may well be called "resnet50"; only one with weights is meant.
    if weights_in(folder):
        return _describe_local(folder.resolve())
    if not (short := short_name(name)) and folder.exists():
        raise PylorusError(f"An encoder is a folder holding {' or '.join(WEIGHTS)}; {name} is not.")
    hub_id = REGISTRY[short].hub_id if short else _hub_id(name)
    return describe(short or short_name(hub_id) or hub_id, hub_folder(hub_id))


def encoder_for(recipe: Recipe, given: Names | Path | None = None) -> Encoder:
    """The very encoder that a stored recipe names. `given` says where it is now."""
    last_seen = recall(key_of("folder", recipe.weights))
    if not given and last_seen and weights_in(Path(last_seen)):
        given = last_seen
    if not given and not short_name(recipe.encoder) and not _HUB_ID.fullmatch(recipe.encoder):
        raise PylorusError(
            f"The encoder '{recipe.encoder}' came from a local folder. Pass it with --encoder."
        )
    named = [_find(name) for name in encoder_names(given)] or [_named_by_recipe(recipe.encoder)]
    for each in named:
        # A folder's name, or the registry's entry for it, may have changed since.
        entries = REGISTRY.get(recipe.encoder), Entry(recipe.encoder)
        as_then = (describe(recipe.encoder, each.weights_file.parent, e) for e in entries if e)
        if found := next((e for e in chain([each], as_then) if _fits(e, recipe)), None):
            return found
    raise PylorusError(
        f"This recipe needs the encoder '{recipe.encoder}' with weights {recipe.weights}, but "
        f"'{named[0].name}' in {named[0].weights_file.parent} has weights {named[0].weights}. "
        "Pass the original folder with --encoder, or train again."
    )


def encoder_names(given: Names | Path | None) -> list[str]:
    """Those in `--encoder A,B`. A folder's own name may have a comma."""
    if isinstance(given, Path) or (isinstance(given, str) and weights_in(Path(given).expanduser())):
        return [str(given)]
    return split_names(given if given is None or isinstance(given, str) else list(map(str, given)))


def _fits(encoder: Encoder, recipe: Recipe) -> bool:
    return (encoder.weights, encoder.entry.pooling) == (recipe.weights, recipe.pooling)


def stored_encoder(folder: Path) -> Encoder:
    """The fine-tuned network in a model's folder: timm's, as safetensors, and never a download."""
    if (folder / WEIGHTS[0]).is_file():
        encoder = describe(str(read_json(folder / NAME_FILE).get("name")), folder.resolve())
        if "architecture" in encoder.config and encoder.entry.pooling != "conch":
            return encoder
    raise PylorusError(f"The network in {folder} is missing or damaged. Copy the model again.")


def _named_by_recipe(name: str) -> Encoder:
    """A recipe may be a stranger's, so it cannot choose a folder, or any publisher it likes."""
    short = short_name(name)
    hub_id = REGISTRY[short].hub_id if short else _hub_id(name)
    if not (short or hub_id.startswith("timm/") or on_disk(hub_id)):
        raise PylorusError(
            f"This needs the encoder '{hub_id}' from the Hugging Face hub. If you trust its "
            f"publisher, pass --encoder {hub_id} to download it."
        )
    return describe(short or hub_id, hub_folder(hub_id))


def is_hub_id(name: str) -> bool:
    """Whether it has the form owner/name."""
    return bool(_HUB_ID.fullmatch(name)) and "--" not in name and ".." not in name


def _hub_id(name: str) -> str:
    if is_hub_id(name):
        return name
    if re.search(r"[/\\]", name):
        raise PylorusError(f"There is no encoder folder {name}.")
    return remembered(key_of("timm", name), partial(_timm_hub_id, name))


def _timm_hub_id(name: str) -> str:
    import timm

    tagged = timm.list_pretrained()
    untagged = [full.split(".")[0] for full in tagged]
    if name not in tagged and name not in untagged:
        raise unknown("encoder", name, dict.fromkeys([*REGISTRY, *untagged, *tagged]))
    if not (hub_id := timm.get_pretrained_cfg(name).hf_hub_id):
        raise PylorusError(f"timm has no weights for '{name}' on the hub. Give a local folder.")
    return hub_id


def local_name(folder: Path) -> str:
    # In the hub's own cache, files lie in models--<owner>--<name>/snapshots/<commit>.
    snapshot = folder.parent.name == "snapshots"
    called = folder.parents[1].name.rpartition("--")[2] if snapshot else folder.name
    return str(read_json(folder / NAME_FILE).get("name", called))


def _describe_local(folder: Path) -> Encoder:
    name, config = local_name(folder), read_json(folder / CONFIGS[0])
    encoder = describe(short_name(name) or short_name_within(name, config) or name, folder)
    require_intact(encoder)
    remember(key_of("folder", encoder.weights), str(folder))
    return encoder


def require_intact(encoder: Encoder) -> None:
    label = read_json(encoder.weights_file.with_name(NAME_FILE))
    expected = label.get("checksum") or published_checksum(encoder.weights_file)
    if expected and expected != encoder.checksum:
        raise PylorusError(
            f"{encoder.weights_file} is damaged: it has changed since it was downloaded. Copy it "
            "again, or download it to a new folder with `pylorus download`."
        )


def describe(name: str, folder: Path, entry: Entry | None = None) -> Encoder:
    entry = entry or REGISTRY.get(name, Entry(name))
    weights_file = weights_in(folder)
    assert weights_file
    config, processor = (read_json(folder / file) for file in CONFIGS)
    if entry.pooling != "conch" and not {"architecture", "model_type"} & config.keys():
        raise PylorusError(f"{folder} needs the config.json of a timm or transformers model.")
    pretrained = config.get("pretrained_cfg", config)
    mean = entry.mean or pretrained.get("mean") or processor.get("image_mean") or IMAGENET_MEAN
    std = entry.std or pretrained.get("std") or processor.get("image_std") or IMAGENET_STD
    fixed = pretrained.get("input_size") if pretrained.get("fixed_input_size") else None
    native = fixed[-1] if fixed else config.get("image_size", 224)
    # DINOv2's 518 px costs six times as much, and adds no detail to a tile of this width.
    tile_px = entry.tile_px or (native if native <= 512 else 224)
    content = while_unchanged(weights_file, file_checksum)
    digest = key_of(content, json.dumps([config, mean, std], sort_keys=True))[:16]
    return Encoder(name, entry, weights_file, digest, tuple(mean), tuple(std), tile_px, content)


def _require_standard_network(encoder: Encoder) -> None:
    """transformers would load what it can of another design into its own, and say nothing."""

    def unused() -> list[str]:
        from pylorus.engine.encoders.modules import unused_weights

        return unused_weights(encoder)

    if "AutoModel" in str(encoder.config.get("auto_map")):
        evidence = "its config.json has 'auto_map'"
    elif names := remembered(key_of("unused", encoder.weights), unused):
        evidence = f"transformers has no place for its weights {listing(names, 3)}"
    else:
        return
    raise PylorusError(
        f"The encoder '{encoder.name}' needs its maker's own code ({evidence}), which Pylorus never "
        "runs. Choose another encoder, or make the features with its maker's tools or TRIDENT and "
        "give those in a 'features' column."
    )


def _require_known_scaling(encoder: Encoder) -> None:
    folder, config = encoder.weights_file.parent, encoder.config
    if encoder.name in REGISTRY or "image_mean" in read_json(folder / CONFIGS[1]):
        return
    unsaid = f"The encoder in {folder} has no {CONFIGS[1]} to say how colours are scaled"
    if (config["model_type"], config.get("hidden_size")) == _MIDNIGHT_DESIGN:
        raise PylorusError(
            f"{unsaid}, and encoders of its design differ in that. If it is Midnight, put "
            "'midnight' in the folder's name. Otherwise add that file from its repository."
        )
    note(f"{unsaid}, so ImageNet's means and deviations are used.", once=True)


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except ValueError, TypeError:
        raise PylorusError(f"{path} is damaged: copy or download it again.") from None
