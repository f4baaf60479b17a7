"""Bags for cases, from feature files or by embedding their slides, all of one origin."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from pylorus.cohort.inputs import input_files
from pylorus.core.errors import InputError, PylorusError
from pylorus.core.options import Options
from pylorus.core.progress import progress
from pylorus.core.recipe import Recipe
from pylorus.core.result import Exclusion
from pylorus.core.settings import Frozen
from pylorus.learn.bags import Bag, Spool
from pylorus.learn.cases import Cases
from pylorus.slides.features import Features, Origin, read_features, shared_origin

BAG_KINDS = ("features", "slide", "image")
_PIXEL_OPTIONS = ("encoder", "tile_um", "tile_px", "stain_reference")


class Provenance(Frozen):
    """What a model's features were, and so what it may be given."""

    origin: Origin
    #: False for images of unknown scale, with which no slide's tiles can be matched.
    scaled: bool = True


@dataclass
class BagSource:
    options: Options
    #: Fixed by the model, or else by the first cases that are prepared.
    provenance: Provenance | None = None
    recipe: Recipe | None = None
    files: dict[str, Path] = field(default_factory=dict)
    #: Each input's mean features.
    means: dict[str, np.ndarray] = field(default_factory=dict)
    _bags: dict[tuple[str, ...], Bag] = field(default_factory=dict)
    _failed: dict[str, Exclusion] = field(default_factory=dict)
    _spool: Spool = field(default_factory=Spool)

    def prepare(self, cases: Cases) -> list[Exclusion]:
        """Read each input once. Gives those that cannot be used."""
        rows = cases.rows[~cases.rows["id"].isin([*self.files, *self._failed])]
        self._locate(rows)
        waiting = [names for names in cases.table["inputs"] if self._key(names) not in self._bags]
        origins: dict[str, Provenance] = {}
        with progress("Reading features", len(waiting), "cases") as advance:
            for names in waiting:
                origins |= self._add_bag(names)
                advance(1)
        self._require_one_origin(origins)
        return [self._failed[name] for name in cases.rows["id"] if name in self._failed]

    def bags(self, cases: Cases) -> list[Bag]:
        keys = [self._key(names) for names in cases.table["inputs"]]
        if not all(key in self._bags for key in keys) and (failed := self.prepare(cases)):
            raise PylorusError(f"{failed[0].id} failed on a second reading: {failed[0].reason}")
        return [self._bags[key] for key in keys]

    @staticmethod
    def embed_together(sources: Sequence["BagSource"], rows: pd.DataFrame) -> None:
        """For sources that differ only in stain: decode each slide once for all of them."""
        first, recipes = sources[0], [source.recipe for source in sources if source.recipe]
        rows = rows[~rows["id"].isin([*first.files, *first._failed])]
        if len(recipes) < 2 or not len(rows) or "features" in rows:
            return
        from pylorus.slides.embedding import embed_variants

        stains = [recipe.stain for recipe in recipes]
        files, failures = embed_variants(rows, recipes[0], stains, first.options)
        for number, source in enumerate(sources):
            source.files |= {name: paths[number] for name, paths in files.items()}
            source._failed |= {item.id: item for item in failures}

    def _key(self, names: Sequence[str]) -> tuple[str, ...]:
        return tuple(sorted(name for name in names if name not in self._failed))

    def _locate(self, rows: pd.DataFrame) -> None:
        inputs = dict(zip(rows["id"], input_files(rows, BAG_KINDS), strict=True))
        self.files |= {name: path for name, (kind, path) in inputs.items() if kind == "features"}
        pixels = rows[~rows["id"].isin(self.files)]
        if not len(pixels):
            return
        from pylorus.slides.embedding import embed_rows

        files, failures = embed_rows(pixels, self.recipe_for(pixels), self.options)
        self.files |= files
        self._failed |= {item.id: item for item in failures}

    def recipe_for(self, pixels: pd.DataFrame) -> Recipe:
        if self.provenance is None:
            assert self.recipe is not None
            return self.recipe
        origin = self.provenance.origin
        if origin.recipe is None:
            raise PylorusError(
                f"The model learnt from {origin}, which Pylorus cannot make from pixels. Give it "
                "feature files from the same tool, or train it on the slides."
            )
        if not self.provenance.scaled and "slide" in pixels and pixels["slide"].notna().any():
            raise PylorusError(
                "The model learnt from images of unknown scale, so a slide cannot be tiled to "
                "match. Train it again with --mpp or an 'mpp' column, or give it images."
            )
        return origin.recipe

    def _add_bag(self, names: Sequence[str]) -> dict[str, Provenance]:
        found: dict[str, Features] = {}
        for name in self._key(names):
            try:
                found[name] = read_features(self.files[name])
                self._refuse_foreign(found[name].origin)
            except InputError as error:
                found.pop(name, None)
                self._failed[name] = Exclusion(name, str(error))
        self.means |= {name: each.values.mean(axis=0, dtype=float) for name, each in found.items()}
        # Differing widths are refused below, where the message can name the odd one out.
        if len({features.origin.dimensions for features in found.values()}) == 1:
            tiles = np.concatenate([features.values for features in found.values()])
            whole = partial(_read_all, [self.files[name] for name in found])
            self._bags[tuple(found)] = Bag.of(tiles, whole, self._spool)
        return {
            name: Provenance(origin=each.origin, scaled=not each.source or bool(each.source.mpp))
            for name, each in found.items()
        }

    def _refuse_foreign(self, origin: Origin) -> None:
        if self.provenance and not self.provenance.origin.matches(origin):
            raise InputError(f"It holds {origin}, but the model needs {self.provenance.origin}.")

    def _require_one_origin(self, found: Mapping[str, Provenance]) -> None:
        if self.provenance or not found:
            return
        origin = shared_origin({name: each.origin for name, each in found.items()})
        self.provenance = Provenance(origin=origin, scaled=any(e.scaled for e in found.values()))


class BagSources:
    """A source for each stain reference, since that is fitted afresh on a fold's training slides."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._by_reference: dict[tuple[str, ...], BagSource] = {}

    def fitted_to(self, cases: Cases) -> BagSource:
        options = self._options
        if "features" in cases.rows:
            return self._by_reference.setdefault((), BagSource(_without_pixels(options)))
        fitted = options.get("stain", "none") != "none" and "stain_reference" not in options
        reference = cases.reference_rows() if fitted else None
        key = () if reference is None else tuple(sorted(reference["id"]))
        # An input that has failed since must not change the reference, and so all the features.
        for known, source in self._by_reference.items():
            if set(known) - set(source._failed) == set(key):
                return source
        if key not in self._by_reference:
            from pylorus.slides.embedding import make_recipe

            recipe = make_recipe(options, reference)
            same = (each for each in self._by_reference.values() if each.recipe == recipe)
            self._by_reference[key] = next(same, None) or BagSource(options, recipe=recipe)
        return self._by_reference[key]


def _without_pixels(options: Options) -> Options:
    given = [name for name in _PIXEL_OPTIONS if name in options]
    if given := given + ["stain"] * (options.get("stain", "none") != "none"):
        raise PylorusError(
            f"--{given[0].replace('_', '-')} applies to slides, and this cohort has ready features. "
            "Drop the option, or drop the 'features' column."
        )
    return options


def _read_all(paths: Sequence[Path]) -> np.ndarray:
    return np.concatenate([read_features(path).values for path in paths])
