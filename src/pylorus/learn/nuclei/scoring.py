"""Found nuclei against labelled ones."""

from collections.abc import Mapping, Sequence
from math import nan
from typing import Any

import numpy as np
import shapely

from pylorus.learn.nuclei.detector import Detector
from pylorus.learn.nuclei.fields import UNCLASSIFIED, Field
from pylorus.learn.nuclei.labels import rasterise
from pylorus.learn.nuclei.maps import Nuclei
from pylorus.learn.nuclei.model import NucleusFinder
from pylorus.learn.nuclei.pairing import PAIRING_UM, detection_f1, pairing_counts, panoptic_quality
from pylorus.slides.inputs import Input
from pylorus.slides.opened import OpenInput

_THRESHOLDS = [percent / 100 for percent in range(10, 61, 2)]


def find_all(detector: Detector, field: Field) -> Nuclei:
    with OpenInput(Input(field.path.stem, "image", field.path, field.mpp)) as opened:
        cores = detector.detect(opened, np.ones((1, 1), bool))
        return Nuclei.joined([core.nuclei for core in cores])


def paired(field: Field, found: Nuclei, classes: int) -> np.ndarray:
    """Pairing counts, with one more class for the true nuclei that were given none."""
    truth = np.where(field.classes == UNCLASSIFIED, classes, field.classes)
    centres, radius = found.centres - 0.5, PAIRING_UM / field.mpp
    return pairing_counts(field.centres, truth, centres, found.classes, classes + 1, radius)


def outline_quality(field: Field, found: Nuclei) -> float:
    """Panoptic quality of the outlines that are exported. NaN where either side has only points."""
    if not field.outlined or np.isnan(found.areas).any():
        return nan
    drawn = rasterise(shapely.polygons(found.outlines()), field.instances.shape)
    return panoptic_quality(field.instances, drawn)


def calibrated(
    finder: NucleusFinder, fields: Sequence[Field], options: Mapping[str, Any]
) -> NucleusFinder:
    """With the centre threshold that detects best in `fields`, which it must not have learnt."""
    detector = finder.with_threshold(_THRESHOLDS[0]).detector(options, few_fields=True)
    pairs = [(field, find_all(detector, field)) for field in fields]
    classes = len(finder.rules.classes)
    counts = [
        sum(paired(field, nuclei[nuclei.strengths > cut], classes) for field, nuclei in pairs)
        for cut in _THRESHOLDS
    ]
    # A few fields give a ragged curve; its smoothed top carries over better than its highest point.
    scores = np.pad(np.nan_to_num(detection_f1(np.array(counts))), 2, "edge")
    best = np.convolve(scores, np.ones(5), "valid").argmax()
    return finder.with_threshold(_THRESHOLDS[best]) if scores.any() else finder
