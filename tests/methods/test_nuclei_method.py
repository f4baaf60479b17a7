import numpy as np
import pandas as pd
import pytest
from PIL import Image
from pytest import approx
from scipy.io import savemat

import pylorus

pytestmark = pytest.mark.usefixtures("no_figures")

NAMES = {"1": "other", "2": "lymphocyte", "3": "epithelial", "4": "spindle"}
BRIEFLY = {"nuclei": {"classes": NAMES, "epochs": 1, "steps": 3, "crop_px": 96, "rate": 1e-5}}


@pytest.fixture(scope="module")
def cohort(data, tmp_path_factory):
    """Corners of CoNSeP training fields, labelled as HoVer-Net's files are and as points."""
    folder, rows = tmp_path_factory.mktemp("fields"), []
    for name in ("train_6", "train_8", "train_9", "train_23"):
        pixels, instances, types = (
            np.array(Image.open(next((data / "consep" / kind).glob(f"{name}.*"))))[:400, :400]
            for kind in ("images", "instances", "types")
        )
        Image.fromarray(pixels).save(folder / f"{name}.png")
        savemat(folder / f"{name}.mat", {"inst_map": instances, "type_map": types})
        y, x = np.nonzero(instances)
        owned = pd.DataFrame({"x": x, "y": y, "class": types[y, x]}).groupby(instances[y, x])
        owned.agg({"x": "mean", "y": "mean", "class": "max"}).to_csv(folder / f"{name}.csv")
        files = {"image": "png", "mask": "mat", "annotation": "csv"}
        paths = {role: folder / f"{name}.{suffix}" for role, suffix in files.items()}
        rows.append({"patient": name, "mpp": 0.25, "labelled": len(owned), **paths})
    return pd.DataFrame(rows)


def test_outlines_teach_what_the_shipped_model_has_never_seen(cohort, tmp_path):
    """Training starts from the shipped model, which has met these fields. So two classes change names."""
    swapped = NAMES | {"2": "epithelial", "3": "lymphocyte"}
    config = {
        "nuclei": BRIEFLY["nuclei"] | {"classes": swapped, "steps": 40, "rate": 3e-3, "crop_px": 64}
    }
    run = pylorus.train(cohort, output=tmp_path, method="nuclei", folds=2, config=config)
    scored = run.predictions.set_index("patient").loc[cohort["patient"]]
    assert list(scored["labelled"]) == list(cohort["labelled"])
    metrics = run.metrics["cross_validation"]
    paired = np.sum(metrics["pairing_counts"][:-1, :-1])
    f1 = metrics["detection_f1"]["value"]
    assert f1 == approx(2 * paired / scored[["labelled", "found"]].sum().sum())
    assert f1 > 0.6 and metrics["panoptic_quality"]["value"] > 0.3
    assert metrics["class_f1"]["epithelial"]["value"] > 0.3  # It is under 0.05 with no training.


def test_points_train_a_model_that_counts_but_claims_no_areas(cohort, tmp_path):
    points, split = cohort.drop(columns="mask"), {"test_where": "patient=train_9", "folds": 2}
    run = pylorus.train(
        points,
        None,
        tmp_path / "run",
        method="nuclei",
        config=BRIEFLY,
        cross_validate=False,
        **split,
    )
    assert np.isnan(run.metrics["test"]["panoptic_quality"]["value"])
    result = pylorus.predict(run, cohort["image"][2], tmp_path / "out", mpp=0.25)
    (row,) = result.predictions.itertuples()
    assert row.nuclei == approx(run.predictions["found"].item(), rel=0.05)
    assert row.lymphocyte_share_by_number == row.n_lymphocyte / row.nuclei > 0
    assert np.isnan(row.lymphocyte_share_by_area)
    assert "learnt from points" in row.note
    assert pd.read_csv(tmp_path / "out" / "train_9" / "nuclei.csv")["area_um2"].isna().all()
