import pandas as pd
import pytest
from ct_files import phantom, save

import pylorus
from pylorus.ct.radiomics.params import parse_params

VOXELS, MASK = phantom(8)
KEYS = MASK.copy()
KEYS[[2, 3, 5, 6]] = False


@pytest.fixture
def cohort(tmp_path):
    def write(**masks):
        for name, mask in masks.items():
            save(tmp_path / f"{name}.nii.gz", VOXELS)
            save(tmp_path / f"{name}-mask.nrrd", mask)
        rows = [f"{name},{name}.nii.gz,{name}-mask.nrrd,T3\n" for name in masks]
        (tmp_path / "cohort.csv").write_text("patient,ct,mask,stage\n" + "".join(rows))
        return tmp_path / "cohort.csv"

    return write


def test_a_batch_goes_on_past_bad_rows(cohort, cli, tmp_path):
    table = cohort(full=MASK, empty=MASK & False, keys=KEYS)
    run = cli("radiomics", table, "-o", tmp_path / "out/features.csv")
    assert run.status == 1
    assert "1,130 features in 3D for 1 lesion" in run.text
    (row,) = pd.read_csv(tmp_path / "out/features.csv").to_dict("records")
    assert (row["id"], row["stage"]) == ("full", "T3")
    assert row["original_firstorder_Mean"] == pytest.approx(VOXELS[MASK].mean())
    reasons = pd.read_csv(tmp_path / "out/excluded.csv", index_col="id")["reason"]
    assert "is empty" in reasons["empty"]
    assert "--slice largest" in reasons["keys"]


def test_key_slices_are_measured_on_the_largest(cohort):
    alone = pylorus.radiomics(cohort(keys=KEYS)).features.filter(like="_")
    assert not any("_shape_" in name for name in alone)
    both = pylorus.radiomics(cohort(full=MASK, keys=KEYS), slice="largest").features
    assert both[alone.columns].to_numpy().tolist() == alone.to_numpy().tolist() * 2


def test_a_parameter_file_a_convention_and_a_ring(cohort, tmp_path):
    params = tmp_path / "params.yaml"
    params.write_text("setting:\n  label: 2\nfeatureClass:\n  firstorder: [Kurtosis, Maximum]\n")
    table = cohort(a=MASK.astype("uint8") * 2 + ((VOXELS < -110) & ~MASK))
    usual = pylorus.radiomics(table, params=params, ring_mm=3).features.iloc[0]
    ibsi = pylorus.radiomics(table, params=params, convention="ibsi").features.iloc[0]
    name = "original_firstorder_Kurtosis"
    assert usual[name] - ibsi[name] == pytest.approx(3)
    assert usual["ring_original_firstorder_Maximum"] < usual["original_firstorder_Maximum"]
    assert "ibsi" in ibsi["recipe"]


def test_neither_the_input_nor_an_earlier_result_is_lost(cohort, cli, tmp_path):
    table, output = cohort(a=MASK), tmp_path / "features.csv"
    assert "one of the inputs" in cli("radiomics", table, "-o", table).text
    cli("radiomics", table, "-o", output)
    first = output.read_bytes()
    assert cli("radiomics", table, "-o", output, "--slice", "largest").status == 0
    assert (tmp_path / "features.earlier-1.csv").read_bytes() == first != output.read_bytes()


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ({"interpolator": None, "resampledPixelSpacing": [2, 2, 2], "distances": None}, {}),
        ({"interpolator": 2}, {"interpolator": "sitkLinear"}),
    ],
)
def test_empty_and_numbered_settings_mean_what_they_do_in_pyradiomics(given, meant):
    assert parse_params({"setting": given}, "a") == parse_params({"setting": meant}, "b")


def test_other_units_are_measured_but_never_in_a_table_of_ct(cohort, tmp_path):
    table, params = cohort(a=MASK, b=MASK, c=MASK), {"featureClass": {"firstorder": ["Mean"]}}
    save(tmp_path / "a.nii.gz", VOXELS + 1024)
    mixed = pylorus.radiomics(table, params=params)
    assert mixed.features["id"].tolist() == ["b", "c"]
    assert "not in Hounsfield units" in mixed.excluded[0].reason
    for name in "bc":
        save(tmp_path / f"{name}.nii.gz", VOXELS + 1024)
    alike = pylorus.radiomics(table, params=params)
    assert alike.features["original_firstorder_Mean"][0] == pytest.approx(
        VOXELS[MASK].mean() + 1024
    )
    assert "3 of 3 scans are not CT in Hounsfield units" in alike.summary
