"""The folder that `pylorus stain` writes: one JSON file of weights per network."""

import json
from pathlib import Path

from pylorus.core.checksums import has_checksum, verified, with_checksum
from pylorus.core.errors import PylorusError
from pylorus.core.files import write_text
from pylorus.core.options import PathArg
from pylorus.core.recipe import Stain
from pylorus.core.settings import Frozen
from pylorus.core.stored import read_stored

_FORMAT = 1


class _Stored(Frozen):
    format_version: int = _FORMAT
    stain: Stain


def write_trained(folder: Path, stain: Stain) -> None:
    record = with_checksum(_Stored(stain=stain).model_dump())
    write_text(folder / f"{stain.method}.json", json.dumps(record, separators=(",", ":")))


def read_trained(method: str, folder: PathArg | None) -> Stain:
    if folder is None or not (path := Path(folder) / f"{method}.json").is_file():
        raise PylorusError(
            f"'{method}' is a trained network. Run `pylorus stain SOURCE TARGET -o DIR`, "
            "then pass --stain-reference DIR."
        )
    record = read_stored(path, _FORMAT)
    content = verified(record) if has_checksum(record) else record
    if content is None:
        raise PylorusError(
            f"{path} is damaged: it has changed since it was written. Copy it again."
        )
    return _Stored.parse(content, str(path)).stain
