"""From plain functions to an application, with the files that every page shares."""

import json
import mimetypes
from collections.abc import Callable, Mapping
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
from pylorus.viewer.slide_tiles import Square

#: The end of the address of one square of a slide or a layer.
SQUARE = "{level}/{column:int}/{row:int}"
_STATIC = Path(__file__).with_name("static")
_LEVELS = range(-4, 21)

#: By address.
type Handlers = Mapping[str, Callable[..., Any]]


def application(page: str, reading: Handlers, writing: Handlers) -> Starlette:
    """It opens on `page`, which is one of the static files."""
    # Windows may call it text/plain, which browsers will not run.
    mimetypes.add_type("text/javascript", ".js")
    shared = {
        "/": lambda **_: FileResponse(_STATIC / page),
        "/report.css": lambda: FileResponse(str(files("pylorus.report") / "style.css")),
    }
    leaflet = Path(str(files("xstatic.pkg.leaflet") / "data"))
    routes = [
        *(Route(path, _endpoint(handler)) for path, handler in {**reading, **shared}.items()),
        *(Route(path, _endpoint(handler), methods=["POST"]) for path, handler in writing.items()),
        Mount("/leaflet", StaticFiles(directory=leaflet)),
        Mount("/", StaticFiles(directory=_STATIC)),
    ]
    return Starlette(routes=routes)


def _endpoint(handler: Callable[..., Any]) -> Callable[[Request], Any]:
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


def square_at(level: str, column: int, row: int) -> Square:
    if int(level) not in _LEVELS:
        raise HTTPException(404)
    return Square(int(level), column, row)


def pixels_response(content: bytes, kind: str = "application/octet-stream") -> Response:
    return Response(content, media_type=kind, headers={"Cache-Control": "private, max-age=3600"})
