"""Finding one image under two patients' names, however its file was saved again."""

from collections.abc import Mapping

import numpy as np

from pylorus.core.errors import PylorusError, listing

# Of the usual distance between two inputs: above rounding to half precision, far below any rescan.
_SAME = 2e-3
_NEIGHBOURS = 16


def refuse_copies(contents: Mapping[str, np.ndarray], patients: Mapping[str, str]) -> None:
    """Both are by input id. `contents` are vectors, such as mean features, that a copy shares."""
    if len(names := list(contents)) < 2:
        return
    vectors = np.stack(list(contents.values())).astype(float)
    vectors -= vectors.mean(axis=0)
    reach = _SAME * np.sqrt(2 * (vectors**2).sum(axis=1).mean())
    # Copies lie side by side along any direction, which spares comparing all pairs.
    order = np.argsort(vectors @ np.random.default_rng(0).normal(size=vectors.shape[1]))
    vectors = vectors[order]
    pairs = [
        sorted((names[order[at]], names[order[at + step]]))
        for step in range(1, min(_NEIGHBOURS, len(names)))
        for at in np.flatnonzero(np.linalg.norm(vectors[step:] - vectors[:-step], axis=1) <= reach)
    ]
    if copies := sorted(f"{a} and {b}" for a, b in pairs if patients[a] != patients[b]):
        raise PylorusError(
            f"These inputs have the same content but belong to different patients: "
            f"{listing(copies, 3)}. A model would be tested on what it had learnt. Remove the "
            "copies, or give each pair one patient id."
        )
