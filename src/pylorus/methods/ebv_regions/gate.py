"""Where the gate of `ebv-regions` comes from: the user's `tiles` model, or their annotations."""

import pandas as pd

from pylorus.core.errors import PylorusError
from pylorus.core.result import Exclusion
from pylorus.learn.cases import Cases
from pylorus.learn.model_folder import ModelCard, find_models, reading_model
from pylorus.learn.tiles.choosing import AnnotatedTiles
from pylorus.learn.tiles.classifier import TileClassifier
from pylorus.learn.tiles.gate import REGIONS, Gate, sort_classes
from pylorus.learn.tiles.trainer import TileTrainer
from pylorus.methods._tile_methods import annotated_tiles
from pylorus.methods.base import Setup
from pylorus.methods.ebv_regions.settings import EbvRegionsSettings

_GEOMETRY = {"tile_um", "tile_px", "overlap", "min_tissue"}


class SuppliedGate:
    def __init__(self, settings: EbvRegionsSettings, setup: Setup) -> None:
        path = setup.config_folder / str(settings.gate.model)
        cards = {folder: ModelCard.read(folder) for folder in find_models(path)}
        if len(found := [folder for folder, card in cards.items() if card.method == "tiles"]) != 1:
            raise PylorusError(
                f"The gate must be one `tiles` model, and {path} holds {len(found)}: name its folder."
            )
        options = {name: value for name, value in setup.options.items() if name != "encoder"}
        with reading_model(found[0]):
            classifier = TileClassifier.load(found[0], cards[found[0]].state, options)
        if not classifier.scaled:
            raise PylorusError(
                f"The gate in {path} learnt from images of unknown scale, so it cannot tile slides. "
                "Train it again with --mpp."
            )
        given = settings.gate.model_dump(include=set(REGIONS))
        self._gate = Gate(classifier, sort_classes(classifier.classes, given))
        self.failures: list[Exclusion] = []

    def fit(self, cases: Cases) -> Gate:
        return self._gate


class AnnotatedGate:
    """Trained afresh in each fold, on whichever of its training patients have annotations."""

    def __init__(self, settings: EbvRegionsSettings, setup: Setup, rows: pd.DataFrame) -> None:
        if "annotation" not in rows:
            raise PylorusError(
                "'ebv-regions' needs a gate for tumour and normal tissue. Give some slides an "
                "'annotation', or set model = \"RUN\" under [ebv-regions.gate] in --config."
            )
        own = settings.gate.model_copy(update=settings.model_dump(include=_GEOMETRY))
        self._trainer = TileTrainer(own, setup.options, setup.seed)
        choose = AnnotatedTiles(own, setup.seed)
        self._tiles, self.failures = annotated_tiles(self._trainer.source, rows, choose)
        self._classes = sorted(set(self._tiles["truth"]))
        self._regions = sort_classes(self._classes, own.model_dump(include=set(REGIONS)))

    def fit(self, cases: Cases) -> Gate:
        tiles = self._tiles[self._tiles["input"].isin(cases.rows["id"])]
        stain = self._trainer.stain(cases.reference_rows())
        return Gate(self._trainer.fit(tiles, self._classes, stain), self._regions)
