"""The lesion over a photograph of the specimen, or an endoscopic view."""

from typing import TYPE_CHECKING

import numpy as np

from pylorus.report.lesion.sheet import BAND, fill, lesion_colours, present, sheet, tumour_boxes
from pylorus.slides.lesion.measures import Measures
from pylorus.slides.lesion.photograph import Overlay
from pylorus.slides.lesion.specimen import Specimen

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LABEL = {"boxstyle": "round,pad=0.2", "fc": "white", "lw": 0}


def overlay_figure(specimen: Specimen, measures: Measures, overlay: Overlay) -> Figure:
    colours = lesion_colours(specimen.classes)
    width, height = overlay.size
    per_pixel = min(5.8 / width, 6 / height)
    error = (
        f"the worst is off by {overlay.error_mm:.1f} mm"
        if overlay.error_mm is not None
        else "too few to check it"
    )
    notes = [
        (
            "Placement",
            f"{overlay.fit.capitalize()} fit to {len(overlay.landmarks)} landmarks (+); {error}.",
        )
    ]
    if overlay.fit == "similarity":
        notes.append(
            (
                "Check",
                "Landmarks in a line cannot show whether the map is mirrored. Add one off it.",
            )
        )
    keys = [({"marker": "s", "color": colours[name]}, name) for name in present(specimen, "tumour")]
    with sheet(specimen, measures, (width * per_pixel, height * per_pixel), keys, notes) as axes:
        axes.imshow(overlay.photo, extent=(0, width, height, 0), aspect="auto")
        for lane in specimen.lanes:
            if lane.parts:
                y = specimen.y(lane)
                ends = overlay.to_photo(
                    np.array([[lane.left + x, y] for x in (-1.2, 0, lane.length)])
                )
                axes.plot(*ends[1:].T, color="white", lw=0.8)
                axes.text(
                    *ends[0],
                    lane.number,
                    size=7,
                    ha="center",
                    va="center",
                    bbox=_LABEL,
                    clip_on=True,
                )
        boxes = [
            (overlay.to_photo(box), name)
            for lane in specimen.lanes
            for box, name in tumour_boxes(specimen, lane, BAND / 2)
        ]
        fill(
            axes,
            [box for box, _ in boxes],
            [colours[name] for _, name in boxes],
            ec="white",
            lw=0.3,
            zorder=3,
        )
        axes.plot(*overlay.landmarks.T, "P", mfc="white", mec="black", mew=0.6, zorder=4)
        axes.set(xlim=(0, width), ylim=(height, 0))
        axes.set_axis_off()
    return axes.figure
