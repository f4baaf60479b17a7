"""The stain reference of a model, which is fitted like any other part of it."""

from collections.abc import Mapping
from typing import Any

from pylorus.core.recipe import Stain
from pylorus.engine.store import Store
from pylorus.learn.cases import Cases


def stain_reference(options: Mapping[str, Any], training: Cases, store: Store) -> Stain:
    """Unless the user gave one, it is fitted to the first fold that `training` has.

    All other folds then share one reference, so a cohort is read twice instead of once per fold,
    and no patient shapes their own reference.
    """
    from pylorus.slides.embedding.recipe import stain_for
    from pylorus.slides.inputs import pixel_inputs

    method, given = options.get("stain", "none"), options.get("stain_reference")
    fitted = method != "none" and given is None
    inputs = tuple(pixel_inputs(training.first_fold_rows(), options).values()) if fitted else ()
    return store.once((Stain, method, given, inputs), lambda: stain_for(options, inputs))
