"""LazySlide on the tiles that Pylorus chose. Run by embed.py, in LazySlide's own environment."""

import argparse
import json
import time
from pathlib import Path

import numpy as np


def main() -> None:
    import lazyslide
    from lazyslide_models.base import TimmModel
    from wsidata import TileSpec, open_wsi
    from wsidata.io import add_tiles

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("model")
    parser.add_argument("--workers", type=int, nargs="+")
    parser.add_argument("--tiles", type=int)
    parser.add_argument("--random", action="store_true", help="download no weights")
    arguments = parser.parse_args()
    ours = np.load(arguments.work / "tiles.npz")
    coords, expected = (ours[name][: arguments.tiles] for name in ("coords", "features"))
    size = {"img_size": 224} if "vit" in arguments.model else {}
    model = TimmModel(arguments.model, pretrained=not arguments.random, **size)
    model.img_size, model.transform_kws = (224, 224), {"crop_pct": 1.0}  # the whole tile, as ours
    results = {}
    for workers in arguments.workers:
        slide = open_wsi(arguments.work / "slide.svs")
        spec = TileSpec.from_wsidata(slide, tile_px=256, mpp=0.5)
        add_tiles(slide, "tiles", coords, spec, np.zeros(len(coords), int))
        start = time.perf_counter()
        features = lazyslide.tl.feature_extraction(
            slide, model, key_added="features", num_workers=workers,
            device="cpu", pbar=False, return_features=True,
        )  # fmt: skip
        rate = len(coords) / (time.perf_counter() - start)
        lengths = np.linalg.norm(features, axis=1) * np.linalg.norm(expected, axis=1)
        cosine = float(np.median((features * expected).sum(axis=1) / lengths))
        results[workers] = {"rate": rate, "cosine": cosine}
    print(json.dumps(results))


if __name__ == "__main__":
    main()
