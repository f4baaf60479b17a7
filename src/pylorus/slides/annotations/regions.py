"""What an annotation is, whatever drew it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import shapely
from pydantic import Field

from pylorus.core.settings import Frozen

IGNORE = "ignore"
UNCLASSIFIED = "unclassified"
MOST_BYTES = 1 << 30
_SAMPLES = 8  # points along a tile's side at which its classes are counted

#: A frame, such as a microarray's core, says where to look but not what is there.
Role = Literal["drawn", "frame", "missing core"]


@dataclass(frozen=True)
class Region:
    """An area, a line or a point. `label` is its class; `name` is this one region's own."""

    shape: shapely.Geometry
    label: str = ""
    name: str = ""
    colour: str = ""  # as #rrggbb
    role: Role = "drawn"


class AnnotationRules(Frozen):
    # A drawn class, name, #colour or mask value -> the class to learn, or "ignore".
    classes: dict[str, str] = Field(default_factory=dict)
    # Level-0 pixels per unit, for outlines drawn on a reduced image. Masks give their own scale.
    scale: float = Field(default=1, gt=0)


def class_shares(
    regions: Sequence[Region], classes: Sequence[str], coords: np.ndarray, span: float
) -> np.ndarray:
    """The share of each tile that each class covers (tiles x classes).

    Where regions overlap the smaller wins, so one drawn inside another is cut out of it, even if
    its own class is not among `classes`.
    """
    offsets = (np.arange(_SAMPLES) + 0.5) * (span / _SAMPLES)
    across, down = (grid.ravel() for grid in np.meshgrid(offsets, offsets))
    left, top = np.asarray(coords, float).T
    tiles = shapely.STRtree(shapely.box(left, top, left + span, top + span))
    found = np.full((len(coords), _SAMPLES**2), -1, np.int16)
    for region in sorted(regions, key=lambda region: -region.shape.area):
        if region.shape.area == 0:
            break
        shapely.prepare(region.shape)
        near = tiles.query(region.shape, "intersects")
        inside = shapely.intersects_xy(
            region.shape, left[near, None] + across, top[near, None] + down
        )
        index = classes.index(region.label) if region.label in classes else -1
        found[near] = np.where(inside, index, found[near])
    return (found[:, None] == np.arange(len(classes))[:, None]).mean(2)
