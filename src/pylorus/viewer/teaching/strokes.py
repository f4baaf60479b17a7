"""What the page sends when something is drawn, as a shape on the slide."""

from typing import Annotated, Literal

import shapely
from pydantic import Field

from pylorus.core.errors import PylorusError
from pylorus.core.settings import Frozen

_Coordinate = Annotated[float, Field(ge=-1e7, le=1e7)]


class Stroke(Frozen):
    """In level-0 pixels."""

    tool: Literal["brush", "polygon"]
    points: list[tuple[_Coordinate, _Coordinate]] = Field(min_length=1, max_length=5000)
    radius: float = Field(1, gt=0, le=1e6)

    def shape(self, size: tuple[int, int]) -> shapely.Geometry:
        if self.tool == "brush":
            path = shapely.LineString(self.points[:1] + self.points).simplify(self.radius / 20)
            drawn = path.buffer(self.radius, quad_segs=6)
        else:
            corners = self.points + self.points[:1] * 3
            drawn = shapely.make_valid(
                shapely.Polygon(corners), method="structure", keep_collapsed=False
            )
        if not (shape := drawn.intersection(shapely.box(0, 0, *size))).area:
            raise PylorusError("That mark encloses nothing on the slide.")
        return shape
