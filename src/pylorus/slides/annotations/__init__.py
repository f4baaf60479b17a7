"""Regions drawn on a slide, read from any tool's file into level-0 pixels."""

from pylorus.slides.annotations.reading import (
    NoAnnotations,
    read_annotations,
    read_core,
    read_nuclei,
)
from pylorus.slides.annotations.regions import AnnotationRules, Region, class_shares

__all__ = [
    "AnnotationRules",
    "NoAnnotations",
    "Region",
    "class_shares",
    "read_annotations",
    "read_core",
    "read_nuclei",
]
