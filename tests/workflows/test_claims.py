"""What a run says of itself must be true, and must stay true through the commands that follow."""

import h5py
import numpy as np
import pandas as pd
import pytest
from feature_cohort import feature_cohort, write_bag
from tiny_encoders import save_tiny_encoder

import pylorus
from pylorus import PylorusError
from pylorus.cohort.cohort import read_cohort
from pylorus.synthetic.cohort import draw_cohort

POOLED = {"config": {"auto": {"use_attention": False}}}
PRIVATE = {"comment": ["Ask Wilhelmina", "Ring 0100 555"], "hiv": ["reactive", "clear"]}
pytestmark = pytest.mark.usefixtures("no_figures_in_module")


def saved(table, path):
    table.to_csv(path, index=False)
    return path


def clinical(seed, patients=120):
    """Age and sex both bear on the label."""
    random = np.random.default_rng(seed)
    male, age = random.random(patients) < 0.5, random.normal(65, 10, patients).round(1)
    positive = random.logistic(size=patients) < 2 * male + 0.1 * (age - 65) - 2
    return pd.DataFrame(
        {
            "patient": [f"H{seed}-{number}" for number in range(patients)],
            "age": age,
            "sex": np.where(male, "male", "female"),
            "ebv": np.where(positive, "positive", "negative"),
            "til": age + random.normal(0, 10, patients),
        }
        | {name: np.take(words, positive.astype(int)) for name, words in PRIVATE.items()}
    )


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clinical")
    table = clinical(0).assign(ebv=lambda rows: rows["ebv"][:110])
    tables = saved(table, folder / "here.csv"), saved(clinical(1), folder / "there.csv")
    return pylorus.train(tables[0], "ebv", folder / "run", covariates="age,sex", test=tables[1])


def all_text(folder):
    paths = (path for path in folder.rglob("*") if path.suffix in (".html", ".json", ".csv", ".md"))
    return " ".join(path.read_text(encoding="utf-8") for path in paths)


def test_columns_that_nobody_chose_are_in_no_result(run, tmp_path):
    linked = pylorus.associate(run, output=tmp_path / "linked")
    predicted = pylorus.predict(run, clinical(2), tmp_path / "predicted")
    for result in (run, linked, predicted):
        text = all_text(result.output)
        assert not [word for words in PRIVATE.values() for word in words[:1] if word in text]
        assert "0100 555" not in text
    chosen = pylorus.train(clinical(0), "ebv", tmp_path / "run", covariates="age", describe="hiv")
    assert "reactive" in all_text(chosen.output) and "Wilhelmina" not in all_text(chosen.output)


def test_another_hospitals_spelling_changes_nothing_and_its_units_are_flagged(run, tmp_path):
    table = clinical(2)
    plain, spelt, in_days = (
        pylorus.predict(run, rows, tmp_path / str(number))
        for number, rows in enumerate(
            [
                table,
                table.replace({"sex": {"male": "M", "female": "F"}}),
                table.assign(age=table["age"] * 365),
            ]
        )
    )
    pd.testing.assert_frame_equal(plain.predictions, spelt.predictions)
    assert plain.predictions["ruled_out"].any() and plain.predictions["unusual"].mean() < 0.05
    assert in_days.predictions["unusual"].all() and not in_days.predictions["ruled_out"].any()
    assert "do not match the model's training data" in in_days.summary.splitlines()[0]


def test_evaluate_keeps_the_calls_and_the_figures_of_a_run(run, tmp_path):
    again = pylorus.evaluate(run, "truth", "prob_positive", tmp_path)
    own, theirs = (each.predictions.set_index("id").sort_index() for each in (run, again))
    for column in ("predicted", "ruled_out"):
        assert own[column].tolist() == theirs[column].tolist()
    before = run.metrics["targets"]["ebv"]["cross_validation"]["models"]["auto"]
    (after,) = again.metrics["targets"]["ebv"]["evaluation"]["models"].values()
    assert after["auc"] == pytest.approx(before["auc"])


def test_patients_who_trained_a_model_are_not_scored_as_new(run, tmp_path):
    def scored(table, name):
        predicted = pylorus.predict(run, table, tmp_path / name)
        labels = saved(table[["patient", "ebv"]], tmp_path / f"{name}.csv")
        return pylorus.evaluate(predicted, "ebv", "prob_positive", tmp_path / "e", clinical=labels)

    with pytest.raises(PylorusError, match="trained on all of these patients"):
        scored(clinical(0)[:110], "seen")
    mixed = scored(pd.concat([clinical(0)[:30], clinical(2)]), "mixed")
    assert mixed.summary.startswith("Left out: 30 of the cases")
    assert set(mixed.predictions["patient"]) == set(clinical(2)["patient"])


def test_associate_has_the_columns_of_the_run_its_test_cohort_and_the_user(run, tmp_path):
    everyone = pd.concat([clinical(0), clinical(1)])
    more = saved(everyone[["patient"]].assign(cd8=everyone["til"] ** 2), tmp_path / "more.csv")
    linked = pylorus.associate(run, output=tmp_path / "out", against="til,cd8", clinical=more)
    columns = linked.tables["columns"].set_index("column")
    labelled = len(run.predictions)
    assert columns.loc[["til", "cd8"], "n"].tolist() == [labelled, labelled]
    assert (columns["p"] < 0.001).all()


def test_features_saved_again_under_another_patient_are_refused(tmp_path):
    table = feature_cohort(tmp_path, 12)
    with h5py.File(table["features"][0]) as file:
        rounded = file["features"][:][::-1].astype(np.float16)
    twin = table[:1].assign(patient="twin", features=write_bag(tmp_path / "twin.h5", rounded))
    for cohort, test in ((pd.concat([table, twin]), None), (table, twin)):
        with pytest.raises(PylorusError, match="same content"):
            pylorus.train(cohort, "ebv", tmp_path / "run", folds=2, test=test, **POOLED)


def test_features_from_another_space_are_said_not_to_match(data, tmp_path):
    oesophagus, stomach = (
        read_cohort(data / name / "cohort.csv")
        .rows[["patient", "features"]]
        .drop_duplicates("patient")[:60]
        .assign(label=["yes", "no"] * 30)
        for name in ("tcga-esca", "tcga-stad")
    )
    options = POOLED | {"test": stomach, "cross_validate": False}
    result = pylorus.train(oesophagus, "label", tmp_path, **options)
    assert result.summary.startswith("These inputs do not match the model's training data")
    assert result.predictions["unusual"].all() and not result.predictions["ruled_out"].any()


@pytest.fixture(scope="module")
def slides(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slides")
    options = {"encoder": str(save_tiny_encoder(folder / "encoder")), "tile_px": 32, "tile_um": 64}
    table = pd.read_csv(draw_cohort(folder, 12)).filter(["patient", "slide", "ebv"])
    return table.assign(slide=[folder / path for path in table["slide"]]), options | POOLED


def test_a_test_patients_slide_as_the_stain_reference_is_in_the_methods(slides, tmp_path):
    table, options = slides
    options = options | {"test": table[10:], "cross_validate": False, "stain": "reinhard"}
    own = pylorus.train(table[:10], "ebv", tmp_path / "own", **options)
    given = pylorus.train(
        table[:10], "ebv", tmp_path / "given", stain_reference=table["slide"][11], **options
    )
    claim = "All that was fitted or chosen saw only training patients"
    assert claim in all_text(own.output) and claim not in all_text(given.output)
    assert "the stain reference, which is the image of a test patient" in all_text(given.output)


def test_real_skin_is_unusual_to_a_model_of_drawn_slides(slides, data, tmp_path):
    table, options = slides
    model = pylorus.train(table, "ebv", tmp_path / "run", folds=2, **options)
    (skin,) = data.glob("slides/cmu*.svs")
    found = pylorus.predict(model, skin, tmp_path / "out", encoder=options["encoder"])
    assert found.predictions["unusual"].all() and not found.predictions["ruled_out"].any()


def test_a_label_from_an_unvalidated_gene_list_is_said_to_be(tmp_path):
    table = clinical(0).rename(columns={"ebv": "metastatic_potential"})
    result = pylorus.train(table, "metastatic_potential", tmp_path, covariates="age")
    assert "model-written list of ten genes that has not been validated" in result.summary


def test_survival_that_differs_by_site_is_not_credited_to_features_of_the_site(tmp_path):
    random, site = np.random.default_rng(0), np.arange(240) // 40
    table = pd.DataFrame(site[:, None] + random.normal(0, 0.3, (240, 3))).add_prefix("f")
    table = table.assign(patient=range(240), site=[f"S{each}" for each in site], died=1)
    table["days"] = random.exponential(1000 * np.exp(-0.5 * site))
    result = pylorus.train(table, output=tmp_path, time="days", event="died", covariates="f*")
    found = result.metrics["targets"]["days"]["cross_validation"]["models"]["auto"]
    assert not found["better_than_chance"] and "differs between sites" in result.summary


def test_features_and_scans_together_need_a_choice(tmp_path):
    table = feature_cohort(tmp_path, 12)
    for kind in ("ct", "mask"):
        table[kind] = [tmp_path / f"{kind}{number}.nii" for number in range(12)]
        for path in table[kind]:
            path.write_text(path.name)
    with pytest.raises(PylorusError, match="--method"):
        pylorus.train(table, "ebv", tmp_path / "run", folds=2)
    result = pylorus.train(table, "ebv", tmp_path / "run", folds=2, method="oncomet")
    assert "12 patients" in result.summary and "lesion" not in result.summary


def test_every_table_of_settings_is_read_or_refused(tmp_path):
    table = feature_cohort(tmp_path, 12)
    config = {"attention": {"epochs": 1}}
    result = pylorus.train(table, "ebv", tmp_path / "run", folds=2, config=config)
    assert '"epochs": 1,' in (result.models["ebv-auto"] / "model.json").read_text()
    with pytest.raises(PylorusError, match="oncomet"):
        pylorus.train(table, "ebv", tmp_path / "run", folds=2, config={"oncomet": {}})


def test_calls_made_for_one_class_are_not_kept_for_the_other(run, tmp_path):
    again = pylorus.evaluate(run, "truth", "prob_negative", tmp_path, positive="negative")
    ruled_out = again.predictions.query("ruled_out")
    assert len(ruled_out) and (ruled_out["truth"] == "positive").mean() > 0.5


def test_one_value_in_the_wrong_units_is_flagged(tmp_path):
    table = clinical(0).assign(ki67=np.linspace(5, 80, 120))
    model = pylorus.train(table, "ebv", tmp_path / "run", covariates="age,ki67")
    new = clinical(1)[:2].assign(ki67=[33, 0.33])
    assert pylorus.predict(model, new, tmp_path / "out").predictions["unusual"].tolist() == [
        False,
        True,
    ]


def test_rounded_copies_of_rows_are_refused(tmp_path):
    values = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 20))).add_prefix("f")
    table = clinical(0).join(values)
    copies = table.round(4).assign(patient="copy " + table["patient"])
    with pytest.raises(PylorusError, match="same value in all 20 covariates"):
        pylorus.train(table, "ebv", tmp_path, covariates="f*", test=copies)


def test_a_test_cohort_with_other_event_codes_is_refused(tmp_path):
    here, there = (
        clinical(n).assign(days=np.arange(120) + 1, status=[n, n + 1] * 60) for n in (0, 1)
    )
    with pytest.raises(PylorusError, match="has the code 2, which the training cohort lacks"):
        pylorus.train(
            here, output=tmp_path, time="days", event="status=1", covariates="age", test=there
        )
