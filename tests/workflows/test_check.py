import re
from importlib import import_module

import h5py
import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from ct_files import phantom
from ct_files import save as save_volume

import pylorus
from pylorus.engine.encoders import REGISTRY
from pylorus.synthetic.slide import draw_slide


def save(path, values):
    with h5py.File(path, "w") as file:
        file["features"] = values


@pytest.fixture
def features(tmp_path):
    """Twelve patients at six sites, each of which has both classes."""
    for number in range(12):
        save(tmp_path / f"s{number}.h5", np.full((3, 4), number + 1.0))
    rows = [(f"p{n}", f"s{n}.h5", f"h{n // 2}", ["neg", "pos"][n % 2]) for n in range(12)]
    table = pd.DataFrame(rows, columns=["patient", "features", "site", "ebv"])
    table.to_csv(tmp_path / "cohort.csv", index=False)
    return tmp_path / "cohort.csv"


def test_a_sound_cohort(cli, features):
    run = cli("check", features, "--target", "EBV")
    assert run.status == 0
    assert run.text.startswith("Ready to train.\nUsable feature files: 12; patients: 12; sites: 6.")
    assert "12 patients, 6 'neg', 6 'pos'. The positive class is 'pos'." in run.text
    assert "5 folds of whole sites" in run.text


def test_bad_files_are_named_and_the_rest_counted(features, tmp_path):
    (tmp_path / "s0.h5").unlink()
    save(tmp_path / "s3.h5", np.full((3, 4), np.nan))
    result = pylorus.check(features, "ebv")
    assert result.exit_status == 1
    missing, broken = result.excluded
    assert (missing.id, broken.id) == ("s0", "s3")
    assert "NaN" in broken.reason
    assert "10 patients, 5 'neg', 5 'pos'" in result.summary


def test_all_that_would_stop_train_is_listed_at_once(features, tmp_path):
    save(tmp_path / "s5.h5", np.ones((3, 7)))
    result = pylorus.check(features, "ebv", folds=7)
    assert result.exit_status == 2
    mixed, few = result.problems
    assert "Most have 4 features" in mixed
    assert "s5 has 7 features" in mixed
    assert "fewer than the 7 folds" in few


def test_an_outline_is_drawn_on_its_slice(tmp_path):
    mask = np.zeros((6, 16, 16), np.uint8)
    mask[1:5, 3:13, 3:13] = 1
    sitk.WriteImage(sitk.GetImageFromArray(mask * np.int16(60)), tmp_path / "a.nrrd")
    sitk.WriteImage(sitk.GetImageFromArray(mask), tmp_path / "a_mask.nrrd")
    pylorus.check(pd.DataFrame({"patient": ["a"]}), output=tmp_path / "out", files=tmp_path)
    assert "a: 0.4 ml on 4 slices; mean 60 HU" in (tmp_path / "out/report.html").read_text("utf-8")


def test_annotations_are_drawn_on_their_slide(data, tmp_path):
    (tmp_path / "drawn.geojson").write_text(
        '{"type": "Feature", "properties": {"classification": {"name": "tumour"}}, "geometry": '
        '{"type": "Polygon", "coordinates": [[[700, 900], [1400, 900], [1400, 2000], [700, 900]]]}}'
    )
    slides = [data / "slides/cmu-1-small-region.svs", data / "slides/tcga-cr-7395-01a-01-ts1.svs"]
    drawn = [tmp_path / "drawn.geojson", None]
    table = pd.DataFrame({"patient": ["a", "b"], "slide": slides, "annotation": drawn})
    result = pylorus.check(table, output=tmp_path / "out")
    assert "0.50 µm per pixel (1)" in result.summary
    assert "each class: tumour (1)" in result.summary
    assert "mpp" in result.excluded[0].reason
    assert "tumour" in (tmp_path / "out/figures/cmu-1-small-region.svg").read_text("utf-8")


def test_a_large_cohorts_features_are_sampled_and_a_missing_file_is_still_found(tmp_path):
    for number in range(520):
        save(tmp_path / f"{number}.h5", np.full((3, 4), number + 1.0))
    paths = [tmp_path / f"{number}.h5" for number in range(521)]
    checked = pylorus.check(pd.DataFrame({"patient": range(521), "features": paths}))
    assert "only 20 of them were read" in checked.summary
    assert [item.id for item in checked.excluded] == ["520"]


def test_lesions_in_a_table_of_features_are_counted_as_train_counts_them():
    table = pd.DataFrame({"patient": [*"abcdef"] * 2, "size": range(12), "msi": [*"yyynnnnnnyyy"]})
    assert "two values for one patient" in pylorus.check(table, "msi", folds=2).problems[0]
    lesions = table.assign(id=[f"lesion{number}" for number in range(12)])
    assert "Target msi: 12 rows" in pylorus.check(lesions, "msi", folds=2).summary


def test_t_stages_are_counted_in_the_grades_that_train_learns(tmp_path):
    for number in range(6):
        voxels, mask = phantom(seed=number)
        save_volume(tmp_path / f"{number}.mha", voxels)
    save_volume(tmp_path / "mask.mha", mask)
    table = pd.DataFrame({"patient": range(6), "T": ["T1", "T2", "T3", "T3", "T4a", "T4b"]})
    table = table.assign(ct=[tmp_path / f"{n}.mha" for n in range(6)], mask=tmp_path / "mask.mha")
    assert "2 'mild', 2 'moderate', 2 'severe'" in pylorus.check(table, "T", folds=2).summary


def test_a_scan_that_train_would_refuse_is_named_when_there_is_a_target(tmp_path):
    voxels, mask = phantom()
    scan = save_volume(tmp_path / "scaled.mha", (voxels + 800) / 900)
    files = {"ct": [scan], "mask": save_volume(tmp_path / "mask.mha", mask)}
    table = pd.DataFrame({"patient": "a", "msi": "yes"} | files)
    assert not pylorus.check(table).excluded
    assert "Hounsfield" in pylorus.check(table, "msi").excluded[0].reason


def test_each_encoder_is_listed_with_its_terms_and_its_time(tmp_path, monkeypatch):
    module = import_module("pylorus.workflows.check.duration")
    monkeypatch.setattr(module, "_work_per_second", lambda: 0.1)
    slide = draw_slide(tmp_path / "a.svs", (4000, 3600))

    def hours(**options):
        lines = pylorus.check(
            slide, output=tmp_path / "out", tile_um=64, **options
        ).summary.splitlines()
        rows = {line.split()[0]: line for line in lines if line.startswith("  ")}
        assert set(rows) == {"Encoder", *REGISTRY} and "non-commercial" in rows["uni"]
        return float(rows["uni"].split()[2]), int(
            re.search(r"about (\d+) tiles", "".join(lines))[1]
        )

    (every, tiles), (sampled, _) = hours(tiles="all"), hours(tiles=64)
    assert every == pytest.approx(tiles * 62 / 0.1 / 3600, rel=0.03)
    assert sampled == pytest.approx((80 * 62 + tiles * 0.15) / 0.1 / 3600, rel=0.03)
    assert "<td>kaiko-small" in re.sub(
        r"<td [^>]*>", "<td>", (tmp_path / "out/report.html").read_text()
    )
