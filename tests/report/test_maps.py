import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pylorus.report.maps import class_map, heat_map
from pylorus.slides.backdrop import Backdrop
from pylorus.slides.overlap import average_overlaps

corner = st.integers(0, 15)


@given(st.lists(st.tuples(corner, corner, st.floats(0, 1)), min_size=1, max_size=9))
def test_overlaps_average_as_painting_each_tile_does(tiles):
    sums, counts = np.zeros((2, 18, 20))
    for x, y, value in tiles:
        sums[y : y + 5, x : x + 5] += value
        counts[y : y + 5, x : x + 5] += 1
    tiles = np.array(tiles)
    mosaic = average_overlaps(10 * tiles[:, :2], 50, tiles[:, 2], (18, 20), (200, 180))
    expected = sums / np.where(counts, counts, np.nan)
    np.testing.assert_allclose(mosaic.raster(mosaic.values[..., 0]), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("mpp", "text", "pixels"), [(0.25, "500 µm", 2000), (None, "2,000 px", 2000)]
)
def test_the_scale_bar_is_as_long_as_it_says(mpp, text, pixels):
    figure = heat_map(Backdrop((10_000, 5000), mpp), np.array([[0, 0]]), 500, np.ones(1), "Score")
    (bar,) = figure.axes[0].artists
    assert (bar.txt_label.get_text(), bar.size_bar.get_children()[0].get_width()) == (text, pixels)


def test_a_class_map_paints_each_class_in_its_legend_colour():
    colours = {"a": "#ff0000", "_b": "#0000ff"}
    (axes,) = class_map(Backdrop((300, 100)), np.array([[1, -1, 0]]), colours).axes
    painted = axes.images[0].get_array()[0, [0, 700, -1]]
    assert painted.tolist() == [[0, 0, 255, 255], [0, 0, 0, 0], [255, 0, 0, 255]]
    assert [text.get_text() for text in axes.get_legend().texts] == ["a", "_b"]
