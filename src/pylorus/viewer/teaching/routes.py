"""Every address that the teaching page asks for."""

from starlette.applications import Starlette
from starlette.responses import Response

from pylorus.viewer.endpoints import SQUARE, Handlers, application, pixels_response, square_at
from pylorus.viewer.slide_tiles import as_jpeg
from pylorus.viewer.teaching.session import Teaching

_PATCH_PX, _WIDEST_PATCH = 160, 100_000


def teaching_app(session: Teaching) -> Starlette:
    def tile(source: int, level: str, column: int, row: int) -> Response:
        pixels = session.opened(source).squares.pixels(square_at(level, column, row))
        return pixels_response(as_jpeg(pixels), "image/jpeg")

    def patch(source: int, x: int, y: int, span: int) -> Response:
        opened = session.opened(source)
        pixels = opened.input.slide.read(x, y, min(max(1, span), _WIDEST_PATCH), _PATCH_PX)
        return pixels_response(as_jpeg(pixels), "image/jpeg")

    source = "/sources/{source:int}"
    reading: Handlers = {
        "/folder": session.describe,
        source: session.open,
        f"{source}/tiles/{SQUARE}": tile,
        f"{source}/patch/{{x:int}}/{{y:int}}/{{span:int}}": patch,
        f"{source}/state": session.watch,
        f"{source}/places": session.places,
    }
    writing: Handlers = {
        f"{source}/draw": session.draw,
        f"{source}/undo": session.undo,
        f"{source}/accept": session.accept,
        f"{source}/add-class": session.add_class,
        f"{source}/rename-class": session.rename_class,
        f"{source}/remove-class": session.remove_class,
        f"{source}/save": session.ask_to_save,
    }
    return application("teach.html", reading, writing)
