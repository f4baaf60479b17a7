"""Pictures of the tissue itself, by which to check how a map was put together."""

from collections.abc import Mapping

import cv2
import numpy as np

from pylorus.slides.lesion.section import Section
from pylorus.slides.lesion.specimen import Specimen
from pylorus.slides.strips import CELL_MM

_BLACK, _BLUE = (0, 0, 0), (0, 80, 200)
_GUTTER_PX = 50


def slide_picture(specimen: Specimen, section: Section, colours: Mapping[str, str]) -> np.ndarray:
    """An arrow down each strip, from the end that is on the map's left, and the pieces' numbers."""
    picture = _painted(specimen, section, colours)
    for lane in specimen.lanes:
        for part in (part for part in lane.parts if part.section is section):
            lines = [(piece.axis / CELL_MM).astype(np.int32) for piece in part.strip.pieces]
            cv2.polylines(picture, lines, False, _BLACK, 1, cv2.LINE_AA)
            tail, head = part.strip.points_at(part.strip.length + np.array([0, 0.8])) / CELL_MM
            cv2.arrowedLine(picture, _pixel(tail), _pixel(head), _BLACK, 2, cv2.LINE_AA, 0, 0.5)
            _label(
                picture, str(lane.number), part.strip.points_at(np.array([-0.7]))[0] / CELL_MM, 0.8
            )
    for piece in section.found.pieces:
        middle = piece.axis[len(piece.axis) // 2] / CELL_MM
        _label(picture, f"piece {piece.number}", middle, 0.55, _BLUE)
    return picture


def straightened(specimen: Specimen, colours: Mapping[str, str]) -> np.ndarray:
    """Every strip's own pixels, as the map lays them out."""
    thickest = max(part.strip.thickness for lane in specimen.lanes for part in lane.parts)
    aside = np.arange(-1, 1, CELL_MM / (0.8 * thickest)) * 0.8 * thickest
    width = int(specimen.length / CELL_MM) + 2 * _GUTTER_PX
    rows = np.full((len(specimen.lanes), len(aside), width, 3), 255, np.uint8)
    painted = {section: _painted(specimen, section, colours) for section in specimen.sections}
    for row, lane in zip(rows, specimen.lanes, strict=True):
        for _, section, strip, start in lane.parts:
            own = np.zeros(section.found.shape, np.uint8)
            for piece in strip.pieces:
                own[piece.cells] = 1
            places = strip.points_at(np.arange(0, strip.length, CELL_MM), aside) / CELL_MM - 0.5
            pixels, inside = (
                cv2.remap(image, places.astype(np.float32), None, cv2.INTER_LINEAR)
                for image in (painted[section], own)
            )
            left = _GUTTER_PX + int((lane.left + start) / CELL_MM)
            row[:, left : left + pixels.shape[1]][inside > 0] = pixels[inside > 0]
        _label(row, str(lane.number), np.array([_GUTTER_PX / 2, len(row) / 2]), 0.6)
    return rows.reshape(-1, width, 3)


def _painted(specimen: Specimen, section: Section, colours: Mapping[str, str]) -> np.ndarray:
    if section.picture is None:
        picture = np.where(section.labels[..., None] < 0, 255, (215, 215, 215)).astype(
            np.uint8, order="C"
        )
    else:
        picture = section.picture.copy()
    for name in specimen.classes.tumour:
        cells = section.shows([name])
        picture[cells] = 0.4 * picture[cells] + 0.6 * np.array([*bytes.fromhex(colours[name][1:])])
    return picture


def _pixel(point: np.ndarray) -> tuple[int, int]:
    return round(point[0]), round(point[1])


def _label(
    picture: np.ndarray,
    text: str,
    middle: np.ndarray,
    scale: float,
    colour: tuple[int, ...] = _BLACK,
) -> None:
    size = np.array(cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, scale, 1)[0])
    corner = np.clip(middle - size / 2, 2, np.subtract(picture.shape[1::-1], size + 2))
    cv2.rectangle(
        picture, _pixel(corner - 2), _pixel(corner + size + 2), (255, 255, 255), cv2.FILLED
    )
    baseline = _pixel(corner + size * (0, 0.9))
    cv2.putText(picture, text, baseline, cv2.FONT_HERSHEY_SIMPLEX, scale, colour, 1, cv2.LINE_AA)
