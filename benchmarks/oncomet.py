"""OncoMet's three stain references against one plain pass, on a synthetic 40x slide.

python benchmarks/oncomet.py [ENCODER]
"""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import pandas as pd

from pylorus.engine.store import Store
from pylorus.learn.cases import Cases
from pylorus.learn.outcomes import Target
from pylorus.methods.base import Setup
from pylorus.methods.oncomet import OncoMet
from pylorus.synthetic.slide import Region, blob, draw_slide


def prepare(folder, name, encoder, stain, side_um):
    """Seconds to embed a slide that no cache has seen, and its number of tiles."""
    path, half = folder / f"{name}.svs", side_um / 2
    tissue = [Region("tumour", blob(half, half, 0.9 * half, 0.9 * half, 0))]
    draw_slide(path, (4 * side_um, 4 * side_um), 0.25, tissue)
    rows = pd.DataFrame({"id": [name], "patient": name, "slide": path})
    cases = Cases.per("patient", Target(name="label"), rows).assign(fold="1")
    method = OncoMet(Setup({"encoder": encoder, "stain": stain}))
    store, start = Store({}), perf_counter()
    assert not store.prepare(method.needs(cases, cases, store))
    return perf_counter() - start, method.predictors(cases, store)[0].bags(cases, store)[0].size


def main(encoder="resnet50"):
    with TemporaryDirectory() as name:
        folder = Path(name)
        os.environ.setdefault("PYLORUS_CACHE", str(folder / "cache"))
        prepare(folder, "warm-up", encoder, "reinhard", 1000)
        plain, tiles = prepare(folder, "plain", encoder, "none", 6000)
        three, _ = prepare(folder, "three", encoder, "reinhard", 6000)
    print(
        f"{tiles} tiles: plain {plain:.1f} s, three references {three:.1f} s, {three / plain:.2f}x"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
