"""An encoder's weights, staged for a machine with no internet."""

import filecmp
import shutil
from pathlib import Path

from pylorus.core.errors import PylorusError
from pylorus.core.files import atomic, write_json
from pylorus.core.options import PathArg
from pylorus.core.result import Result
from pylorus.engine.encoders import load_encoder
from pylorus.engine.encoders.encoder import NAME_FILE
from pylorus.engine.encoders.hub import CONFIGS, WEIGHTS


def download(encoder: str, output: PathArg = "pylorus-download") -> Result:
    """Put an encoder in `output`, which then serves as `encoder=` anywhere."""
    folder = Path(output).expanduser()
    found = load_encoder(encoder)
    home = found.weights_file.parent
    names = [*(name for name in CONFIGS if (home / name).exists()), found.weights_file.name]
    for name in (*CONFIGS, *WEIGHTS):
        there = folder / name
        if there.exists() and not (
            name in names and filecmp.cmp(there, home / name, shallow=False)
        ):
            raise PylorusError(
                f"{folder} already holds another {name}. Choose a new folder with -o."
            )
    write_json(folder / NAME_FILE, {"name": found.name, "checksum": found.checksum})
    for name in names:  # weights last, so that a folder which has them is whole
        if not (folder / name).exists():
            with atomic(folder / name) as partial:
                shutil.copyfile(home / name, partial)
    size = found.weights_file.stat().st_size / 1e6
    terms = f"; {found.entry.terms}" if found.entry.terms else ""
    summary = (
        f"{found.name} ({size:,.0f} MB{terms}) is in {folder}\n"
        "Copy that folder to the other machine, and pass it there with --encoder, "
        "or to `predict` if it is a classifier."
    )
    return Result(summary=summary, output=folder)
