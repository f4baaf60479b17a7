import shutil

import highdicom
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from ct_files import ORIGIN, image, phantom, save, save_series, save_structures
from numpy.testing import assert_allclose, assert_array_equal

from pylorus.core.errors import InputError
from pylorus.ct.cube import cut_cube
from pylorus.ct.lesion import Lesion, read_ct, read_lesion
from pylorus.ct.masks import read_mask
from pylorus.ct.preview import caption, preview
from pylorus.ct.volume import Volume

VOXELS, MASK = phantom(8)
CT = Volume.from_itk(image(VOXELS))


@pytest.mark.parametrize("extension", ["nii", "nii.gz", "nrrd", "mha"])
def test_each_format_keeps_voxels_and_position(tmp_path, extension):
    ct = read_ct(save(tmp_path / f"胃 scan.{extension}", VOXELS))
    assert_array_equal(ct.voxels, VOXELS)
    assert_allclose(ct.index_to_patient(np.array([2, 0, 10])), [-12, 10, 105], atol=1e-4)


@pytest.mark.parametrize("extension", ["nii", "nii.gz", "nrrd", "mha"])
def test_a_truncated_volume_is_refused(tmp_path, extension):
    path = save(tmp_path / f"ct.{extension}", VOXELS)
    path.write_bytes(path.read_bytes()[:-3000])
    with pytest.raises(InputError, match="incomplete"):
        read_ct(path)


@pytest.mark.parametrize("orientation", ["RAS", "LAI", "SPL", "ARI"])
def test_flipped_and_swapped_axes_lose_nothing(tmp_path, orientation):
    path = save(tmp_path / "mask.nii.gz", sitk.DICOMOrient(image(MASK), orientation))
    assert_array_equal(read_mask(path, CT), MASK)
    turned = Volume.from_itk(sitk.DICOMOrient(image(VOXELS), orientation))
    lesion = Lesion(turned, read_mask(path, turned))
    assert sorted(lesion.areas) == sorted(Lesion(CT, MASK).areas)
    assert_array_equal(lesion.upright().ct.voxels, VOXELS)
    assert_allclose(lesion.upright().ct.origin, ORIGIN)


def test_a_cropped_mask_with_a_rounded_origin_lands_on_the_same_voxels(tmp_path):
    origin = (ORIGIN[0] + 2 * 0.8 + 0.1, ORIGIN[1] - 0.05, ORIGIN[2] + 0.3)
    assert_array_equal(read_mask(save(tmp_path / "m.nrrd", MASK[..., 2:], origin=origin), CT), MASK)


def test_a_mask_that_misses_the_image_shows_both_geometries(tmp_path):
    with pytest.raises(InputError, match=r"100% .* z 5 to 25 mm; the CT has .* z 100 to 120 mm"):
        read_mask(save(tmp_path / "m.nrrd", MASK, origin=(5, 5, 5)), CT)


def test_a_sole_label_is_used_and_several_need_a_choice(tmp_path):
    assert_array_equal(read_mask(save(tmp_path / "a.nii", MASK * np.uint8(255)), CT), MASK)
    labels = MASK * np.uint8(3)
    labels[0, :3, :3] = 7
    path = save(tmp_path / "b.nii", labels)
    with pytest.raises(InputError, match=r"holds 2 labels\. Choose with --label .* 3, 7"):
        read_mask(path, CT)
    with pytest.raises(InputError, match="has no label '1'"):
        read_mask(path, CT, "1")
    row = {"ct": save(tmp_path / "ct.nii", VOXELS), "mask": path, "Mask_Label": "3"}
    assert_array_equal(read_lesion(row, {"label": "7"}).mask, MASK)


def test_slicers_overlapping_segments_are_chosen_by_name(tmp_path):
    layers = image(np.stack([np.roll(MASK, 3, 2), MASK], -1))
    for number, name in enumerate(["wall", "Tumour"]):
        for key, value in {"Name": name, "Layer": number, "LabelValue": 1}.items():
            layers.SetMetaData(f"Segment{number}_{key}", str(value))
    assert_array_equal(read_mask(save(tmp_path / "a.seg.nrrd", layers), CT, "tumour"), MASK)


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (MASK & False, "is empty"),
        (np.arange(MASK.size).reshape(MASK.shape) < 2, "too small to measure: it has 2 of"),
        (VOXELS, "not swapped"),
        (MASK * 0.7, "threshold it"),
    ],
)
def test_masks_that_outline_no_lesion(tmp_path, mask, message):
    row = {"ct": save(tmp_path / "ct.nii", VOXELS), "mask": save(tmp_path / "mask.nii", mask)}
    with pytest.raises(InputError, match=message):
        read_lesion(row, {})


def test_shuffled_dicom_is_sorted_and_in_hounsfield_units(tmp_path):
    folder = save_series(tmp_path / "scan", VOXELS)
    save_series(folder, VOXELS, 9, slices=[0], ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    (folder / "notes.txt").write_text("not a slice")
    shutil.copy(folder / "IM1_0", folder / "IM1_0 (copy)")
    ct = read_ct(folder)
    assert_array_equal(ct.voxels, VOXELS)
    assert_allclose([ct.spacing, ct.origin, *ct.axes], [CT.spacing, CT.origin, *CT.axes])


def test_several_series_need_a_choice(tmp_path):
    save_series(tmp_path, VOXELS, 2, "Plain 2.5mm")
    save_series(tmp_path, VOXELS + 40, 3, "Portal Venous 2.5mm")
    with pytest.raises(InputError, match=r"holds 2 series.* 3 'Portal Venous 2.5mm' \(9 files\)"):
        read_ct(tmp_path)
    for choice in ("3", "venous", "1.2.3.3"):
        assert_array_equal(read_ct(tmp_path, choice).voxels, VOXELS + 40)
    with pytest.raises(InputError, match="has no series '5'"):
        read_ct(tmp_path, "5")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"slices": [0, 1, 2, 3, 4, 5, 6, 8]}, r"uneven spacing \(gaps of 2.5 to 5 mm\)"),
        ({"slices": [0, 0, 1, 1, 2, 2]}, "several slices at one position"),
        ({"lean": 0.5}, "tilted gantry"),
        ({"slices": []}, "holds no DICOM slices"),
    ],
)
def test_a_series_that_is_no_even_stack_is_refused(tmp_path, fault, message):
    with pytest.raises(InputError, match=message):
        read_ct(save_series(tmp_path, VOXELS, **fault))


def test_a_truncated_slice_is_refused(tmp_path):
    file = save_series(tmp_path, VOXELS) / "IM1_3"
    file.write_bytes(file.read_bytes()[:-500])
    with pytest.raises(InputError, match=r"IM1_3 .* incomplete"):
        read_ct(tmp_path)


def test_rtstruct_keeps_holes_and_islands(tmp_path):
    ct = read_ct(save_series(tmp_path / "scan", VOXELS))
    drawn = {"Body": [(1, 0, 30, 0, 30)], "GTV": [(2, 4, 20, 5, 25), (2, 8, 16, 9, 19)]}
    drawn["GTV"] += [(2, 10, 12, 11, 14), (3, 0, 6, 28, 34)]
    expected = np.zeros_like(MASK)
    expected[2, 4:20, 5:25], expected[2, 8:16, 9:19] = True, False
    expected[2, 10:12, 11:14] = expected[3, :6, 28:] = True
    path = save_structures(tmp_path / "RS", drawn)
    assert_array_equal(read_mask(path, ct, "gtv"), expected)
    with pytest.raises(InputError, match="1 'Body', 2 'GTV'"):
        read_mask(path, ct)
    with pytest.raises(InputError, match="drawn on another scan"):
        read_mask(save_structures(tmp_path / "RS2", drawn, "1.2.4"), ct, "GTV")


def test_key_slices_give_the_full_outlines_cube_and_about_its_volume():
    full = Lesion(CT, MASK)
    keys = full.on_slices(full.key_slices)
    assert (full.is_partial, keys.is_partial, full.largest_slice().is_partial) == (
        False,
        True,
        True,
    )
    assert not full.on_slices([3, 4, 5]).is_partial
    assert full.volume_ml == pytest.approx(MASK.sum() * 0.8 * 0.8 * 2.5 / 1000)
    assert keys.volume_ml == pytest.approx(full.volume_ml, rel=0.25)
    assert_array_equal(cut_cube(keys, 16, 5), cut_cube(full, 16, 5))
    assert "on 3 key slices" in caption(keys)


def test_the_cube_is_centred_and_in_millimetres():
    z, y, x = np.indices((40, 90, 90))
    mask = np.zeros(z.shape, bool)
    mask[16:24, 40:50, 30:45] = True  # 20 x 8 x 12 mm
    ramp = 2.5 * (z - 19.5) + 10 * 0.8 * (y - 44.5) + 100 * 0.8 * (x - 37)
    cube = cut_cube(Lesion(CT.holding(ramp), mask), 10, 5)
    at = 3 * (np.indices(cube.shape) - 4.5)
    assert_allclose(cube, at[0] + 10 * at[1] + 100 * at[2], atol=0.5)


def test_a_ring_is_measured_in_millimetres_and_flat_on_one_slice():
    mask = np.zeros_like(MASK)
    mask[4, 10:20, 10:20] = True
    assert Lesion(CT, mask).ring(1).mask.sum() == 40
    assert Lesion(CT, mask).ring(3).areas.size == 1
    mask[5] = mask[4]
    assert Lesion(CT, mask).ring(2.5).areas[[0, -1]].tolist() == [100, 100]


def test_the_preview_outlines_the_bright_region():
    picture = preview(Lesion(CT.holding(np.where(MASK, 240, -160)), MASK))
    line, bright = (
        np.argwhere(picture[..., 0] != picture[..., 2]),
        np.argwhere(picture[..., 2] > 127),
    )
    assert_allclose([line.min(0), line.max(0)], [bright.min(0), bright.max(0)], atol=3)


def test_real_jpeg_2000_series_with_a_flipped_mask(data):
    row = {"ct": data / "ct/abdomen/dicom", "mask": data / "ct/abdomen/organs.nii.gz"}
    lesion = read_lesion(row, {"label": "6"})
    stored = sitk.GetArrayFromImage(sitk.ReadImage(row["mask"]))
    assert_array_equal(lesion.mask, stored[:, ::-1] == 6)
    assert lesion.mask.sum() == 74_102


@pytest.mark.parametrize(
    ("folder", "ct", "mask"),
    [
        ("ct/sarcoma/STS_002", "CT_image.nii.gz", "CT_mask.nii.gz"),
        ("ibsi/ct-phantom", "nifti/image/phantom.nii.gz", "nifti/mask/mask.nii.gz"),
    ],
)
def test_real_rtstruct_gives_the_voxels_of_its_nifti(data, folder, ct, mask):
    folder = data / folder
    dicom = read_lesion({"ct": folder / "dicom/image", "mask": folder / "dicom/mask"}, {})
    nifti = read_lesion({"ct": folder / ct, "mask": folder / mask}, {})
    assert_array_equal(dicom.ct.voxels, nifti.ct.voxels)
    assert_array_equal(dicom.mask, nifti.mask)


def test_real_dicom_seg_gives_the_voxels_of_its_nrrd(data):
    folder = data / "ct/liver-seg"
    ct = read_ct(folder / "ct-3slice")
    liver = read_mask(folder / "liver.dcm", ct)
    assert liver.sum() == 107_098
    assert_array_equal(liver, read_mask(folder / "liver_seg.nrrd", ct))
    for name, file, label in [("green", 1, "1"), ("2", 2, "2"), ("PURPLE", 3, "3"), ("5", 1, "5")]:
        expected = read_mask(folder / f"partial_overlaps-{file}.nrrd", ct, label)
        assert_array_equal(read_mask(folder / "partial_overlaps.dcm", ct, name), expected)


@pytest.fixture(scope="module")
def liver_slices(data):
    slices = [pydicom.dcmread(file) for file in (data / "ct/liver-seg/ct-3slice").iterdir()]
    for each in slices:  # highdicom writes only what conforms.
        each.SpecificCharacterSet, each.PatientName = "ISO_IR 100", "A^B"
    return sorted(slices, key=lambda each: each.ImagePositionPatient[2])


def new_series():
    ids = {"series_instance_uid": "1.2.3", "sop_instance_uid": "1.2.4"}
    return ids | {"series_number": 2, "instance_number": 1}


def test_enhanced_ct_equals_its_slices(data, liver_slices, tmp_path):
    highdicom.legacy.LegacyConvertedEnhancedCTImage(liver_slices, **new_series()).save_as(
        tmp_path / "ct"
    )
    one, many = read_ct(tmp_path).upright(), read_ct(data / "ct/liver-seg/ct-3slice")
    assert_array_equal(one.voxels, many.voxels)
    assert_allclose([one.spacing, one.origin], [many.spacing, many.origin], atol=1e-4)


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_each_kind_of_dicom_seg_keeps_the_gap_between_key_slices(
    data, liver_slices, tmp_path, kind
):
    mask = np.zeros((3, 512, 512), bool)
    mask[0, 10:20, 30:45] = mask[2, 12:18, 30:40] = True
    tissue = pydicom.sr.codedict.codes.SCT.Tissue
    segment = highdicom.seg.SegmentDescription(1, "tumour", tissue, tissue, "MANUAL")
    maker = dict.fromkeys(["manufacturer", "manufacturer_model_name", "software_versions"], "test")
    highdicom.seg.Segmentation(
        liver_slices, mask, kind, [segment], device_serial_number="1", **maker, **new_series()
    ).save_as(tmp_path / "seg")
    assert_array_equal(read_mask(tmp_path / "seg", read_ct(data / "ct/liver-seg/ct-3slice")), mask)
