"""`predict --quick` against a full pass.

python benchmarks/quick.py speed        # drawn slides of over 10,000 tiles
python benchmarks/quick.py error DATA   # slides pieced together from real EBHI fields' features
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import h5py
import numpy as np
import pandas as pd
from scipy.spatial import KDTree

import pylorus
from pylorus.engine.encoders import load_encoder
from pylorus.engine.runtime import Runner
from pylorus.learn.bags.bag import Bag, Spool
from pylorus.learn.bags.quick import BagScorer, settle
from pylorus.learn.ensemble.evidence import Evidence
from pylorus.learn.ensemble.model import Ensemble
from pylorus.learn.model_folder import stored_models
from pylorus.slides.images import read_image
from pylorus.synthetic.cohort import draw_cohort
from pylorus.synthetic.slide import Region, blob, draw_slide

SIDE, SLIDES_OF_EACH_KIND = 100, 20
#: The share of the tissue that is cancer, and the number of foci that it lies in.
KINDS = ((0, 1), (0.05, 1), (0.05, 8), (0.3, 1))


def speed(folder):
    run = pylorus.train(draw_cohort(folder / "cohort", 12), "ebv", folder / "run", folds=3)
    regions = [
        Region("normal", blob(8500, 8000, 7600, 7000)),
        Region("tumour", blob(7000, 8000, 5000, 5000, 1)),
        Region("lymphoid tumour", blob(6000, 9000, 1630, 1630, 2)),
    ]
    size, output = (68_000, 64_000), folder / "predicted"
    clear = draw_slide(folder / "clear.svs", size, 0.25, regions[:2])
    focal = draw_slide(folder / "focal.svs", size, 0.25, regions)  # a focus of 5%

    def timed(name, call, *arguments, **options):
        start = perf_counter()
        call(*arguments, **options)
        found = pd.read_csv(output / "predictions.csv").filter(regex="positive|tiles|error")
        print(f"{name}: {perf_counter() - start:.1f} s", found.round(3).to_dict("records"))

    pylorus.predict(run, folder / "cohort/slides/synthetic-01.svs", output, quick=True)
    timed("function, clear", pylorus.predict, run, clear, output, quick=True)
    timed("function, focal", pylorus.predict, run, focal, output, quick=True)
    timed("function, focal, full pass", pylorus.predict, run, focal, output)
    command = [sys.executable, "-m", "pylorus", "predict", run.output, "-o", output, "--quick"]
    timed("command, clear", subprocess.run, [*command, clear], check=True)
    timed("command, focal", subprocess.run, [*command, focal], check=True)


def pieced(cancer, benign, side, share, foci, random):
    """Tiles' places and features: patches of benign fields, and round foci of cancerous ones."""
    points = np.indices((side, side)).reshape(2, -1).T
    distances, _ = KDTree(random.uniform(0, side, (foci, 2))).query(points)
    inside = distances.argsort().argsort() < share * len(points)
    _, patch = KDTree(random.uniform(0, side, (12, 2))).query(points)
    own = benign[random.integers(len(benign), size=(12, 30))]
    tiles = own[patch, random.integers(30, size=len(points))]
    tiles[inside] = cancer[random.integers(len(cancer), size=inside.sum())]
    return points, tiles


def error(folder, data):
    fields = pd.read_csv(Path(data) / "ebhi" / "cohort.csv", dtype=str)
    images = (read_image(Path(data) / "ebhi" / name) for name in fields["image"])
    features = np.stack(list(Runner(load_encoder(None).network()).map(images)))
    cancerous = (fields["histotype"] == "adenocarcinoma").to_numpy()
    held = fields["patient"].isin(sorted(set(fields["patient"]))[::2]).to_numpy()
    random, rows = np.random.default_rng(0), []
    for number in range(80):
        share = random.uniform(0.03, 0.3) * (number % 2)
        pools = features[~held & cancerous], features[~held & ~cancerous]
        with h5py.File(path := folder / f"{number}.h5", "w") as file:
            file["coords"], file["features"] = pieced(*pools, 20, share, 1, random)
        rows.append({"patient": number, "features": path, "cancer": number % 2})
    run = pylorus.train(pd.DataFrame(rows), "cancer", folder / "run", folds=3)
    (stored,) = stored_models(run.output)
    scorer = BagScorer(Ensemble.load(stored, {}), stored.card.decision, Evidence())

    results = []
    for share, foci in np.repeat(KINDS, SLIDES_OF_EACH_KIND, axis=0):
        pools = features[held & cancerous], features[held & ~cancerous]
        points, tiles = pieced(*pools, SIDE, share, int(foci), random)
        (found,) = settle([scorer], points, lambda at, tiles=tiles: (at, tiles[at]))
        full = scorer.scores(Bag.of(tiles, tiles.view, Spool()))
        full, quick = scorer.decision.calibrate(
            stored.card.target.outcome, np.array([full, list(found.values())[:2]])
        )[:, 1]
        results.append(
            found | {"share": share, "foci": foci, "full": full, "off": abs(quick - full)}
        )
    table = pd.DataFrame(results).assign(within=lambda table: table["off"] <= scorer.tolerance)
    summary = {"full": ["min", "median", "max"], "within": "mean", "off": "max"}
    print(table.groupby(["share", "foci"]).agg(summary | {"tiles_read": "median"}).round(3))
    print(f"Within {scorer.tolerance}: {table['within'].sum()} of {len(table)}")
    print(f"A tenth of the tiles or fewer: {(table['tiles_read'] <= SIDE**2 / 10).sum()}")


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        os.environ.setdefault("PYLORUS_CACHE", str(Path(temporary, "cache")))
        {"speed": speed, "error": error}[sys.argv[1]](Path(temporary), *sys.argv[2:])
