"""Each classification method's own fitting and calibration, on simulated features of its inputs.

No pixel or voxel is read: what a slide or scan would have given is stored beforehand. Unless `whole`
is asked for, each network that learns is replaced by a logistic regression which, like it, sees the
classes in equal numbers, and `oncomet` leaves out its two ensembles of trees.
"""

from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pandas as pd
from scipy.special import softmax

from pylorus.core.recipe import Recipe, Tiling
from pylorus.learn.bags import Bag, Spool
from pylorus.learn.ct.measures import Cube, Radiomics, Size
from pylorus.learn.folds import make_folds
from pylorus.learn.method import cross_fit
from pylorus.learn.targets import Request
from pylorus.learn.tiles.choosing import AnyTiles
from pylorus.learn.tiles.head import fit_head
from pylorus.learn.validation import validate
from pylorus.methods.base import Setup, find_method
from pylorus.methods.ebv_tracer.classes import CLASSES

METHODS = (
    *("auto", "attention", "oncomet", "ct-size", "ct-radiomics", "ct-vit", "ct-hybrid"),
    *("tiles", "esd", "ebv-regions", "ebv-tracer"),
)
TUMOUR_TILES, NORMAL_TILES = 8, 2
RECIPE = Recipe(tiling=Tiling(), tissue_rule="", encoder="", weights="", pooling="")


@contextmanager
def patched(stand_ins):
    with ExitStack() as stack:
        for name, stand_in in stand_ins.items():
            stack.enter_context(mock.patch(name, stand_in))
        yield


def held_out_predictions(name, table, random, whole):
    """Whether each held-out case is positive, and its probability of being so."""
    kind = find_method(name)
    rows = table.filter(["patient", "ebv", "site"]).assign(id=table["patient"])
    rows = rows.assign(**{column: rows["id"].map(Path) for column in _columns(kind)})
    values = dict(zip(rows["id"], table.filter(regex=r"^f\d").to_numpy(), strict=True))
    tiles = {key: _tiles_around(centre, random) for key, centre in values.items()}
    config = {name: {"train": "head"}} if name == "ebv-tracer" else {}
    stand_ins = _stored_bags(tiles) | _stored_lesions(values) | _stored_tiles(name, rows, tiles)
    if not whole:
        stand_ins |= _quick_networks()
        config["oncomet"] = {"classifiers": ["knn", "svm", "logistic", "tree"]}
    with patched(stand_ins):
        method = kind(Setup({"stain": "none"}, config=config))
        (cases,), _ = method.tasks(rows, Request(() if name == "esd" else ("ebv",)))
        folds = make_folds(cases)
        method.prepare(folds.assign(cases))
        found = validate(method, cases, folds, None).predictions
    positive = cases.target.classes[1]
    return (found["truth"] == positive).to_numpy(), found[f"prob_{positive}"].to_numpy()


def _columns(kind):
    if kind.inputs == ("ct",):
        return "ct", "mask"
    return ("features",) if "features" in kind.inputs else ("slide", "annotation")


def _tiles_around(centre, random):
    """Tumour tiles scatter about the patient's features. A last feature tells them from normal."""
    is_tumour = np.arange(TUMOUR_TILES + NORMAL_TILES) < TUMOUR_TILES
    tiles = np.c_[np.outer(is_tumour, centre), 8.0 * is_tumour]
    return (tiles + random.normal(size=tiles.shape)).astype(np.float32)


def _stored_bags(tiles):
    spool = Spool()
    bags = {key: Bag.of(own, lambda own=own: own, spool) for key, own in tiles.items()}
    return {
        "pylorus.learn.bag_source.BagSource.prepare": lambda self, cases: [],
        "pylorus.learn.bag_source.BagSource.bags": lambda self, cases: [
            bags[key] for key in cases.table["id"]
        ],
    }


def _stored_lesions(values):
    taken = {
        Size: {key: own[:1] for key, own in values.items()},
        Cube: values,
        Radiomics: {key: [dict(zip("abcd", own, strict=True))] for key, own in values.items()},
    }
    return {
        "pylorus.learn.ct.measures.Measurements.prepare": lambda self, rows: [],
        "pylorus.learn.ct.measures.Measurements.of": lambda self, measure, rows: [
            taken[type(measure)][key] for key in rows["id"]
        ],
        "pylorus.methods._ct.CtMethod.appearance": lambda self, rows: {},
        # A transformer needs voxels, so it is replaced even where other networks are not.
        "pylorus.learn.ct.vit.train_network": _quick_transformer,
    }


def _stored_tiles(name, rows, tiles):
    keys, stacked = pd.Index(list(tiles)), np.stack(list(tiles.values()))
    positive = set(rows["id"][rows["ebv"] == "positive"])

    def drawn(key, tile):
        if name == "esd":  # Only positive patients have tumour, so its tiles are rare too.
            return ("tub1" if key in positive else "normal gland", 1) if tile < 2 else None
        return "tumour" if tile < TUMOUR_TILES else "benign"

    def add(source, rows, choose):
        plain = isinstance(choose, AnyTiles)
        source.inputs |= dict.fromkeys(rows["id"])
        found = [
            (key, key, tile, tile, 0, "" if plain else drawn(key, tile))
            for key in rows["id"]
            for tile in range(stacked.shape[1])
        ]
        columns = ["input", "patient", "tile", "x", "y", "truth"]
        return pd.DataFrame(found, columns=columns).dropna(), []

    def add_slides(slides, rows):
        every, _ = add(slides.source, rows, AnyTiles(1))
        slides.tiles |= dict(list(every.assign(infiltration=np.nan).groupby("input")))
        return []

    def map_slides(classifier, rows, measure):
        top = (
            stacked[keys.get_indexer(rows["id"])] @ classifier.head.weights
            + classifier.head.offsets
        ).argmax(2)
        areas = (dict(zip(CLASSES, np.bincount(own, None, 3), strict=True)) for own in top)
        return dict(zip(rows["id"], areas, strict=True)), []

    def shares(cases):
        noise = stacked[keys.get_indexer(cases.table["id"]), -1, :2]
        columns = ["score_lymphocytes_by_number", "score_lymphocytes_by_area"]
        return pd.DataFrame(0.2 + 0.05 * noise, columns=columns).assign(note="")

    return {
        "pylorus.learn.tiles.trainer.make_recipe": lambda *_: RECIPE,
        "pylorus.learn.tiles.trainer.load_encoder": lambda name: None,
        "pylorus.learn.tiles.source.TileSource.add": add,
        "pylorus.learn.tiles.backbone.Backbone.features": lambda self, source, wanted, *_: stacked[
            keys.get_indexer(wanted["input"]), wanted["tile"].to_numpy(int)
        ],
        "pylorus.methods.base.Method.appearance": lambda self, rows: {},
        "pylorus.methods.ebv_regions.model.Slides.add": add_slides,
        "pylorus.methods.ebv_regions.model.EbvRegionsModel.by_slide": lambda *_: pd.DataFrame(),
        "pylorus.methods.ebv_tracer.model.map_slides": map_slides,
        "pylorus.methods._lymphocytes.LymphocyteCounter.of": lambda *_: SimpleNamespace(
            shares=shares
        ),
    }


def _balanced(values, labels):
    return fit_head(values, labels, penalty=1)


def _quick_transformer(settings, cubes, labels, *_):
    head = _balanced(cubes, labels)
    return SimpleNamespace(read=lambda new: (head.scores([new]), new))


def _quick_networks():
    def attention(settings, evidence, cases, inner, *_):
        (means,), labels = evidence.blocks(["mean"]), cases.labels
        members = []

        def score(held):
            members.append(_balanced(means[~held], labels[~held]))
            return members[-1].scores([means[held]])

        def scores(new):
            return np.mean([member.scores(new.blocks(["mean"])) for member in members], axis=0)

        return SimpleNamespace(scores=scores), cross_fit(labels, inner, score)

    def fusion(values, positive, seed):
        head = _balanced(np.nan_to_num(values), positive)
        return SimpleNamespace(
            probabilities=lambda new: softmax(head.scores([np.nan_to_num(new)]), axis=1)
        )

    return {
        "pylorus.learn.attention.AttentionHead.fit": attention,
        "pylorus.learn.fusion.Fusion.fit": fusion,
    }
