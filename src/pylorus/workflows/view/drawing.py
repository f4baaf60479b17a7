"""`view INPUT -o DIR`: finding what there is to draw on, and starting its page."""

from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from starlette.applications import Starlette

from pylorus.cohort.cells import is_table
from pylorus.cohort.inputs import read_inputs
from pylorus.core.errors import PylorusError
from pylorus.core.options import Options, TableArg
from pylorus.core.progress import note
from pylorus.viewer.folder import Folder
from pylorus.viewer.work_folder import MARKS, claim
from pylorus.workflows.within import has_annotations

_HONOURED = {
    *("encoder", "tile_um", "tile_px", "mpp", "device", "precision"),
    *("clinical", "files", "column", "sheet", "missing", "series", "label"),
}


def drawing_app(source: TableArg, output: Path, options: Options, held: ExitStack) -> Starlette:
    """What must be let go when the page stops is added to `held`."""
    if unused := sorted(options.keys() - _HONOURED):
        raise PylorusError(f"`view` takes no --{unused[0].replace('_', '-')}.")
    predicted: dict[str, Path] = {}
    if not is_table(source) and Path(str(source), "inputs.csv").expanduser().is_file():
        source, predicted, options = _of_results(Folder(Path(str(source))), options)
    cohort = read_inputs(source, options, ["slide", "ct"])
    for item in cohort.excluded:
        note(f"{item.id} is left out. {item.reason}")
    kinds = [
        kind for kind in ("slide", "ct") if kind in cohort.rows and cohort.rows[kind].notna().any()
    ]
    if len(kinds) > 1:
        raise PylorusError(
            "There are both slides and CT here. Open each kind by itself, with its own -o."
        )
    if kinds == ["ct"]:
        from pylorus.viewer.outlining import Outlining

        outlining = Outlining(cohort.rows, output, options)
        held.callback(outlining.close)
        return outlining.app
    return _teaching_app(cohort.rows, predicted, output, options, held)


def _teaching_app(
    rows: pd.DataFrame,
    predicted: Mapping[str, Path],
    output: Path,
    options: Options,
    held: ExitStack,
) -> Starlette:
    from pylorus.learn.tiles.learner import TileLearner
    from pylorus.learn.tiles.settings import TileSettings
    from pylorus.viewer.teaching.routes import teaching_app
    from pylorus.viewer.teaching.session import Teaching
    from pylorus.viewer.teaching.workspace import Workspace

    def save(*taught: Any) -> None:
        from pylorus.workflows.view.taught_model import save_taught

        save_taught(output, rows, *taught)

    held.callback(claim(output, MARKS).release)
    workspace = Workspace(output, rows, bool(predicted) or has_annotations(rows))
    teaching = Teaching(
        workspace, options, predicted, partial(TileLearner.of, TileSettings(), options, 0), save
    )
    held.callback(teaching.close)
    return teaching_app(teaching)


def _of_results(folder: Folder, options: Options) -> tuple[pd.DataFrame, dict[str, Path], Options]:
    """The slides behind some results, wherever they now are, and the regions predicted on each."""
    rows: list[dict[str, Any]] = []
    predicted = {}
    for source in folder.sources:
        named = {
            name: source.cells[name]
            for name in ("id", "patient", "site", "mpp", "region")
            if name in source.cells
        }
        files = {
            role: path for role, path in folder.moved.files(source).items() if role != "features"
        }
        rows.append(named | files)
        if fallback := source.number("fallback_mpp"):
            options = Options(mpp=fallback) | options
        maps = (folder.file(model, source.id, "regions.geojson") for model in ["", *folder.cards])
        if regions := next(filter(None, maps), None):
            predicted[source.id] = regions
    return pd.DataFrame(rows), predicted, options
