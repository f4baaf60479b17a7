"""What must hold for each method, on a tiny synthetic cohort that all can learn from."""

import json
import shutil

import cv2
import numpy as np
import pandas as pd
import pytest
import shapely
from ct_files import phantom, save
from stored.make import BOXES, COUNTED, HERE, KINDS, PIXELS, draw_patient, embedded, kind

import pylorus
from pylorus.methods.base import method_names
from pylorus.slides.geojson import Objects, write_geojson
from pylorus.slides.images import read_image, write_image
from pylorus.synthetic.slide import Scanner, draw_slide

PATIENTS, TESTED = 12, 2
QUICK_VIT = KINDS["ct"][2]["config"]["ct-vit"] | {"epochs": 1}
METHODS = {
    "auto": kind(
        "auto", "features age", {"attention": {"epochs": 1}}, target="ebv", covariates="age"
    ),
    "attention": kind("attention", "features", {"epochs": 1}, target="ebv"),
    "oncomet": kind("oncomet", "features", {"classifiers": ["logistic", "tree"]}, target="ebv"),
    "ct-size": kind("ct-size", "ct mask", target="ebv"),
    "ct-radiomics": kind("ct-radiomics", "ct mask", target="ebv"),
    "ct-vit": kind("ct-vit", "ct mask", QUICK_VIT, target="ebv"),
    "ct-hybrid": kind("ct-hybrid", "ct mask", target="ebv", config={"ct-vit": QUICK_VIT}),
    "tiles": KINDS["tiles"],
    "esd": KINDS["esd"],
    "ebv-regions": KINDS["ebv-regions"],
    "ebv-tracer": KINDS["ebv-tracer"],
    "segment": KINDS["segment"],
    "nuclei": KINDS["nuclei"],
}
QUICKER = {
    "ebv-tracer": {"train": "head", "overlap": 0},
    "segment": {"tiles_per_epoch": 8},
    "nuclei": {"epochs": 1, "steps": 20, "batch": 2, "rate": 0.003},
}
#: What a held-out case's own labels may change: the labels, and the marks that they give.
FROM_LABELS = r"^(truth|drawn|dice|agreed_px_.*|drawn_px_.*|.* found as .*)$"


def annotate(path, names):
    shapes = [shapely.box(*np.multiply(box, 2)) for box in BOXES.values()]
    write_geojson(path, [Objects("annotation", shapes, names)], dict.fromkeys(BOXES, "#000000"))
    return path


@pytest.fixture(scope="module")
def work(tmp_path_factory, no_figures_in_module):
    folder = tmp_path_factory.mktemp("every")
    shutil.unpack_archive(HERE / "nuclei.zip", folder / COUNTED["nuclei_model"])
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        yield folder


@pytest.fixture(scope="module")
def everyone(work):
    numbers = np.arange(PATIENTS + TESTED)
    richness = numbers % 2 + np.random.default_rng(0).uniform(0, 0.6, len(numbers))
    rows = pd.DataFrame(draw_patient(work / "cohort", n, richness[n]) for n in numbers.tolist())
    return rows.assign(
        patient=[f"patient-{number}" for number in numbers],
        features=embedded(list(rows["slide"]), work / "features"),
        annotation=annotate(work / "drawn.geojson", list(BOXES)),
        mpp=0.5,
        ebv=np.take(["negative", "positive"], numbers % 2),
        age=(50 + 10 * richness).round(),
        fold=np.where(numbers < 4, "a", "b"),
    )


@pytest.fixture(scope="module")
def cohort(everyone):
    return everyone[:PATIENTS]


@pytest.fixture(scope="module")
def flipped(cohort, work):
    """Every label of fold a is another: its patients' status, regions and kinds of nucleus."""
    table, own = cohort.copy(), cohort["fold"] == "a"
    table.loc[own, "ebv"] = table["ebv"][own].map({"negative": "positive", "positive": "negative"})
    table.loc[own, "annotation"] = annotate(work / "turned.geojson", list(BOXES)[::-1])
    for row, path in cohort["typemap"][own].items():
        table.loc[row, "typemap"] = turned = work / f"turned-{path.name}"
        cv2.imwrite(turned, np.uint8([0, 2, 1])[cv2.imread(path, cv2.IMREAD_UNCHANGED)])
    return table


def table_for(name, rows):
    reads, labels, arguments = METHODS[name]
    columns = ["patient", "fold", *reads, *labels, *["ebv"] * ("target" in arguments)]
    return rows.filter(columns).rename(columns={"instances": "mask"})


def train(name, rows, output, **more):
    arguments = METHODS[name][2]
    config = arguments["config"] | {name: arguments["config"][name] | QUICKER.get(name, {})}
    options = arguments | {"config": config, "precision": "float32", "folds": 2}
    return pylorus.train(table_for(name, rows), output=output, **options, **more)


@pytest.fixture(scope="module", params=method_names())
def trained(request, cohort, everyone, work):
    name = request.param
    return name, train(
        name, cohort, work / "runs" / name, test=table_for(name, everyone[PATIENTS:])
    )


def scores_of_the_test(result):
    """With every number that the report gives of it."""
    rows = result.predictions.query("fold == 'test'").set_index(["target", "method", "id"])
    metrics = json.loads((result.output / "metrics.json").read_bytes())
    numbers = {name: own.get("test") for name, own in metrics["targets"].items()}
    return rows.sort_index().dropna(axis=1, how="all"), metrics.get("test") or numbers


def test_validate_equals_the_test_cohort_of_train(trained, everyone, tmp_path):
    name, run = trained
    rows = table_for(name, everyone[PATIENTS - 1 :])  # The first is a training patient.
    result = pylorus.validate(run, rows, tmp_path, encoder=PIXELS["encoder"], precision="float32")
    (ours, our_numbers), (theirs, their_numbers) = map(scores_of_the_test, (result, run))
    assert len(ours) >= TESTED and our_numbers == their_numbers
    pd.testing.assert_frame_equal(
        ours, theirs, check_exact=True, check_like=True, check_dtype=False
    )


def with_nuclei_found(predictions):
    """How many were found of each class, whatever they truly were."""
    pairs = predictions.filter(regex=r" found as [^(]")
    return predictions.join(pairs.T.groupby(lambda name: name.split(" as ")[1]).sum().T)


def test_a_folds_own_labels_do_not_change_its_predictions(trained, flipped, tmp_path):
    name, run = trained
    before, after = (
        with_nuclei_found(each.predictions).set_index(["target", "method", "id"]).sort_index()
        for each in (run, train(name, flipped, tmp_path))
    )
    both = before.index.intersection(after.index)
    columns = before.columns[~before.columns.str.fullmatch(FROM_LABELS)]
    before, after = before.loc[both, columns], after.loc[both, columns]
    own = before["fold"] == "a"
    assert own.sum() >= 4
    pd.testing.assert_frame_equal(before[own], after[own], check_dtype=False)
    assert not before[~own].equals(after[~own])  # The other fold did learn from them.


@pytest.fixture(scope="module")
def strange(cohort, work):
    """A new patient whose every input is of another kind than the cohort's."""
    faded = Scanner(density=(2.6, 0.9, 1.4))
    slide = draw_slide(work / "strange.svs", (920, 460), 0.5, scanner=faded, seed=77)
    field = 255 * (read_image(cohort["image"][0]) / 255) ** (1.9, 1.3, 0.7)
    write_image(image := work / "strange.png", field.astype(np.uint8))
    voxels, mask = phantom(7, 77, 400)
    (features,) = embedded([slide], work / "strange-features")
    files = {"slide": slide, "image": image, "features": features, "mpp": 0.5, "age": 60}
    files |= {
        "ct": save(work / "strange.nii.gz", voxels),
        "mask": save(work / "strange-mask.nii.gz", mask),
    }
    return pd.DataFrame([{"patient": "stranger", **files}])


def test_an_input_unlike_the_training_ones_is_flagged_and_never_ruled_out(
    trained, cohort, strange, tmp_path
):
    name, run = trained
    rows = pd.concat([strange, cohort[:1]]).filter(["patient", *METHODS[name][0]])
    result = pylorus.predict(run, rows, tmp_path, encoder=PIXELS["encoder"], precision="float32")
    assert not result.excluded
    found = result.predictions.set_index("patient")
    assert (
        found.loc[["stranger"], "unusual"].all() and not found.loc[["patient-0"], "unusual"].any()
    )
    assert not found.reindex(columns=["ruled_out"]).loc[["stranger"]].eq(True).any(axis=None)
    assert "1 of 2 patients is unlike the training data: stranger" in result.summary
    assert found["seen_in_training"].groupby("patient").all().to_dict() == {
        "patient-0": True,
        "stranger": False,
    }
