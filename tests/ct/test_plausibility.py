"""Volumes that are not CT in Hounsfield units, and outlines that are no lesion's."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from ct_files import image, phantom, save

import pylorus
from pylorus.core.errors import InputError
from pylorus.ct.lesion import Lesion, read_lesion
from pylorus.ct.plausibility import require_lesion_on_ct, why_not_hounsfield
from pylorus.ct.volume import Volume, widened

VOXELS, MASK = phantom(8)
STORED = Path(__file__).parents[1] / "stored"
CONVERSIONS = {
    "8-bit": lambda hu: np.interp(hu, (-160, 240), (0, 255)).astype(np.uint8),
    "8-bit picture": lambda hu: np.interp(hu, (-100, 400), (0, 255)),
    "0-1": lambda hu: (hu - hu.min()) / np.ptp(hu),
    "z-scores": lambda hu: (hu - hu.mean()) / hu.std(),
    "1024": lambda hu: hu + 1024,
    "subtracted twice": lambda hu: hu - 1024,
    "MR": lambda hu: np.abs(hu + 300) * 0.9,
}


def holding(voxels, mask=MASK, **geometry):
    return Lesion(Volume.from_itk(image(voxels, **geometry)), mask)


@pytest.fixture(scope="module")
def abdomen(data):
    row = {"ct": data / "ct/abdomen/dicom", "mask": data / "ct/abdomen/organs.nii.gz"}
    return read_lesion(row, {"label": "5"})


@pytest.mark.parametrize("cause", CONVERSIONS)
def test_other_units_are_named(cause):
    assert cause in why_not_hounsfield(holding(CONVERSIONS[cause](VOXELS.astype(float))))


def test_a_mask_given_as_the_scan_and_dicom_of_another_modality():
    assert "is a mask" in why_not_hounsfield(holding(MASK))
    ct = holding(VOXELS).ct
    assert why_not_hounsfield(Lesion(ct, MASK)) == ""
    assert "is MR" in why_not_hounsfield(Lesion(replace(ct, modality="MR"), MASK))


def test_an_offset_is_seen_past_noisy_air_and_padding():
    voxels = np.pad(VOXELS, [(0, 0), (9, 9), (9, 9)], constant_values=-1060)
    voxels[:, :5] = -3024
    mask = np.pad(MASK, [(0, 0), (9, 9), (9, 9)])
    assert why_not_hounsfield(holding(voxels, mask)) == ""
    assert "subtract that offset" in why_not_hounsfield(holding(voxels + 1024, mask))


@pytest.mark.parametrize(
    ("lesion", "message"),
    [
        (holding(VOXELS, MASK | True), "covers 100%"),
        (holding(VOXELS, ~MASK), "0 everywhere but in the lesion"),
        (holding(VOXELS, spacing=(20, 20, 20)), "more like a body"),
    ],
)
def test_an_outline_of_everything(lesion, message):
    with pytest.raises(InputError, match=message):
        require_lesion_on_ct(lesion, "scan", "mask")


def test_a_stored_model_scores_only_the_scan_in_hounsfield_units(tmp_path, no_figures):
    shutil.unpack_archive(STORED / "ct-lasso.zip", tmp_path / "run")
    scans = {"hu": VOXELS, "offset": VOXELS + 1024}
    rows = pd.DataFrame({"patient": list(scans), "age": 60})
    rows["ct"] = [save(tmp_path / f"{name}.nii", voxels) for name, voxels in scans.items()]
    rows["mask"] = [save(tmp_path / f"{name}-mask.nii", MASK) for name in scans]
    result = pylorus.predict(tmp_path / "run", rows, tmp_path / "out")
    assert set(result.predictions["patient"]) == {"hu"}
    assert "offset.nii is not in Hounsfield units" in result.excluded[0].reason


def test_a_real_scan_and_a_crop_inside_its_liver_pass_but_no_conversion_does(abdomen):
    from scipy.ndimage import distance_transform_edt

    near = abdomen.cropped(abdomen.box)
    deepest = np.unravel_index(distance_transform_edt(near.mask).argmax(), near.mask.shape)
    centre = tuple(slice(at, at + 1) for at in deepest)
    crop = near.cropped(widened(centre, np.array([1, 8, 8]), near.mask.shape))
    assert crop.ct.voxels.min() > 0
    assert why_not_hounsfield(abdomen) == why_not_hounsfield(crop) == ""
    for convert in CONVERSIONS.values():
        converted = abdomen.ct.holding(convert(abdomen.ct.voxels.astype(np.float32)))
        assert why_not_hounsfield(Lesion(converted, abdomen.mask))


def test_real_lung_crops_pass(data):
    for row in pd.read_csv(data / "lidc/cohort.csv")[::20].to_dict("records"):
        lesion = read_lesion({name: data / "lidc" / row[name] for name in ("ct", "mask")}, {})
        assert why_not_hounsfield(lesion) == ""
        assert why_not_hounsfield(Lesion(lesion.ct.holding(lesion.ct.voxels + 1024), lesion.mask))
