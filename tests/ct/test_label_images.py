"""Label images as the common programs, and users' own scripts, save them."""

import os
import struct
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import SimpleITK as sitk
from ct_files import ORIGIN, SPACING, image, phantom, save, save_series, without_preamble
from numpy.testing import assert_array_equal

from pylorus.core.errors import InputError
from pylorus.ct import itk_files
from pylorus.ct.lesion import read_ct, read_lesion
from pylorus.ct.masks import read_mask
from pylorus.ct.volume import Volume

VOXELS, MASK = phantom(8)
CT = Volume.from_itk(image(VOXELS))
OTHER = np.zeros_like(MASK)
OTHER[0, :4, :4] = True


@pytest.mark.parametrize(("inside", "outside"), [(0.99999994, 0), (2.004, 1e-9), (1, np.nan)])
def test_labels_that_are_nearly_whole(tmp_path, inside, outside):
    path = save(tmp_path / "m.nrrd", np.where(MASK, inside, outside))
    assert_array_equal(read_mask(path, CT), MASK)


def segmentation(path, voxels, **tags):
    made = image(voxels)
    for key, values in tags.items():
        for place, value in enumerate(values):
            made.SetMetaData(f"Segment{place}_{key}", str(value))
    return save(path / "a.seg.nrrd", made)


def test_a_number_is_a_segments_label_value_and_not_its_place(tmp_path):
    voxels = (2 * MASK + 3 * OTHER).astype(np.uint8)
    path = segmentation(tmp_path, voxels, Name=["tumour", "fat"], LabelValue=[2, 3])
    assert_array_equal(read_mask(path, CT, "2"), MASK)
    with pytest.raises(InputError, match=r"has no label '1'.* 2 'tumour', 3 'fat'"):
        read_mask(path, CT, "1")


def test_a_value_that_two_layers_share_needs_a_name(tmp_path):
    layers = np.stack([OTHER, MASK], -1)
    path = segmentation(tmp_path, layers, Name=["a", "b"], LabelValue=[1, 1], Layer=[0, 1])
    with pytest.raises(InputError, match="2 labels that match '1'"):
        read_mask(path, CT, "1")


def test_a_name_that_is_another_segments_number(tmp_path):
    voxels = (MASK + 2 * OTHER).astype(np.uint8)
    path = segmentation(tmp_path, voxels, Name=["2", "fat"], LabelValue=[1, 2])
    with pytest.raises(InputError, match="'name:2' or 'number:2'"):
        read_mask(path, CT, "2")
    assert_array_equal(read_mask(path, CT, "name:2"), MASK)
    assert_array_equal(read_mask(path, CT, "number:2"), OTHER)


@pytest.mark.parametrize("masks", [{"tumour": MASK}, {"fat": OTHER, "tumour": MASK}])
def test_older_slicer_has_a_layer_for_each_segment_and_no_values(tmp_path, masks):
    lines = [
        "NRRD0004",
        "type: unsigned char",
        "dimension: 4",
        "space: right-anterior-superior",
        f"sizes: {len(masks)} 34 31 9",
        "space directions: none (-0.8,0,0) (0,-0.8,0) (0,0,2.5)",
        "kinds: list domain domain domain",
        "encoding: raw",
        "space origin: (20,-10,100)",
        *(f"Segment{place}_Name:={name}" for place, name in enumerate(masks)),
    ]
    path = tmp_path / "old.seg.nrrd"
    path.write_bytes("\n".join([*lines, "\n"]).encode() + np.stack([*masks.values()], -1).tobytes())
    for label in ("tumour", str(len(masks))):
        assert_array_equal(read_mask(path, CT, label), MASK)


@pytest.mark.parametrize(
    ("origin", "saved"),
    [
        ((0, 0, 0), {"spacing": (1, 1, 1), "origin": (0, 0, 0)}),
        ((-3, -2, 1), {"origin": (0, 0, 0)}),
        ((0, 0, 0), {"origin": (-3, -2, 1)}),
        (ORIGIN, {"spacing": (1, 1, 1)}),
        (ORIGIN, {"spacing": (0.7, 0.7, 2)}),
        ((-2, -2, 50), {"origin": (2, 2, 50)}),
    ],
)
def test_a_lost_position_is_refused_even_where_the_outline_falls_on_the_scan(
    tmp_path, origin, saved
):
    ct = Volume.from_itk(image(VOXELS, origin=origin))
    with pytest.raises(InputError, match="saved without its position"):
        read_mask(save(tmp_path / "m.nii", MASK, **saved), ct)


def test_masks_on_other_grids_that_do_state_their_position(tmp_path):
    moved = save(tmp_path / "a.nii", np.roll(MASK, -3, 2), origin=np.add(ORIGIN, (2.4, 0, 0)))
    assert_array_equal(read_mask(moved, CT), MASK)
    ct = Volume.from_itk(image(VOXELS, (2, 2, 2), (0.5, 0.5, 0.5)))
    finer = save(
        tmp_path / "b.nii",
        np.kron(MASK, np.ones((2, 2, 2), bool)),
        spacing=(1, 1, 1),
        origin=(0, 0, 0),
    )
    assert_array_equal(read_mask(finer, ct), MASK)


def shifted(path, offset, mm):
    """Move x in a NIfTI file's qform (byte 268) or sform (292) alone."""
    content = bytearray(path.read_bytes())
    struct.pack_into("<f", content, offset, struct.unpack_from("<f", content, offset)[0] + mm)
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("form", [268, 292])
def test_of_niftis_two_positions_the_one_that_fits_is_used(tmp_path, form):
    assert_array_equal(read_mask(shifted(save(tmp_path / "a.nii", MASK), form, 3), CT), MASK)
    cropped = shifted(save(tmp_path / "b.nii", MASK[:, :-2]), form, 3)
    assert_array_equal(read_mask(cropped, CT), MASK)
    ct = read_ct(shifted(save(tmp_path / "ct.nii", VOXELS), form, 3))
    assert_array_equal(read_mask(save(tmp_path / "c.nrrd", MASK), ct), MASK)
    with pytest.raises(InputError, match="two different positions"):
        read_mask(shifted(save(tmp_path / "d.nii", MASK[:, :-2]), form, 4 * SPACING[0]), CT)


def test_a_mask_copied_from_thicker_slices_is_refused_but_separate_lesions_are_not(tmp_path):
    mask = np.zeros_like(MASK)
    mask[[0, 1, 3, 5, 6, 8], 5:15, 5:15] = True
    row = {"ct": save(tmp_path / "ct.nii", VOXELS), "mask": save(tmp_path / "m.nii", mask)}
    with pytest.raises(InputError, match="skips slices in 3 places"):
        read_lesion(row, {})
    mask[[3, 8]] = np.roll(mask[3], 12, 0)
    assert_array_equal(read_lesion(row | {"mask": save(tmp_path / "n.nii", mask)}, {}).mask, mask)


def test_sound_files_in_unusual_forms_are_read(tmp_path):
    unpacked = save(tmp_path / "a.nii", VOXELS).rename(tmp_path / "a.nii.gz")
    one_phase = save(tmp_path / "b.nrrd", sitk.JoinSeries([image(VOXELS)]))
    series = save_series(tmp_path / "c", VOXELS)
    for file in series.iterdir():
        without_preamble(file)
    inverted = save_series(tmp_path / "d", VOXELS, PhotometricInterpretation="MONOCHROME1")
    for path in (unpacked, one_phase, series, inverted):
        assert_array_equal(read_ct(path).voxels, VOXELS, str(path))


def test_a_sound_file_that_cannot_be_read_is_not_called_damaged(tmp_path):
    renamed = save(tmp_path / "a.nii.gz", VOXELS).rename(tmp_path / "a.nii (1).gz")
    alone = save(tmp_path / "b.mhd", VOXELS)
    alone.with_suffix(".raw").unlink()
    for path, remedy in ((renamed, r"as \.nii\.gz"), (alone, "must lie beside it")):
        with pytest.raises(InputError, match=remedy) as caught:
            read_ct(path)
        assert "damaged" not in str(caught.value)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux allows such names.")
def test_a_folder_whose_name_is_not_utf_8(tmp_path):
    save_series(tmp_path / "scan", VOXELS)
    save(tmp_path / "scan/m.nii.gz", MASK)
    folder = (tmp_path / "scan").rename(tmp_path / os.fsdecode("胃癌".encode("gbk")))
    assert_array_equal(read_mask(folder / "m.nii.gz", read_ct(folder)), MASK)


def test_on_windows_the_c_library_is_told_that_names_are_utf_8(tmp_path, monkeypatch):
    path, calls = save(tmp_path / "胃.nrrd", VOXELS), []
    monkeypatch.setattr(itk_files, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(itk_files.locale, "setlocale", lambda *given: calls.append(given[1]))
    assert_array_equal(read_ct(path).voxels, VOXELS)
    assert calls == [".UTF-8"]
