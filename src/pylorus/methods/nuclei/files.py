"""nuclei.csv and QuPath detections, written as the nuclei arrive."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd
import shapely

from pylorus.core.files import atomic
from pylorus.learn.nuclei.maps import Nuclei
from pylorus.slides.geojson import Objects, write_geojson
from pylorus.slides.reader import Slide

TABLE, OUTLINES = "nuclei.csv", "nuclei.geojson"
_MARKER_RADIUS_UM = 1.5  # QuPath shows detections as areas, so a bare centre gets a small one


def write_nuclei(
    folder: Path, slide: Slide, colours: Mapping[str, str], geojson: bool, chunks: Iterable[Nuclei]
) -> None:
    """`colours` names the classes in the model's order."""
    names = np.array(list(colours), object)

    def tabled(table: TextIO) -> Iterator[Nuclei]:
        for number, chunk in enumerate(chunks):
            x, y = chunk.centres.round(1).T
            areas = (chunk.areas * slide.mpp**2).round(2)
            rows = pd.DataFrame({"x": x, "y": y, "area_um2": areas, "class": names[chunk.classes]})
            rows.to_csv(table, header=not number, index=False, lineterminator="\n")
            yield chunk

    def detections(chunk: Nuclei) -> Objects:
        shapes = shapely.polygons(chunk.outlines(_MARKER_RADIUS_UM / slide.mpp).round(1))
        measured = {"area_um2": chunk.areas * slide.mpp**2}
        return Objects("detection", shapes, names[chunk.classes], measured)

    with (
        atomic(folder / TABLE) as partial,
        partial.open("w", encoding="utf-8", newline="") as table,
    ):
        written = tabled(table)
        if geojson:
            write_geojson(folder / OUTLINES, map(detections, written), colours, slide.origin)
        for _ in written:
            pass
