"""Everything around the network, which is replaced by a reader of maps painted into the pixels."""

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from measuring import take_census
from PIL import Image
from pytest import approx
from scipy.spatial import KDTree

from pylorus.core.errors import InputError
from pylorus.learn.nuclei.detector import Detector, NucleusRules
from pylorus.learn.nuclei.infiltration import Infiltration
from pylorus.learn.nuclei.maps import OFFSET_UNIT_PX, Nuclei, decode
from pylorus.slides.inputs import Input
from pylorus.slides.opened import OpenInput

RULES = NucleusRules(mpp=0.5, classes=("a", "b"), lymphocytes=("b",), threshold=0.3, outlined=True)
RADIUS, SIZE = 5, (1000, 600)
DISC = 81  # pixels within RADIUS of another


def paint(centres, classes, size):
    """Red and green hold the way to the pixel's centre; blue, its class. The rest is white."""
    pixels = np.dstack(np.meshgrid(*map(np.arange, size)))
    distance, nearest = KDTree(centres).query(pixels)
    painted = np.dstack([100 + centres[nearest] - pixels, classes[nearest]])
    return np.where(distance[..., None] <= RADIUS, painted, 255).astype(np.uint8)


def perfect_maps(pixels):
    across, down, kind = np.moveaxis(pixels - np.float32([100, 100, 0]), 2, 0)
    centre = np.maximum(2 - (across**2 + down**2) / 2, -9)
    offsets = np.array([across, down]) / OFFSET_UNIT_PX
    return np.array([centre, 100 - kind, *offsets, 1 - kind, kind])


class Painted:
    """With `jitter`, each tile sees everything up to a pixel away from where its neighbours do."""

    device = "cpu"

    def __init__(self, jitter=0):
        self.jitter, self.rng = jitter, np.random.default_rng(0)

    def map_tiles(self, tiles):
        for tile in tiles:
            error = self.rng.integers(0, self.jitter + 1, 2)
            yield tile, np.roll(perfect_maps(tile.pixels), error, (1, 2))


@pytest.fixture(scope="module")
def field(tmp_path_factory):
    rng = np.random.default_rng(0)
    centres = np.mgrid[9 : SIZE[0] - 9 : 15, 9 : SIZE[1] - 9 : 15].reshape(2, -1).T
    centres += rng.integers(-2, 3, centres.shape)
    classes = (centres[:, 0] < 256).astype(int)
    path = tmp_path_factory.mktemp("field") / "field.png"
    Image.fromarray(paint(centres, classes, SIZE)).save(path)
    return path, centres, classes


def test_touching_nuclei_are_parted_by_their_offsets():
    centres = np.array([[20, 20], [27, 20], [50, 30]])
    found = decode(perfect_maps(paint(centres, np.array([0, 1, 1]), (64, 48))), 0.3, True)
    assert found.centres == approx(centres + 0.5, abs=0.05)
    assert found.classes.tolist() == [0, 1, 1]
    assert found.areas[0] == found.areas[1] < found.areas[2] == DISC
    assert shapely.Polygon(found.outlines()[2]).area == approx(DISC, rel=0.12)


def test_a_flat_peak_is_one_nucleus_and_points_give_no_area():
    maps = np.full((5, 32, 32), -9, np.float32)
    maps[0, 10:17, 10:17] = 3
    found = decode(maps, 0.3, outlined=False)
    assert len(found) == 1
    assert np.isnan(found.areas).all()


@settings(max_examples=8)
@given(shift=st.integers(0, 463))
def test_each_nucleus_is_found_once_wherever_the_grid_lies(field, shift):
    path, centres, classes = field
    with OpenInput(Input("field", "image", path, 0.5)) as opened:
        cores = Detector(RULES, Painted(jitter=1)).detect(opened, np.ones((1, 1), bool), shift)
        found = Nuclei.joined([core.nuclei for core in cores])
    distance, which = KDTree(centres + 0.5).query(found.centres)
    assert sorted(which) == list(range(len(centres)))
    assert distance.max() < 1.5
    assert (found.classes == classes[which]).all()


def test_census_gives_shares_and_density(field):
    path, _, classes = field
    census = take_census(Detector(RULES, Painted()), Input("field", "image", path, 0.5))
    summary = census.summary(RULES)
    assert (summary["nuclei"], summary["n_b"]) == (len(classes), classes.sum())
    assert summary["tissue_mm2"] == approx(0.5 * 0.3)
    assert summary["lymphocyte_share_by_number"] == approx(classes.mean())
    assert summary["lymphocyte_share_by_area"] == approx(classes.mean())
    assert census.areas_um2.sum() == approx(len(classes) * DISC / 4)
    tiles = np.array([[0, 0], [400, 0], [1000, 0]])
    density = Infiltration.counted(census, SIZE).of_tiles(tiles, 240)
    assert density == approx([1e6 / 7.5**2, 0, np.nan], rel=0.03, nan_ok=True)


def test_a_coarse_scan_is_refused(field):
    with pytest.raises(InputError, match="pixels of 1 um, too coarse"):
        take_census(Detector(RULES, Painted()), Input("field", "image", field[0], 1.0))


def test_til_map_is_averaged_over_tissue_alone(tmp_path):
    red, blue, white, black = (255, 0, 0), (0, 0, 255), (255, 255, 255), (0, 0, 0)
    pixels = np.uint8(
        [[red, blue, red, white, black, black], [blue, blue, black, blue, white, black]]
    )
    Image.fromarray(pixels).save(tmp_path / "til.png")
    infiltration = Infiltration.imported(tmp_path / "til.png", (600, 200), 0.5)
    values = infiltration.of_tiles(np.array([[0, 0], [200, 0], [400, 0]]), 200)
    assert values == approx([1 / 4, 1 / 2, np.nan], nan_ok=True)


def test_published_til_map_fits_only_a_slide_of_its_shape(data):
    path = data / "til-maps" / "TCGA-AC-A2FK-01Z-00-DX1.png"
    size = 145 * 200 + 130, 157 * 200 + 20
    infiltration = Infiltration.imported(path, size, 0.25)
    pixels = np.array(Image.open(path))
    expected = pixels[pixels[..., 2] > 0, 0].mean() / 255
    assert infiltration.of_tiles(np.zeros((1, 2)), max(size)) == approx([expected], rel=0.01)
    for wrong in (size[::-1], (1450, 1570)):
        with pytest.raises(InputError, match="145 x 157 pixels, which does not fit"):
            Infiltration.imported(path, wrong, 0.25)


def test_nuclei_too_small_to_be_real_give_no_census(field):
    detector = Detector(RULES.model_copy(update={"mpp": 0.2}), Painted(), "small")
    for _ in ("counted", "not cached"):
        with pytest.raises(InputError, match=r"average 3 square microns.*--mpp"):
            take_census(detector, Input("field", "image", field[0], 0.2))
