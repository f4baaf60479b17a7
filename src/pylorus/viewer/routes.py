"""Every address that the viewer of results answers."""

from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.responses import FileResponse, Response

from pylorus.viewer.endpoints import SQUARE, Handlers, application, pixels_response, square_at
from pylorus.viewer.session import Session

_WIDEST_PATCH = 100_000
_REPORT_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; sandbox"


def make_app(session: Session) -> Starlette:
    api, source = _Api(session), "/sources/{source:int}"
    reading: Handlers = {
        f"{source}/tiles/{SQUARE}": api.tile,
        f"{source}/layers/{{layer:int}}/{SQUARE}": api.layer_tile,
        f"{source}/layers/{{layer:int}}/probe": api.probe,
        f"{source}/layers/{{layer:int}}": lambda source, layer: (
            session.scene(source).layer(layer).first_legend()
        ),
        f"{source}/layers/{{layer:int}}/legend": lambda source, layer: (
            session.scene(source).layer(layer).legend()
        ),
        f"{source}/patch/{{x:int}}/{{y:int}}/{{span:int}}": api.patch,
        f"{source}/normalised": lambda source: {"note": session.scene(source).colour_note()},
        f"{source}/annotations": lambda source: session.scene(source).annotations(),
        f"{source}/slices/{{axis:int}}/{{index:int}}": api.slice,
        f"{source}/cube": lambda source: pixels_response(session.scan(source).cube()),
        source: lambda source: session.open(source),
        "/folder": session.describe,
        "/cases/{model:int}": lambda model: session.cases(model),
        "/reviews": session.reviews.describe,
        "/specimen": api.specimen,
        "/report": api.report,
    }
    writing: Handlers = {
        f"{source}/locate": lambda source, role, path: {
            "message": session.locate(source, role, path)
        },
        "/review": session.review,
        "/specimen/preview": api.preview,
        "/specimen/save": session.save_layout,
    }
    return application("index.html", reading, writing)


class _Api:
    def __init__(self, session: Session) -> None:
        self.session = session

    def tile(self, source: int, level: str, column: int, row: int, colour: str = "") -> Response:
        square = square_at(level, column, row)
        return pixels_response(
            self.session.scene(source).tile(square, colour == "normalised"), "image/jpeg"
        )

    def layer_tile(
        self, source: int, layer: int, level: str, column: int, row: int, hide: str = ""
    ) -> Response:
        hidden = {int(number) for number in hide.split(",") if number}
        png = self.session.scene(source).layer(layer).png(square_at(level, column, row), hidden)
        # Not kept: once a moved file is found, a layer's number may mean another.
        return Response(png, media_type="image/png")

    def probe(self, source: int, layer: int, x: str, y: str) -> Any:
        return self.session.scene(source).layer(layer).probe(float(x), float(y))

    def patch(self, source: int, x: int, y: int, span: int) -> Response:
        if not 0 < span <= _WIDEST_PATCH:
            raise HTTPException(404)
        return pixels_response(self.session.scene(source).patch(x, y, span), "image/jpeg")

    def slice(self, source: int, axis: int, index: int) -> Response:
        if axis > 2:
            raise HTTPException(404)
        return pixels_response(self.session.scan(source).slice(axis, index))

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
