"""Measures of single inputs, through the cache."""

from pylorus.learn.nuclei.census import NucleusCensus
from pylorus.slides.embedding.measure import Embedding
from pylorus.slides.inputs import Input
from pylorus.slides.opened import OpenInput


def take_census(detector, item):
    with OpenInput(item) as opened:
        return opened.take(NucleusCensus(detector))


def embedded(slide, recipe, options, together=()):
    with OpenInput(Input("a", "slide", slide)) as opened:
        return opened.take(Embedding(recipe, options, together=together))
