"""Choosing and delivering the rows that a network trains on."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import ArrayLike


def balanced_rows(labels: ArrayLike, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` shuffled rows, equally many of each class. None repeats until its class is spent."""
    _, classes = np.unique(labels, return_inverse=True)
    kinds = classes.max() + 1
    drawn = [
        np.resize(rng.permutation(np.flatnonzero(classes == kind)), -(-count // kinds))
        for kind in range(kinds)
    ]
    return rng.permutation(np.concatenate(drawn))[:count]


def in_batches(rows: np.ndarray, size: int) -> list[np.ndarray]:
    """Even batches of at most `size`: a last batch of one row would break batch normalisation."""
    return np.array_split(rows, max(1, -(-len(rows) // size)))


def hold_out_patients(
    patients: ArrayLike, labels: ArrayLike, seed: int, share: float = 0.15
) -> np.ndarray:
    """Mark the rows of about `share` of the patients, to stop early on.

    Every class is held out that can be, but no class loses over half of its patients, so a very
    small cohort may have no row marked.
    """
    _, person = np.unique(patients, return_inverse=True)
    _, kind = np.unique(labels, return_inverse=True)
    has = np.zeros((person.max() + 1, kind.max() + 1), bool)
    has[person, kind] = True
    totals = has.sum(0)
    held = np.zeros(len(has), bool)
    taken = np.zeros_like(totals)
    order = np.random.default_rng(seed).permutation(len(has))
    for rarest in np.argsort(totals, kind="stable"):
        for candidate in order[has[order, rarest]]:
            if taken[rarest] >= max(1, round(share * totals[rarest])):
                break
            if not held[candidate] and (taken + has[candidate] <= totals // 2).all():
                held[candidate] = True
                taken += has[candidate]
    return held[person]


def prefetched[T](items: Iterable[T]) -> Iterator[T]:
    """Make the next item in a thread while the caller works on this one."""
    source = iter(items)
    with ThreadPoolExecutor(1) as worker:
        coming = worker.submit(next, source, None)
        while (item := coming.result()) is not None:
            coming = worker.submit(next, source, None)
            yield item
