"""Sampling points evenly over an area, and the error of what is estimated from the sample."""

import math

import numpy as np


def spread_order(points: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A random order of which every beginning is spread evenly, and each point's place on a path.

    The points are halved again and again, and the order visits the halves of every part in turn,
    as in GRTS sampling (Stevens and Olsen 2004). Neighbours on the path are near each other.
    """
    count = len(points)
    place, turn = np.zeros(count, np.int64), np.zeros(count, np.int64)
    for depth in range(math.ceil(math.log2(count))):
        _, part, sizes = np.unique(place, return_inverse=True, return_counts=True)
        starts = np.cumsum(sizes) - sizes
        grouped = points[np.argsort(part, kind="stable")]
        extent = np.maximum.reduceat(grouped, starts) - np.minimum.reduceat(grouped, starts)
        longer = extent.argmax(axis=1)[part]
        along, across = (points[np.arange(count), axis] for axis in (longer, 1 - longer))
        rank = np.empty(count, np.int64)
        rank[np.lexsort((across, along, part))] = np.arange(count)
        upper = 2 * (rank - starts[part]) >= sizes[part]
        place = 2 * place + upper
        turn |= (upper ^ random.integers(2, size=len(sizes))[part]) << depth
    return np.argsort(turn), place


def even_sample(points: np.ndarray, size: int | None) -> np.ndarray:
    """The rows of `size` points, or of all. It is always the same, and holds each smaller one."""
    if size is None or size >= len(points):
        return np.arange(len(points))
    return np.sort(spread_order(points, np.random.default_rng(0))[0][:size])


def half_samples(places: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """`count` rows of indices, each with one of every two neighbours on the path.

    Any estimate varies over them, about its value on the whole sample, as much as that value varies
    over fresh samples. Pairing neighbours gives the even spread its credit.
    """
    pairs = np.argsort(places)[: len(places) // 2 * 2].reshape(-1, 2)
    return pairs[np.arange(len(pairs)), random.integers(2, size=(count, len(pairs)))]


def largest_missed_share(read: int, total: int) -> float:
    """A focus of this share of the points, of any shape, escapes the sample one time in twenty."""
    if read >= total:
        return 0
    return min(math.log(0.05) / math.log1p(-read / total), total - read) / total
