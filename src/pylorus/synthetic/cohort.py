"""A small cohort with a planted signal: EBV-positive tumours are rich in lymphocytes."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from pylorus.core.files import write_csv
from pylorus.core.options import PathArg
from pylorus.core.progress import progress
from pylorus.slides.geojson import Objects, write_geojson
from pylorus.synthetic.histology import HISTOLOGIES
from pylorus.synthetic.slide import Region, Scanner, blob, draw_slide

_WIDTH_UM, _HEIGHT_UM = 1200, 960
_SITES = "Synthetic North", "Synthetic South", "Synthetic East", "Synthetic West"
_SCANNERS = (0.5, Scanner("SYNTHETIC-A")), (0.25, Scanner("SYNTHETIC-B", (1.15, 0.9, 0.8)))
_COLOURS = {"Normal": "#2e8b57", "Tumor": "#c80000"}


def draw_cohort(folder: PathArg, patients: int = 24, seed: int = 0, sites: int = 2) -> Path:
    """Write slides/, annotations/ and cohort.csv. Each site has as many positives as negatives."""
    folder = Path(folder)
    rows = []
    with progress("Drawing synthetic slides", patients, "slides") as advance:
        for number in range(patients):
            rng = np.random.default_rng([seed, number])
            rows.append(_draw_patient(folder, number, number // 2 % sites, rng))
            advance(1)
    write_csv(folder / "cohort.csv", pd.DataFrame(rows))
    return folder / "cohort.csv"


def _draw_patient(
    folder: Path, number: int, site: int, rng: np.random.Generator
) -> dict[str, object]:
    name = f"synthetic-{number + 1:02}"
    positive = number % 2 == 1
    mpp, scanner = _SCANNERS[site % len(_SCANNERS)]
    seeds = rng.integers(1 << 30, size=3).tolist()
    x, y = _WIDTH_UM / 2, _HEIGHT_UM / 2
    tissue = blob(x, y, 0.85 * x, 0.85 * y, seeds[0])
    shift = rng.choice([-220, 220])
    across, down = rng.uniform(300, 420, 2)
    tumour = tissue & blob(x + shift, y, across, down, seeds[1])
    kind = HISTOLOGIES["lymphoid tumour" if positive else "tumour"]
    kind = replace(kind, lymphocytes=kind.lymphocytes * rng.lognormal(0, 0.3))
    slide, annotation = f"slides/{name}.svs", f"annotations/{name}.geojson"
    size = round(_WIDTH_UM / mpp), round(_HEIGHT_UM / mpp)
    regions = [Region("normal", tissue), Region(kind, tumour)]
    draw_slide(folder / slide, size, mpp, regions, scanner, seeds[2])
    outlines = shapely.transform([tissue - tumour, tumour], lambda um: um / mpp)
    write_geojson(folder / annotation, [Objects("annotation", outlines, list(_COLOURS))], _COLOURS)
    return {
        "patient": name,
        "slide": slide,
        "annotation": annotation,
        "site": _SITES[site],
        "ebv": "positive" if positive else "negative",
        "age": int(rng.integers(45, 85)),
        "sex": rng.choice(["female", "male"]),
    }
