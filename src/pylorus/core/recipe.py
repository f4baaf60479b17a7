"""How pixels become features. A recipe keys the cache and travels with features and models."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field

from pylorus.core.errors import PylorusError
from pylorus.core.settings import Frozen

# Part of every recipe. Anything that changes which tiles are kept needs a new rule beside these,
# since a stored model goes on finding tissue by the rule that it was validated with.
FIRST_TISSUE_RULE, TISSUE_RULE = TISSUE_RULES = "colour-and-focus-1", "colour-and-focus-2"
FEWEST_TILES, DEFAULT_TILES = 16, 256


class Tiling(Frozen):
    size_um: float = Field(128, gt=0, le=20_000)
    size_px: int = Field(224, ge=16, le=4096)
    overlap: float = Field(0, ge=0, le=0.9)
    min_tissue: float = Field(0.25, ge=0, le=1)


class Stain(Frozen):
    """A normaliser by name, with all the numbers that it was fitted to."""

    method: str = "none"
    reference: dict[str, tuple[float, ...]] = Field(default_factory=dict)


class Within(Frozen):
    """The one class of tissue that was read."""

    name: str
    #: A digest of the `tiles` model that mapped it. Without one, it was annotated.
    tissue_model: str | None = None

    @property
    def model_id(self) -> str:
        return (self.tissue_model or "")[:8]

    def __str__(self) -> str:
        how = f"mapped by tissue model {self.model_id}" if self.tissue_model else "annotated"
        return f"the class '{self.name}', as {how}"


class Recipe(Frozen):
    tiling: Tiling
    tissue_rule: str
    stain: Stain = Stain()
    encoder: str
    weights: str  # a digest, so that a moved folder still matches and changed weights do not
    pooling: str
    #: The most tiles of a slide that are encoded. Without it, all are.
    tiles: int | None = Field(None, ge=FEWEST_TILES, exclude_if=lambda tiles: tiles is None)
    #: Left out when it is None, as `tiles` is, so that other recipes keep their digests.
    within: Within | None = Field(None, exclude_if=lambda within: within is None)

    def with_tiles(self, tiles: int | None) -> Self:
        return self.model_copy(update={"tiles": tiles})

    def identity(self) -> str:
        """Equal where the features are, whatever the encoder's folder is called."""
        return self.model_copy(update={"encoder": ""}).digest()

    def can_share_a_model(self, other: Recipe) -> bool:
        """Tile budgets and our tissue rules choose among tiles, and change no tile's features."""
        if {self.tissue_rule, other.tissue_rule} <= set(TISSUE_RULES):
            other = other.model_copy(update={"tissue_rule": self.tissue_rule})
        return self.identity() == other.with_tiles(self.tiles).identity()

    def __str__(self) -> str:
        tiling, stain = self.tiling, self.stain
        colour = f"{stain.method} (reference {stain.digest()[:6]})" if stain.reference else "none"
        sample = f"; {self.tiles:,} tiles of each slide" if self.tiles else ""
        within = f"; only within {self.within}" if self.within else ""
        return (
            f"{self.encoder} (weights {self.weights[:8]}, pooling {self.pooling}); tiles of "
            f"{tiling.size_um:g} um at {tiling.size_px} px, overlap {tiling.overlap:g}, at least "
            f"{tiling.min_tissue:.0%} tissue by rule {self.tissue_rule}; stain {colour}"
            f"{sample}{within}"
        )


def tile_budget(options: Mapping[str, Any], default: int | None = None) -> int | None:
    """What `--tiles` asks for. None is every tile."""
    if (given := options.get("tiles")) is None:
        return default
    if (text := str(given).strip().lower()) == "all":
        return None
    if not text.isdecimal() or int(text) < FEWEST_TILES:
        raise PylorusError(
            f"--tiles takes 'all' or a whole number of at least {FEWEST_TILES}, not '{given}'."
        )
    return int(text)
