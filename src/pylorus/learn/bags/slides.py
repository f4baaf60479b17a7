"""Bags as a predictor: from feature files, or by embedding slides, and all of one origin."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pandas as pd

from pylorus.core.errors import InputError, PylorusError
from pylorus.core.options import within_of
from pylorus.core.progress import progress
from pylorus.core.recipe import Recipe, tile_budget
from pylorus.core.result import Exclusion
from pylorus.core.settings import Frozen
from pylorus.engine.measures import Arrays
from pylorus.engine.store import Need, Store
from pylorus.learn.bags.bag import Bag, Spool
from pylorus.learn.bags.pooling import STATISTICS
from pylorus.learn.cases import Cases
from pylorus.learn.copies import refuse_copies
from pylorus.learn.ensemble.evidence import Evidence, Predictor, Stored
from pylorus.learn.novelty import UNLIKE_FEATURES, Novelty, flagged
from pylorus.learn.stain_reference import stain_reference
from pylorus.slides.features import Features, Origin, read_features, shared_origin

if TYPE_CHECKING:
    from pylorus.slides.embedding.measure import Embedding

BAG_KINDS = ("features", "slide", "image")
_PIXEL_OPTIONS = ("encoder", "tile_um", "tile_px", "stain_reference")
_FEWEST_WITH_SLIDES = 10


class Provenance(Frozen):
    """What a model's features were, and so what it may be given."""

    origin: Origin
    #: False for images of unknown scale, with which no slide's tiles can be matched.
    scaled: bool = True
    #: Whether any training slide was larger than the recipe's budget.
    sampled: bool = False


class _File(NamedTuple):
    provenance: Provenance
    mean: np.ndarray
    #: None where the file holds all of its slide's tiles.
    budget: int | None


class _Reading(NamedTuple):
    """Of one case's files. There is no bag if none can be read, or if their widths differ."""

    bag: Bag | None
    #: For each file, what it holds, or why it cannot be read.
    files: list[_File | str]


@dataclass(frozen=True)
class Slides(Predictor):
    name = "slides"
    options: Mapping[str, Any]
    #: How pixels become features. None where the cohort brings them ready.
    recipe: Recipe | None
    scaled: bool = True
    #: Whether a case may lack a slide, as beside CT.
    optional: bool = False
    #: Recipes in other stains, to make in the same pass.
    together: Sequence[Recipe] = ()
    #: Until it is fitted, the cases that set its provenance.
    training: Cases | None = None
    provenance: Provenance | None = None
    novelty: Novelty | None = None

    @classmethod
    def of(
        cls,
        options: Mapping[str, Any],
        training: Cases,
        store: Store,
        recipe: Recipe | None = None,
        tiles: int | None = None,
    ) -> Self:
        """By default, pixels are embedded as the options say, with a stain fitted to `training`.

        `tiles` is the method's own budget for slides, which `--tiles` overrides.
        """
        training = training.subset(has_slide(training))
        if "features" in training.rows:
            _refuse_pixel_options(options)
            return cls(options, None, training=training)
        from pylorus.slides.embedding.recipe import make_recipe
        from pylorus.slides.inputs import pixel_inputs

        if recipe is None:
            stain = stain_reference(options, training, store)
            key = Recipe, stain.digest(), str(options.get("encoder"))
            recipe = store.once(key, lambda: make_recipe(options, stain))
        scaled = any(item.is_scaled for item in pixel_inputs(training.rows, options).values())
        budget = tile_budget(options, tiles if "slide" in training.rows else None)
        return cls(
            options, recipe.with_tiles(budget if scaled else None), scaled, training=training
        )

    @property
    def budget(self) -> int | None:
        return self.recipe.tiles if self.recipe else None

    @property
    def inputs(self) -> tuple[str, ...]:
        return () if self.optional else BAG_KINDS if self.recipe else ("features",)

    def needs(self, cases: Cases) -> list[Need]:
        cases = cases.subset(has_slide(cases))
        pixels = without_features(cases.rows)
        embedding = self.embedding() if self.recipe and len(pixels) else None
        return [Need(embedding, pixels, check=partial(self._check, cases))]

    def fitted(self, cases: Cases, store: Store) -> Self:
        settled, patients = self.settled(store), len(set(cases.patients[has_slide(cases)]))
        if not self.optional:
            return replace(
                settled, novelty=Novelty.fit(settled.evidence(cases, store).blocks["mean"])
            )
        if patients < _FEWEST_WITH_SLIDES:
            raise PylorusError(
                f"A fold has {patients} training patients with both CT and a slide, and "
                f"{_FEWEST_WITH_SLIDES} are needed. Set slides = false in --config."
            )
        return settled

    def evidence(self, cases: Cases, store: Store) -> Evidence:
        if not self.optional:
            return Evidence.of_bags(self.bags(cases, store))
        assert self.provenance
        has, width = has_slide(cases), self.provenance.origin.dimensions
        blocks = {name: np.full((len(cases), width), np.nan) for name in STATISTICS}
        for row, bag in zip(np.flatnonzero(has), self.bags(cases.subset(has), store), strict=True):
            for name, block in blocks.items():
                block[row] = bag.pooled[name]
        return Evidence(blocks)

    def annotated(self, scores: pd.DataFrame, cases: Cases, evidence: Evidence) -> pd.DataFrame:
        if self.novelty is None:
            return scores.assign(with_slide=has_slide(cases))
        means, patients = evidence.blocks["mean"], len(set(cases.patients))
        unusual = self.novelty.is_unusual(means) | self.novelty.is_displaced(means, patients)
        return flagged(scores, [UNLIKE_FEATURES if odd else "" for odd in unusual])

    def bags(self, cases: Cases, store: Store) -> list[Bag]:
        bags = []
        for names, (bag, files) in self._read(cases, self.files(cases.rows, store), store):
            if bag is None:
                raise PylorusError(f"{names[0]} failed on a second reading: {files[0]}")
            bags.append(bag)
        return bags

    def files(self, rows: pd.DataFrame, store: Store) -> dict[str, Path]:
        """Each row's features, by id, but for those that could not be embedded."""
        pixels = without_features(rows)
        ready = rows.drop(index=pixels.index).get("features", {})
        return dict(ready) | (dict(store.get(self.embedding(), pixels)) if len(pixels) else {})

    def embedding(self) -> Embedding:
        from pylorus.slides.embedding.measure import Embedding

        if self.recipe is None:
            assert self.provenance
            raise PylorusError(
                f"The model learnt from {self.provenance.origin}, which Pylorus cannot make from "
                "pixels. Give it feature files from the same tool, or train it on the slides."
            )
        return Embedding(self.recipe, self.options, self.scaled, self.together)

    def stored(self) -> Stored:
        assert self.provenance
        state = {"provenance": self.provenance.model_dump(), "optional": self.optional}
        return state, vars(self.novelty) if self.novelty else {}

    @classmethod
    def restore(cls, state: dict[str, Any], arrays: Arrays, options: Mapping[str, Any]) -> Self:
        made, optional = Provenance.model_validate(state["provenance"]), state["optional"]
        novelty = None if optional else Novelty(**arrays)
        if (recipe := made.origin.recipe) and (within := within_of(options)):
            # A tissue model may stand in for the annotations that it learnt within.
            recipe = recipe.model_copy(update={"within": within})
            origin = made.origin.model_copy(update={"recipe": recipe})
            made = made.model_copy(update={"origin": origin})
        if recipe and made.scaled:
            recipe = recipe.with_tiles(tile_budget(options, recipe.tiles))
        return cls(options, recipe, made.scaled, optional, provenance=made, novelty=novelty)

    def _check(self, cases: Cases, store: Store) -> list[Exclusion]:
        """Read each file, and name those that cannot be used. Copies of a training file stop the run."""
        settled, pixels = self.settled(store), without_features(cases.rows)
        failures = store.get(settled.embedding(), pixels).failures if len(pixels) else []
        needed, means = settled.provenance and settled.provenance.origin, {}
        for name, file in settled._each_file(cases, store).items():
            if isinstance(file, str):
                failures.append(Exclusion(name, file))
            elif needed and not needed.matches(origin := file.provenance.origin):
                failures.append(
                    Exclusion(name, f"It holds {origin}, but the model needs {needed}.")
                )
            else:
                means[name] = file.mean
        if self.training:
            learnt = self._readable(self.training, store)
            patients = pd.concat([self.training.rows, cases.rows])["patient"].to_dict()
            refuse_copies({name: file.mean for name, file in learnt.items()} | means, patients)
        return failures

    def settled(self, store: Store) -> Self:
        """With the provenance of its training files, if any of them can be read."""
        if not (self.training and (files := self._readable(self.training, store))):
            return self
        origin = shared_origin({name: file.provenance.origin for name, file in files.items()})
        scaled = any(file.provenance.scaled for file in files.values())
        budgets = [file.budget for file in files.values() if file.budget]
        if recipe := self.recipe or origin.recipe:
            recipe = self.recipe or recipe.with_tiles(max(budgets, default=None))
            origin = origin.model_copy(
                update={"recipe": (origin.recipe or recipe).with_tiles(recipe.tiles)}
            )
        provenance = Provenance(origin=origin, scaled=scaled, sampled=bool(budgets))
        return type(self)(self.options, recipe, scaled, self.optional, provenance=provenance)

    def _readable(self, cases: Cases, store: Store) -> dict[str, _File]:
        return {k: v for k, v in self._each_file(cases, store).items() if isinstance(v, _File)}

    def _each_file(self, cases: Cases, store: Store) -> dict[str, _File | str]:
        readings = self._read(cases, self.files(cases.rows, store), store)
        return {k: v for names, own in readings for k, v in zip(names, own.files, strict=True)}

    def _read(
        self, cases: Cases, files: Mapping[str, Path], store: Store
    ) -> Iterator[tuple[list[str], _Reading]]:
        spool = store.once(Spool, Spool)
        with progress("Reading features", len(cases), "cases") as advance:
            for inputs in cases.table["inputs"]:
                names = sorted(name for name in inputs if name in files)
                paths = tuple(files[name] for name in names)
                yield names, store.once((Bag, paths), partial(_read_case, paths, spool))
                advance(1)


def has_slide(cases: Cases) -> np.ndarray:
    """Beside CT, each case is one row. Otherwise every case has a slide."""
    given = cases.rows.filter(items=BAG_KINDS).notna().any(axis=1)
    return given.loc[[inputs[0] for inputs in cases.table["inputs"]]].to_numpy(bool)


def without_features(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows["features"].isna()] if "features" in rows else rows


def _read_case(paths: Sequence[Path], spool: Spool) -> _Reading:
    read, files = dict[Path, Features](), list[_File | str]()
    for path in paths:
        try:
            read[path] = features = read_features(path)
        except InputError as error:
            files.append(str(error))
            continue
        source, recipe = features.source, features.origin.recipe
        provenance = Provenance(origin=features.origin, scaled=not source or bool(source.mpp))
        budget = recipe.tiles if recipe and features.is_sample else None
        files.append(_File(provenance, features.values.mean(axis=0, dtype=float), budget))
    if len({each.origin.dimensions for each in read.values()}) != 1:
        return _Reading(None, files)
    tiles = np.concatenate([each.values for each in read.values()])
    weights = np.concatenate([each.weights for each in read.values()])
    return _Reading(Bag.of(tiles, weights, partial(_read_all, list(read)), spool), files)


def _read_all(paths: Sequence[Path]) -> np.ndarray:
    return np.concatenate([read_features(path).values for path in paths])


def _refuse_pixel_options(options: Mapping[str, Any]) -> None:
    given = [name for name in _PIXEL_OPTIONS if name in options]
    if options.get("stain", "none") != "none":
        given.append("stain")
    if tile_budget(options):
        given.append("tiles")
    if given:
        raise PylorusError(
            f"--{given[0].replace('_', '-')} applies to slides, and this cohort has ready features. "
            "Drop the option, or drop the 'features' column."
        )
