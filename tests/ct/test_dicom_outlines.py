"""RTSTRUCT and DICOM-SEG as their different writers make them."""

import cv2
import numpy as np
import pytest
from ct_files import (
    phantom,
    rectangle,
    save_segment,
    save_series,
    save_structures,
    without_preamble,
)
from numpy.testing import assert_array_equal

from pylorus.core.errors import InputError
from pylorus.ct.lesion import read_ct
from pylorus.ct.masks import read_mask

VOXELS, MASK = phantom(8)
SERIES = "1.2.3.1"


@pytest.fixture(scope="module")
def ct(tmp_path_factory):
    return read_ct(save_series(tmp_path_factory.mktemp("scan"), VOXELS))


@pytest.fixture
def outlined(ct, tmp_path):
    def read(contours, **tags):
        return read_mask(save_structures(tmp_path / "RS", {"GTV": contours}, **tags), ct)

    return read


def boxes(*sides):
    mask = np.zeros_like(MASK)
    for z, top, bottom, left, right in sides:
        mask[z, top:bottom, left:right] = True
    return mask


def test_contours_that_overlap_are_joined_unless_they_say_otherwise(outlined):
    one, other, hole = (2, 4, 20, 5, 20), (2, 14, 26, 15, 30), (2, 6, 10, 7, 11)
    assert_array_equal(outlined([hole, one, other, one]), boxes(one, other) & ~boxes(hole))
    assert_array_equal(outlined([one, other], kind="CLOSEDPLANAR_XOR"), boxes(one) ^ boxes(other))
    with pytest.raises(InputError, match=r"75% of one contour .* a hole or an addition"):
        outlined([one, (2, 6, 14, 14, 22)])


@pytest.mark.parametrize("approximation", [cv2.CHAIN_APPROX_NONE, cv2.CHAIN_APPROX_SIMPLE])
def test_contours_traced_through_voxel_centres_give_back_their_mask(outlined, approximation):
    mask = MASK.copy()
    mask[4, 11:19, 11:19] = False
    mask[4, 14:16, 14] = mask[0, 3, 3] = mask[8, 30, 28:] = mask[8, :3, :3] = True
    contours = [
        np.c_[line[:, 0], [z] * len(line)]
        for z, plane in enumerate(mask.astype(np.uint8))
        for line in cv2.findContours(plane, cv2.RETR_TREE, approximation)[0]
    ]
    assert_array_equal(outlined(contours), mask)


def test_a_keyhole_whose_channel_runs_through_voxel_centres(outlined):
    outer, hole = (2, 4, 20, 5, 25), (2, 8, 16, 12, 19)
    a, b = [4.5, 10, 2], [11.5, 10, 2]
    path = np.array([*rectangle(*outer), a, b, *rectangle(*hole)[::-1], b, a])
    assert_array_equal(outlined([path]), boxes(outer) & ~boxes(hole))


@pytest.mark.filterwarnings("ignore:The value for the data element")
def test_a_contour_too_long_for_its_value_representation(outlined):
    corners = rectangle(2, 4, 20, 5, 25)
    points = np.concatenate([np.linspace(corners[n - 1], corners[n], 1200) for n in range(4)])
    assert_array_equal(outlined([points]), boxes((2, 4, 20, 5, 25)))


@pytest.mark.parametrize(
    "depths", [[0, 5 / 3, 10 / 3, 5], [2, 2.4, 2.8, 3.2], [1.5, 2.5], [1, 3, 5, 7]]
)
def test_contours_from_a_series_with_other_slices_are_refused(outlined, depths):
    with pytest.raises(InputError, match=r"not drawn on the slices .*--series 1\.2\.3\.8"):
        outlined([(z, 4, 20, 5, 25) for z in depths], series="1.2.3.8")


def test_key_slices_and_another_phase_with_the_same_slices_are_read(outlined):
    keys, whole = ([(z, 4, 20, 5, 25) for z in depths] for depths in ([1, 3, 7], [1, 2, 3]))
    assert_array_equal(outlined(keys, series=SERIES), boxes(*keys))
    assert_array_equal(outlined(keys, series=SERIES, frame="1.2.99"), boxes(*keys))
    assert_array_equal(outlined(whole, series="1.2.3.8"), boxes(*whole))


def test_outlines_without_a_preamble(ct, tmp_path):
    structures = save_structures(tmp_path / "RS", {"GTV": [(2, 4, 20, 5, 25)]})
    assert_array_equal(read_mask(without_preamble(structures), ct), boxes((2, 4, 20, 5, 25)))
    segment = save_segment(tmp_path / "SEG", MASK, range(9))
    assert_array_equal(read_mask(without_preamble(segment), ct), MASK)


def test_pyradiomics_label_setting_does_not_choose_a_structure(ct, tmp_path):
    drawn = {"Body": [(1, 0, 30, 0, 30)], "GTV": [(2, 4, 20, 5, 25)]}
    with pytest.raises(InputError, match="1 'Body', 2 'GTV'"):
        read_mask(save_structures(tmp_path / "RS", drawn), ct, "value:1")


@pytest.mark.parametrize("padded", [False, True])
def test_seg_frames_that_end_inside_a_byte_chosen_by_description(ct, tmp_path, padded):
    planes = MASK[:, :, :-1]
    path = save_segment(tmp_path / "SEG", planes[:, :-2], range(9), padded)
    assert_array_equal(read_mask(path, ct, "gtv"), MASK)


def test_a_seg_with_thicker_slices_and_no_stated_spacing_leaves_no_stripes(ct, tmp_path):
    path = save_segment(tmp_path / "SEG", MASK[[4, 4, 4]], [1.5, 3.5, 5.5], SliceThickness=5)
    assert_array_equal(
        read_mask(path, ct).sum((1, 2)), MASK[4].sum() * np.isin(range(9), range(1, 7))
    )
