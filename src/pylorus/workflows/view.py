"""`view`: a folder of results in the browser."""

import webbrowser
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Self

from pylorus.core.options import PathArg
from pylorus.core.result import Result, folder_of
from pylorus.viewer.folder import Folder
from pylorus.viewer.routes import make_app
from pylorus.viewer.server import Server
from pylorus.viewer.session import Session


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


def view(folder: PathArg | Result, *, port: int = 0, browser: bool = True) -> Viewer:
    """Serve what `train`, `predict`, `nuclei`, `map` or `embed` wrote. Port 0 is any free one."""
    path = Path(folder_of(folder))
    session = Session(Folder(path), _redraw_maps)
    server = Server(make_app(session), session.forget, port)
    if browser:
        webbrowser.open(server.url_for_one_visit())
    summary = f"Viewing {path} at\n\n  {server.url}\n"
    return Viewer(summary=summary, output=path, url=server.url, port=server.port, _server=server)
