import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.metrics import roc_auc_score

import pylorus


@pytest.fixture
def table():
    positive = np.arange(60) % 3 == 0
    score = (np.random.default_rng(0).random(60) + 0.5 * positive) / 1.5
    patients = [f"{number:03}" for number in range(60)]
    return pd.DataFrame(
        {"patient": patients, "ebv": np.where(positive, "Positive", "negative"), "p": score}
    )


def models(result, part="evaluation"):
    (target,) = result.metrics["targets"].values()
    return target[part]["models"]


def test_the_command_matches_proc(cli, data, tmp_path):
    wanted = json.loads((data / "statistics/expected.json").read_text())["pROC_aSAH"]
    arguments = "--truth", "outcome", "--positive", "Poor", "--score", "wfns", "--score", "ndka"
    assert cli("evaluate", data / "statistics/aSAH.csv", *arguments, "-o", tmp_path).status == 0
    found = json.loads((tmp_path / "metrics.json").read_text())["targets"]["outcome"]["evaluation"]
    ndka = found["models"]["ndka"]
    assert [ndka["auc_delong"][end] for end in ("low", "value", "high")] == approx(
        wanted["ndka_auc_lo_est_hi"]
    )
    assert found["comparisons"][0]["delong_p"] == approx(
        wanted["delong_paired"]["wfns_vs_ndka"]["p"]
    )
    assert "brier" not in ndka
    assert "cross-fitted" in (tmp_path / "report.html").read_text("utf-8")


def test_tables_of_other_patients_are_folds_and_gaps_are_listed(table, tmp_path):
    table["ebv_negative"], table["ebv_Positive"] = 1 - table["p"], table["p"]
    table.loc[0, "ebv"], table.loc[1, "ebv_Positive"] = None, None
    result = pylorus.evaluate([table[:30], table[30:]], "EBV", "ebv_*", tmp_path, threshold=0.5)
    found, kept = models(result)["ebv_Positive"], table[2:]
    each = [roc_auc_score(own["ebv"] == "Positive", own["p"]) for own in (kept[:28], kept[28:])]
    assert found["auc"]["value"] == approx(np.average(each, weights=[9 * 19 / 29, 10 * 20 / 31]))
    assert (
        found["operating_points"]["given"]["missed"]
        == (kept["p"][kept["ebv"] == "Positive"] < 0.5).sum()
    )
    assert [(item.id, item.reason) for item in result.excluded] == [
        ("000", "No value for 'ebv'."),
        ("001", "No score."),
    ]
    assert (result.exit_status, result.metrics["counted"]["given"]) == (0, 60)


def test_tables_of_the_same_patients_are_rivals_paired_by_id(table, tmp_path):
    table.to_csv(tmp_path / "ours.csv", index=False)
    table[::-1].to_csv(tmp_path / "theirs.csv", index=False)
    result = pylorus.evaluate(sorted(tmp_path.glob("*.csv")), "ebv", "p", tmp_path / "out")
    (row,) = result.metrics["targets"]["ebv"]["evaluation"]["comparisons"]
    assert (row["first"], row["second"], row["cases"], row["delong_p"]) == ("ours", "theirs", 60, 1)


def test_several_classes_with_several_images_per_patient(tmp_path):
    generator, truth = np.random.default_rng(0), np.arange(90) % 3
    scores = generator.dirichlet([1, 1, 1], 90) * 0.7 + 0.3 * np.eye(3)[truth]
    table = pd.DataFrame(scores[:, ::-1], columns=["p_T3", "p_T2", "p_T1"])
    table = table.assign(patient=np.arange(90) // 5, stage=[f"T{k + 1}" for k in truth])
    result = pylorus.evaluate(table, "stage", "p_*", tmp_path)
    found = models(result)["the model"]
    assert found["auc"]["value"] == approx(roc_auc_score(truth, scores, multi_class="ovr"))
    assert found["accuracy"]["value"] == approx((scores.argmax(axis=1) == truth).mean())
    assert "90 cases of 18 patients" in result.summary


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.assign(p="high"), {}, "should hold numbers"),
        (lambda t: t.assign(p=None), {}, "No row has both a label and a score"),
        (lambda t: t.assign(ebv="negative"), {}, "only one class"),
        (lambda t: t[:3], {}, "under two patients in a class"),
        (lambda t: t.assign(ebv=list("abc") * 20), {}, "needs a column for each"),
        (lambda t: [t, t.assign(ebv=t["ebv"][::-1].to_numpy())], {}, "disagree on 'ebv' for 000"),
        (lambda t: [t, pd.concat([t, t])], {}, "cannot be paired"),
        (lambda t: t, {"prevalence": 8}, "between 0 and 1"),
    ],
)
def test_bad_input_is_named(table, tmp_path, change, options, message):
    with pytest.raises(pylorus.PylorusError, match=message):
        pylorus.evaluate(change(table), "ebv", "p", tmp_path, **options)
