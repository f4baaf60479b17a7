"""Each classification method's own fitting and calibration, on simulated measures of its inputs.

No pixel or voxel is read: the store gives what a slide or scan would have. Unless `whole` is asked
for, each network that learns is replaced by a logistic regression which, like it, sees the classes
in equal numbers, and `oncomet` leaves out its two ensembles of trees.
"""

from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
from scipy.special import softmax

from pylorus.engine.store import Measured, Store
from pylorus.learn.folds import make_folds
from pylorus.learn.linear import Scaler, fit_logistic
from pylorus.learn.model import cross_fit
from pylorus.learn.targets import Request
from pylorus.learn.tiles.choosing import AnyTiles
from pylorus.learn.tiles.ebv_labels import CLASSES
from pylorus.learn.tiles.sample import Sampled
from pylorus.learn.validation import validate
from pylorus.methods.base import Setup, find_method
from pylorus.slides.features import Features, Origin
from pylorus.slides.tiling import TileGrid

METHODS = (
    *("auto", "attention", "oncomet", "ct-size", "ct-radiomics", "ct-vit", "ct-hybrid"),
    *("tiles", "esd", "ebv-regions", "ebv-tracer"),
)
TUMOUR_TILES, NORMAL_TILES = 8, 2
ENCODER = Path(__file__).parents[1] / "tests/stored/inputs/encoder"  # Named, but never run.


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
    store = SimulatedStore(name, table, random)
    config = {"ebv-tracer": {"train": "head"}}
    stand_ins = {
        "pylorus.learn.bags.slides.read_features": store.features,
        # A transformer needs voxels, so it is replaced even where other networks are not.
        "pylorus.learn.ct.vit.train_network": _quick_transformer,
    }
    if not whole:
        stand_ins |= _quick_networks()
        config["oncomet"] = {"classifiers": ["knn", "svm", "logistic", "tree"]}
    options = {"stain": "none"} | ({"encoder": str(ENCODER)} if "slide" in rows else {})
    with patched(stand_ins):
        method = kind(Setup(options, config=config))
        (cases,), _ = method.tasks(rows, Request(() if name == "esd" else ("ebv",)), store)
        found = validate(method, cases, make_folds(cases), None, store).predictions
    positive = cases.target.classes[1]
    return (found["truth"] == positive).to_numpy(), found[f"prob_{positive}"].to_numpy()


def _columns(kind):
    if kind.inputs == ("ct",):
        return "ct", "mask"
    return ("features",) if "features" in kind.inputs else ("slide", "annotation")


class SimulatedStore(Store):
    """Each kind of measure is simulated by the method named after it."""

    def __init__(self, method, table, random):
        super().__init__({})
        self.method, self.positive = method, set(table["patient"][table["ebv"] == "positive"])
        self.values = dict(
            zip(table["patient"], table.filter(regex=r"^f\d").to_numpy(), strict=True)
        )
        self.tiles = {key: _tiles_around(centre, random) for key, centre in self.values.items()}

    def take(self, needs):
        pass

    def get(self, measure, rows):
        simulate = getattr(self, type(measure).__name__.strip("_").lower(), None)
        return Measured(measure, {key: simulate(measure, key) for key in rows["id"] if simulate})

    def features(self, path):
        tiles = self.tiles[path.name]
        return Features(
            values=tiles, coords=None, origin=Origin(tool="unknown", dimensions=tiles.shape[1])
        )

    def logvolume(self, measure, key):
        return self.values[key][:1]

    def cubevoxels(self, measure, key):
        return self.values[key]

    def radiomicsfeatures(self, measure, key):
        return list("abcd"), self.values[key][None]

    def tilesample(self, measure, key):
        truth = ["tumour"] * TUMOUR_TILES + ["benign"] * NORMAL_TILES
        if isinstance(measure.choose, AnyTiles):
            truth = [""] * len(truth)
        elif self.method == "esd":  # Only positive patients have tumour, so its tiles are rare too.
            truth = ["tub1" if key in self.positive else "normal gland"] * 2
        coords = np.c_[np.arange(len(truth)), np.zeros(len(truth), int)]
        return Sampled(TileGrid(coords, 1, 1, 1), {"truth": truth}, key)

    def tilefeatures(self, measure, key):
        return self.tiles[key]

    def classmap(self, measure, key):
        counts = np.bincount(measure.classifier.head(self.tiles[key]).argmax(1), None, len(CLASSES))
        return SimpleNamespace(areas_mm2=lambda: dict(zip(CLASSES, counts, strict=True)))

    def totals(self, measure, key):
        """Counts and areas of each class of nuclei, which say nothing."""
        classes = len(measure.counter.finder.rules.classes)
        return 1 + 0.2 * np.abs(np.resize(self.tiles[key][-NORMAL_TILES:, :-1], (2, classes)))


def _tiles_around(centre, random):
    """Tumour tiles scatter about the patient's features. A last feature tells them from normal."""
    is_tumour = np.arange(TUMOUR_TILES + NORMAL_TILES) < TUMOUR_TILES
    tiles = np.c_[np.outer(is_tumour, centre), 8.0 * is_tumour]
    return (tiles + random.normal(size=tiles.shape)).astype(np.float32)


def _balanced(values, labels):
    scaler = Scaler.fit(values)
    return fit_logistic(scaler(values), labels, class_weight="balanced").after(scaler)


def _quick_transformer(settings, cubes, labels, *_):
    head = _balanced(cubes, labels)
    return SimpleNamespace(read=lambda new: (head(new), new))


def _quick_networks():
    def attention(self, problem):
        evidence, cases, inner, _ = problem
        means, labels = evidence.blocks["mean"], cases.labels
        members, held_out = cross_fit(
            inner,
            2,
            lambda kept: _balanced(means[kept], labels[kept]),
            lambda each, held: each(means[held]),
        )

        def scores(new):
            return np.mean([member(new.blocks["mean"]) for member in members], axis=0)

        return SimpleNamespace(scores=scores), held_out

    def perceptron(values, positive, seed):
        head = _balanced(np.nan_to_num(values), positive)
        return SimpleNamespace(probabilities=lambda new: softmax(head(np.nan_to_num(new)), axis=1))

    return {
        "pylorus.learn.bags.attention.GatedAttention.fit": attention,
        "pylorus.learn.perceptron.Perceptron.fit": perceptron,
    }
