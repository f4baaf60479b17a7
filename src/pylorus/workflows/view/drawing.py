"""`view INPUT -o DIR`: finding what there is to draw on, and starting its page."""

from contextlib import ExitStack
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
    from pylorus.viewer.teaching.routes import teaching_app
    from pylorus.workflows.view.teach import start_teaching

    held.callback(claim(output, MARKS).release)
    teaching = start_teaching(cohort.rows, predicted, output, options)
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
