"""What the tile budget loses: python benchmarks/budget_accuracy.py DATA WORK [TILES...]

`train` learns from slides pieced together from two thirds of EBHI-Seg's patients. `predict` then
scores slides of over 15,000 tiles from the last third, with each budget in TILES.

Fields repeat, so each network is run once on each distinct tile, and the full pass is put together
from the fields' features. On the first slide, that is checked against `predict --tiles all`.
"""

import argparse
import hashlib
import os
import shelve
from pathlib import Path

import numpy as np
import pandas as pd
from pieced_slides import SPAN, TURNS, Fields
from sklearn.metrics import roc_auc_score

import pylorus
from pylorus.engine.runtime import Runner
from pylorus.learn.bags.bag import Bag
from pylorus.learn.ensemble.evidence import Evidence
from pylorus.learn.ensemble.model import Ensemble
from pylorus.learn.model_folder import stored_models
from pylorus.slides.embedding.embedder import Embedder
from pylorus.slides.inputs import Input
from pylorus.slides.opened import OpenInput
from pylorus.slides.tiling import TileGrid
from pylorus.stats.survey import even_sample

TILES, FOCUS, TRAINING_SLIDES, TRAINING_TILES = 15_800, 0.003, 160, 1500


def remember_outputs(shelf) -> None:
    run, known = Runner.map, dict(shelf)

    def remembering(self, tiles):
        waiting = []
        for tile in tiles:
            waiting.append((hashlib.sha1(np.ascontiguousarray(tile)).hexdigest(), tile))
            if len(waiting) == 256:
                yield from answers(self, waiting)
        yield from answers(self, waiting)

    def answers(runner, waiting):
        new = {key: tile for key, tile in waiting if key not in known}
        for key, output in zip(new, run(runner, new.values()), strict=True):
            known[key] = shelf[key] = output
        found = [known[key] for key, _ in waiting]
        waiting.clear()
        return found

    Runner.map = remembering


def any_share(random) -> float:
    return 10 ** random.uniform(np.log10(FOCUS), -0.5)


def train(fields: Fields, patients, work: Path) -> None:
    random, rows = np.random.default_rng(0), []
    for number in range(TRAINING_SLIDES):
        layout = fields.layout(patients, TRAINING_TILES, number % 2 * any_share(random), random, 1)
        slide = fields.write(work / "training" / f"{number}.svs", layout)
        rows.append({"patient": number, "slide": slide, "cancer": number % 2})
    print(pylorus.train(pd.DataFrame(rows), "cancer", work / "run", folds=2).summary)


def features_of(model: Ensemble, slide: Path, layout: np.ndarray, coords: np.ndarray) -> np.ndarray:
    """Of every tile, from one tile of each view."""
    views = layout[coords[:, 1] // SPAN, coords[:, 0] // SPAN]
    _, first, own = np.unique(views, return_index=True, return_inverse=True)
    recipe, grid = model.slides.recipe, TileGrid(coords[first], SPAN, 224, SPAN)
    runner = Runner(Embedder.of(recipe, {}).encoder.network())
    with OpenInput(Input("slide", "slide", slide)) as opened:
        return np.stack([vector for _, vector in opened.through(runner, grid)])[own]


def probability(model: Ensemble, tiles: np.ndarray, total: int) -> float:
    bag = Bag.to_score(tiles, np.full(len(tiles), total / len(tiles)))
    return model.scores(Evidence.of_bags([bag]))[0, 1]


def trial(fields, patients, model, work: Path, number: int, budgets) -> dict:
    random, kind = np.random.default_rng([1, number]), ("focus", "none", "focus", "any")[number % 4]
    share = {"focus": FOCUS, "none": 0, "any": any_share(random)}[kind]
    layout = fields.layout(patients, TILES, share, random, TURNS)
    slide, row = fields.write(work / "new.svs", layout), {"kind": kind, "share": share}
    for tiles in budgets:
        found = pylorus.predict(work / "run", slide, work / "out", tiles=tiles).predictions.iloc[0]
        row[f"scout {tiles}"] = found.filter(like="prob_").iloc[1]
        row.setdefault("margin", found["sampling_error"])
    scouted = pd.read_csv(work / "out/new/tiles.csv")
    coords = scouted[["x", "y"]].to_numpy()
    features = features_of(model, slide, layout, coords)
    row |= {"tiles": len(coords), "full": probability(model, features, len(coords))}
    for tiles in (64, 128, 256, 512, 1024):
        row[f"sample {tiles}"] = probability(
            model, features[even_sample(coords, tiles)], len(coords)
        )
    row["map"] = scouted["pull"].corr(pd.Series(model.tile_scorer(features) @ [-1, 1]))
    if not number:
        whole = pylorus.predict(work / "run", slide, work / "out", tiles="all").predictions
        assert abs(whole.filter(like="prob_").iloc[0, 1] - row["full"]) < 1e-3
    return row


def report(table: pd.DataFrame, threshold: float) -> None:
    called, mixed = table["full"] >= threshold, table[table["kind"] != "focus"]
    foci, clear = table[called & (table["kind"] == "focus")], table[~called & (table["share"] == 0)]
    print(f"{table['kind'].value_counts().to_dict()}; {table['tiles'].min():,} tiles or more")
    print(f"The map's correlation with every tile's score: median {table['map'].median():.2f}")
    for way in table.filter(regex="^(full|scout|sample)"):
        print(
            f"{way:12} AUC {roc_auc_score(table['share'] > 0, table[way]):.3f}, without the foci "
            f"{roc_auc_score(mixed['share'] > 0, mixed[way]):.3f}; foci called "
            f"{(foci[way] >= threshold).sum()} of {len(foci)}; clear slides newly called "
            f"{(clear[way] >= threshold).sum()} of {len(clear)}"
        )
    first = table.filter(like="scout").iloc[:, 0]
    errors = pd.DataFrame({"error": first - table["full"]})
    errors["covered"] = errors["error"].abs() <= table["margin"]
    print(errors.groupby(table["kind"]).agg({"error": ["mean", "std"], "covered": "mean"}).round(3))
    print(f"Calls that differ, at a threshold of {threshold:.2f}:")
    print(table.loc[called != (first >= threshold), ["kind", "share", "full", first.name]].round(3))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path, help="it keeps the model and the trials so far")
    parser.add_argument("tiles", type=int, nargs="*", default=[256])
    parser.add_argument("--trials", type=int, default=160)
    parser.add_argument("--develop", action="store_true", help="leave the last third unseen")
    arguments = parser.parse_args()
    work, fields = arguments.work, Fields(arguments.data)
    first, second, last = fields.thirds
    training, scored = (second, first) if arguments.develop else (first + second, last)
    work.mkdir(parents=True, exist_ok=True)
    os.environ |= {"PYLORUS_CACHE": str(work / "cache"), "PYLORUS_WORKERS": "0"}
    with shelve.open(work / "outputs") as shelf:
        remember_outputs(shelf)
        if not (work / "run").exists():
            train(fields, training, work)
        (stored,) = stored_models(work / "run")
        model, path = Ensemble.load(stored, {}), work / "trials.csv"
        rows = pd.read_csv(path).to_dict("records") if path.exists() else []
        for number in range(len(rows), arguments.trials):
            rows.append(trial(fields, scored, model, work, number, arguments.tiles))
            pd.DataFrame(rows).to_csv(path, index=False)
    report(pd.DataFrame(rows), stored.card.decision.youden)


if __name__ == "__main__":
    main()
