"""Every address that the viewer answers."""

import json
import mimetypes
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from pylorus.core.errors import PylorusError
from pylorus.core.files import plain
from pylorus.viewer.cases import list_cases
from pylorus.viewer.session import Session
from pylorus.viewer.slide_tiles import Square

_STATIC = Path(__file__).with_name("static")
_LEVELS = range(-4, 21)
_WIDEST_PATCH = 100_000
_REPORT_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; sandbox"

Handler = Callable[..., Any]


def make_app(session: Session) -> Starlette:
    # Windows may call it text/plain, which browsers will not run.
    mimetypes.add_type("text/javascript", ".js")
    api, source = _Api(session), "/sources/{source:int}"
    square = "{level}/{column:int}/{row:int}"
    reading: dict[str, Handler] = {
        f"{source}/tiles/{square}": api.tile,
        f"{source}/layers/{{layer:int}}/{square}": api.layer_tile,
        f"{source}/layers/{{layer:int}}/probe": api.probe,
        f"{source}/layers/{{layer:int}}": lambda source, layer: (
            session.scene(source).layer(layer).legend()
        ),
        f"{source}/patch/{{x:int}}/{{y:int}}/{{span:int}}": api.patch,
        f"{source}/annotations": lambda source: session.scene(source).annotations(),
        f"{source}/slices/{{axis:int}}/{{index:int}}": api.slice,
        f"{source}/cube": lambda source: _pixels(session.scan(source).cube()),
        source: lambda source: session.open(source),
        "/folder": session.describe,
        "/cases/{model:int}": lambda model: list_cases(session.folder, session.models[model]),
        "/specimen": api.specimen,
        "/report": api.report,
        "/report.css": lambda: FileResponse(str(files("pylorus.report") / "style.css")),
    }
    writing: dict[str, Handler] = {
        f"{source}/locate": lambda source, role, path: {
            "message": session.locate(source, role, path)
        },
        "/specimen/preview": api.preview,
        "/specimen/save": session.save_layout,
    }
    leaflet = Path(str(files("xstatic.pkg.leaflet") / "data"))
    routes = [
        *(Route(path, _endpoint(handler)) for path, handler in reading.items()),
        *(Route(path, _endpoint(handler), methods=["POST"]) for path, handler in writing.items()),
        Mount("/leaflet", StaticFiles(directory=leaflet)),
        Mount("/", StaticFiles(directory=_STATIC, html=True)),
    ]
    return Starlette(routes=routes)


def _endpoint(handler: Handler) -> Callable[[Request], Any]:
    """The handler gets the address's parts, its query and its JSON body as keywords."""

    def answer(request: Request, body: bytes) -> Response:
        try:
            given = dict(request.query_params) | json.loads(body or "{}") | request.path_params
            result = handler(**given)
        except (PylorusError, OSError) as error:
            return JSONResponse({"error": str(error)}, 422)
        except (LookupError, ValueError, TypeError, OverflowError) as error:
            message = f"That could not be read ({type(error).__name__}: {error})."
            return JSONResponse({"error": message}, 400)
        return result if isinstance(result, Response) else JSONResponse(plain(result))

    async def endpoint(request: Request) -> Response:
        body = await request.body() if request.method == "POST" else b""
        return await run_in_threadpool(answer, request, body)

    return endpoint


class _Api:
    def __init__(self, session: Session) -> None:
        self.session = session

    def tile(self, source: int, level: str, column: int, row: int, colour: str = "") -> Response:
        square = _square(level, column, row)
        return _pixels(
            self.session.scene(source).tile(square, colour == "normalised"), "image/jpeg"
        )

    def layer_tile(
        self, source: int, layer: int, level: str, column: int, row: int, hide: str = ""
    ) -> Response:
        hidden = {int(number) for number in hide.split(",") if number}
        png = self.session.scene(source).layer(layer).png(_square(level, column, row), hidden)
        # Not kept: once a moved file is found, a layer's number may mean another.
        return Response(png, media_type="image/png")

    def probe(self, source: int, layer: int, x: str, y: str) -> Any:
        return self.session.scene(source).layer(layer).probe(float(x), float(y))

    def patch(self, source: int, x: int, y: int, span: int) -> Response:
        if not 0 < span <= _WIDEST_PATCH:
            raise HTTPException(404)
        return _pixels(self.session.scene(source).patch(x, y, span), "image/jpeg")

    def slice(self, source: int, axis: int, index: int) -> Response:
        if axis > 2:
            raise HTTPException(404)
        return _pixels(self.session.scan(source).slice(axis, index))

    def specimen(self, name: str) -> dict[str, Any]:
        editor = self.session.specimen(name)
        return editor.draw(editor.saved()) | {"ahead": editor.is_ahead_of_report()}

    def preview(self, name: str, layout: list[Any]) -> dict[str, Any]:
        editor = self.session.specimen(name)
        return editor.draw(editor.parse(layout))

    def report(self) -> Response:
        if not (path := self.session.folder.file("report.html")):
            raise HTTPException(404)
        return FileResponse(path, headers={"Content-Security-Policy": _REPORT_POLICY})


def _square(level: str, column: int, row: int) -> Square:
    if int(level) not in _LEVELS:
        raise HTTPException(404)
    return Square(int(level), column, row)


def _pixels(content: bytes, kind: str = "application/octet-stream") -> Response:
    return Response(content, media_type=kind, headers={"Cache-Control": "private, max-age=3600"})
