"""Validated biomarkers for gastric and oesophageal cancer from H&E slides and CT.

Each command is a function of the same name, imported when first used.
"""

import os
import pkgutil
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pylorus.core.errors import PylorusError as PylorusError

if TYPE_CHECKING:
    from pylorus.workflows.associate import associate as associate
    from pylorus.workflows.check import check as check
    from pylorus.workflows.demo import demo as demo
    from pylorus.workflows.download import download as download
    from pylorus.workflows.embed import embed as embed
    from pylorus.workflows.evaluate import evaluate as evaluate
    from pylorus.workflows.labels import labels as labels
    from pylorus.workflows.map import map as map
    from pylorus.workflows.nuclei import nuclei as nuclei
    from pylorus.workflows.predict import predict as predict
    from pylorus.workflows.radiomics import radiomics as radiomics
    from pylorus.workflows.stain import stain as stain
    from pylorus.workflows.train import train as train
    from pylorus.workflows.validate import validate as validate
    from pylorus.workflows.view import view as view

__version__ = "0.2.0"

# A waiting thread that spins takes the core from the one that it waits for, if the machine is in use.
# torch and NumPy read these as they are imported.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")


def __dir__() -> list[str]:
    workflows = pkgutil.iter_modules([str(Path(__file__).parent / "workflows")])
    return [*globals(), *(module.name for module in workflows)]


def __getattr__(name: str) -> Any:
    if name not in __dir__():
        raise AttributeError(f"module 'pylorus' has no attribute {name!r}")
    return getattr(import_module(f"pylorus.workflows.{name}"), name)
