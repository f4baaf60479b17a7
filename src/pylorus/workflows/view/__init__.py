"""`view`: results to look at, or slides and scans to draw on, in the browser."""

import os
import webbrowser
from contextlib import ExitStack
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Self, Unpack

from pylorus.cohort.cells import is_table
from pylorus.core.errors import PylorusError
from pylorus.core.options import Options, PathArg, TableArg, refuse_unknown
from pylorus.core.result import Result, folder_of
from pylorus.viewer.folder import Folder
from pylorus.viewer.server import Server
from pylorus.viewer.work_folder import TABLE, is_work_in_progress
from pylorus.workflows.view.drawing import drawing_app


@dataclass(frozen=True, kw_only=True, repr=False)
class Viewer(Result):
    """It runs in the background until `stop`, the end of a `with` block, or the end of Python."""

    url: str
    port: int
    _server: Server

    def wait(self) -> None:
        self._server.wait()

    def stop(self) -> None:
        self._server.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _repr_html_(self) -> str:
        link = f'<a href="{self.url}" target="_blank" rel="noreferrer">{self.url}</a>'
        return f"Viewing {escape(str(self.output))} at {link}"


def _redraw_maps(folder: Folder) -> None:
    from pylorus.slides.lesion.settings import MapSettings
    from pylorus.viewer.specimen import recorded_series
    from pylorus.workflows.map import draw_maps

    series = recorded_series(folder)
    bare = [name for name, files in series.files.items() if files.is_unassessed]
    may_fail = {*folder.excluded["id"], *bare}
    draw_maps(series, MapSettings.read(folder.path), folder.path, may_fail=may_fail)


def view(
    folder: TableArg | Result,
    output: PathArg | None = None,
    *,
    port: int = 0,
    browser: bool = True,
    **options: Unpack[Options],
) -> Viewer:
    """Serve a page in the background. Port 0 is any free one.

    Without `output`, `folder` is what `train`, `predict`, `nuclei`, `map` or `embed` wrote. With it,
    it gives slides to mark or scans to outline: a file, a folder, a table, or the results of
    `predict`. The marks, the masks and the taught model go into `output`.
    """
    refuse_unknown(options, Options)
    source = folder_of(folder)
    if (
        output is None
        and not is_table(source)
        and is_work_in_progress(Path(str(source)).expanduser())
    ):
        source, output = Path(str(source), TABLE), str(source)
    with ExitStack() as held:
        if output is None:
            from pylorus.viewer.routes import make_app
            from pylorus.viewer.session import Session

            path = _results_folder(source, options)
            session = Session(Folder(path), _redraw_maps)
            held.callback(session.forget)
            app = make_app(session)
        else:
            path = Path(os.path.normpath(Path(output).expanduser().absolute()))
            app = drawing_app(source, path, options, held)
        closing = held.pop_all()
        held.push(closing)  # unless the server starts, and takes that over
        server = Server(app, closing.close, port)
        held.pop_all()
    if browser:
        webbrowser.open(server.url_for_one_visit())
    summary = f"Viewing {path} at\n\n  {server.url}\n"
    return Viewer(summary=summary, output=path, url=server.url, port=server.port, _server=server)


def _results_folder(source: TableArg, options: Options) -> Path:
    if options or is_table(source) or Path(str(source)).is_file():
        raise PylorusError(
            "To mark slides or outline scans, name a folder for your work with -o. To see results, "
            "give their folder alone."
        )
    return Path(str(source))
