"""A tumour, or any other class of tissue, measured: its area, its cells and its margin."""

import re
from dataclasses import dataclass, replace
from math import nan
from typing import Self

import numpy as np

from pylorus.learn.nuclei.census import Census, NucleusCensus, share_of
from pylorus.learn.nuclei.detector import NucleusRules
from pylorus.learn.nuclei.margin import invasive_margin
from pylorus.slides.opened import OpenInput
from pylorus.slides.tissue_classes import TissueClasses

AREA = "area_mm2_"  # starts the column of each class
_EPITHELIAL = re.compile(r"epitheli|^(tumou?r|neoplastic|malignant|cancer)", re.IGNORECASE)


def epithelial_classes(rules: NucleusRules) -> list[str]:
    return [name for name in rules.classes if _EPITHELIAL.search(name)]


@dataclass(frozen=True)
class Tumour:
    name: str
    classes: TissueClasses
    margin: np.ndarray
    inside: Census
    #: Of the half of the margin that lies outside it.
    outside: Census

    @classmethod
    def measured(cls, opened: OpenInput, counter: NucleusCensus, inside: Census) -> Self:
        """`opened` is restricted to the tumour, and `inside` is its census."""
        item, restriction = opened.item, opened.item.restriction
        assert restriction
        with OpenInput(replace(item, restriction=None)) as whole:
            classes = restriction.classes(item, opened.slide, whole.as_slide().tissue(counter.rule))
        tumour = classes.mask(name := restriction.within.name)
        margin = invasive_margin(tumour, classes.labels >= 0, classes.cell_um)
        return cls(name, classes, margin, inside, counter.under(opened, margin & ~tumour))

    @property
    def mask(self) -> np.ndarray:
        return self.classes.mask(self.name)

    def summary(self, rules: NucleusRules) -> dict[str, float | str]:
        areas, tumour = self.classes.areas_mm2(), self.mask
        examined = self.inside.examined | self.outside.examined
        lymphocytes = self.inside.lymphocytes + self.outside.lymphocytes

        def density(zone: np.ndarray) -> float:
            area = (zone & examined).sum() * self.inside.cell_mm2
            return float(lymphocytes[zone].sum() / area) if area and rules.lymphocytes else nan

        return {
            "within": self.name,
            "share_of_tissue": float(tumour.sum() / (self.classes.labels >= 0).sum()),
            "epithelial_share": share_of(epithelial_classes(rules), self.inside.counts, rules),
            "margin_mm2": float(self.margin.sum() * self.inside.cell_mm2),
            "lymphocytes_per_mm2_margin": density(self.margin),
            "lymphocytes_per_mm2_centre": density(tumour & ~self.margin),
            "all_tissue_mm2": sum(areas.values()),
            **{f"{AREA}{name}": area for name, area in areas.items()},
        }
