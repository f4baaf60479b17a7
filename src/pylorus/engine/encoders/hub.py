"""A model's files from the Hugging Face hub, which is asked only for what is not on disk."""

import errno
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pylorus.core.cache import while_unchanged
from pylorus.core.checksums import file_checksum
from pylorus.core.errors import PylorusError
from pylorus.core.progress import note
from pylorus.core.scratch import is_storage_fault
from pylorus.engine.encoders.registry import short_name
from pylorus.engine.memo import key_of, remember, remembered

WEIGHTS = ("model.safetensors", "pytorch_model.bin")
CONFIGS = ("config.json", "preprocessor_config.json")
_IMAGENET_FAMILIES = re.compile(rb'"model_type":\s*"(dinov|resnet|convnext|swin)')


def weights_in(folder: Path) -> Path | None:
    return next((folder / name for name in WEIGHTS if (folder / name).is_file()), None)


def hub_folder(hub_id: str) -> Path:
    """Files in the hub's cache that are found to be damaged are downloaded again."""
    folder = on_disk(hub_id)
    if folder is None or not _says_how_to_scale(hub_id):
        try:
            folder = _download(hub_id)
        except PylorusError as error:
            if folder is None:
                raise
            if not _usually_imagenet(folder):
                raise PylorusError(
                    f"The weights of {hub_id} are on disk, but not its {CONFIGS[1]}, which says "
                    f"how to scale the colours. {error}"
                ) from None
    if damaged := _damaged_files(folder):
        _download_again(hub_id, folder, damaged)
    return folder


def on_disk(hub_id: str) -> Path | None:
    """The folder with its configuration and weights, whichever program fetched them."""
    from huggingface_hub import try_to_load_from_cache

    # Each is a path, None if never asked for, or a marker if the hub has no such file.
    config, *weights = (try_to_load_from_cache(hub_id, name) for name in (CONFIGS[0], *WEIGHTS))
    folders = (Path(path).parent for path in weights if isinstance(path, str))
    return None if config is None else next(folders, None)


def published_checksum(weights: Path) -> str | None:
    """The hub's cache links each large file to one that is named by its SHA-256."""
    target = weights.readlink() if weights.is_symlink() else weights
    is_blob = target.parent.name == "blobs" and re.fullmatch("[0-9a-f]{64}", target.name)
    return target.name if is_blob else None


def _says_how_to_scale(hub_id: str) -> bool:
    """transformers fetches a network without the file that says how its pixels are scaled."""
    from huggingface_hub import try_to_load_from_cache

    config, processor = (try_to_load_from_cache(hub_id, name) for name in CONFIGS)
    is_timm = isinstance(config, str) and b'"architecture"' in Path(config).read_bytes()
    return is_timm or processor is not None or short_name(hub_id) is not None


def _usually_imagenet(folder: Path) -> bool:
    config = folder / CONFIGS[0]
    return config.exists() and bool(_IMAGENET_FAMILIES.search(config.read_bytes()))


def _download(hub_id: str) -> Path:
    note(f"Downloading {hub_id} from the Hugging Face hub.")
    with _explained(hub_id), _client_settings():
        for name in CONFIGS:
            _fetch(hub_id, name)
        for name in WEIGHTS:
            if weights := _fetch(hub_id, name):
                return weights.parent
    raise PylorusError(f"{hub_id} holds neither {' nor '.join(WEIGHTS)}, so it cannot be loaded.")


def _download_again(hub_id: str, folder: Path, names: list[str]) -> None:
    for name in names:
        note(f"{folder / name} is damaged. Downloading it again.")
        with _explained(hub_id), _client_settings():
            _fetch(hub_id, name, revision=folder.name, force_download=True)
        remember(_first_seen(folder / name), None)
    if damaged := _damaged_files(folder):
        raise PylorusError(
            f"The {damaged[0]} of {hub_id} is still damaged after a new download. A proxy or a "
            f"mirror may be changing it. {_elsewhere(hub_id)}"
        )


def _damaged_files(folder: Path) -> list[str]:
    damaged = [name for name in CONFIGS if (folder / name).exists() and not _is_json(folder / name)]
    weights = weights_in(folder)
    assert weights
    found = while_unchanged(weights, file_checksum)
    # Where there are no links, as on Windows, the file is compared with how it was first seen.
    expected = published_checksum(weights) or remembered(_first_seen(weights), lambda: found)
    return damaged if found == expected else [*damaged, weights.name]


def _first_seen(weights: Path) -> str:
    return key_of("downloaded", str(weights))


def _is_json(path: Path) -> bool:
    try:
        json.loads(path.read_bytes())
    except ValueError:
        return False
    return True


def _fetch(hub_id: str, name: str, **how: Any) -> Path | None:
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(hub_id, name, **how))
    except errors.LocalEntryNotFoundError as error:  # the hub itself was not reached
        # A mirror says only 404, and timm's models have no preprocessor file.
        cause = error.__cause__
        is_absent = isinstance(cause, errors.HfHubHTTPError) and cause.response.status_code == 404
        if is_absent and name == CONFIGS[1]:
            return None
        raise
    except errors.EntryNotFoundError:
        return None


@contextmanager
def _client_settings() -> Iterator[None]:
    from huggingface_hub import constants

    theirs = constants.HF_HUB_DISABLE_TELEMETRY, constants.HF_HUB_ETAG_TIMEOUT
    # Some set a huge timeout to mean none, but Python's sockets refuse one of over 24 days.
    ours = True, min(constants.HF_HUB_ETAG_TIMEOUT, 24 * 3600)
    constants.HF_HUB_DISABLE_TELEMETRY, constants.HF_HUB_ETAG_TIMEOUT = ours
    try:
        yield
    finally:
        constants.HF_HUB_DISABLE_TELEMETRY, constants.HF_HUB_ETAG_TIMEOUT = theirs


@contextmanager
def _explained(hub_id: str) -> Iterator[None]:
    from huggingface_hub import constants, errors

    try:
        yield
    except errors.GatedRepoError:
        raise PylorusError(
            f"{hub_id} is gated. Ask for access at https://huggingface.co/{hub_id}, then log in "
            "with `hf auth login` or set HF_TOKEN. The default encoder needs no account."
        ) from None
    except errors.RepositoryNotFoundError:
        raise PylorusError(
            f"'{hub_id}' is neither a folder nor a model on the Hugging Face hub that you may read."
        ) from None
    except Exception as error:  # Each layer under the hub's client has errors of its own.
        if isinstance(error, OSError) and (is_storage_fault(error) or error.errno == errno.EACCES):
            raise PylorusError(
                f"{hub_id} could not be saved in {constants.HF_HUB_CACHE} ({error.strerror}). Free "
                "some space there, or set HF_HOME to another folder."
            ) from None
        raise PylorusError(
            f"{hub_id} could not be downloaded ({_cause(error)}). Check the connection and any "
            "proxy's settings (HTTPS_PROXY, ALL_PROXY), and run the command again. If it is gated, "
            f"ask for access at https://huggingface.co/{hub_id} and set HF_TOKEN. {_elsewhere(hub_id)}"
        ) from None


def _cause(error: BaseException) -> str:
    """The client wraps a fault of the connection in general advice, but a missing package in the remedy."""
    cause = error if isinstance(error, ImportError) else error.__cause__ or error
    return str(cause).strip().partition("\n")[0] or type(cause).__name__


def _elsewhere(hub_id: str) -> str:
    return (
        f"With no internet here, run `pylorus download {hub_id} -o DIR` elsewhere, copy DIR, and "
        "give it in place of that name (for an encoder, as --encoder DIR)."
    )
