import json
import xml.etree.ElementTree as ET

import matplotlib
import numpy as np
import pandas as pd
import PIL.Image
import pytest
from pytest import approx
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

from pylorus.core.result import Exclusion
from pylorus.report.classification import classification_findings
from pylorus.report.cohort import characteristics_findings, counted_findings, tsne_findings
from pylorus.report.page import Findings, Plot, Section, Table, Text, write_report
from pylorus.report.style import new_figure
from pylorus.report.survival import survival_findings
from pylorus.stats.estimate import Estimate

CLASSES = ["no", "yes"]
POSITIVE = np.arange(120) % 3 == 0


def predictions(signal, seed=0, **columns):
    score = 1 / (
        1 + np.exp(-np.random.default_rng(seed).normal(size=120) - signal * (POSITIVE - 0.5))
    )
    ids = [f"p{number}" for number in range(120)]
    table = {
        "id": ids,
        "patient": ids,
        "target": "ebv",
        "method": "auto",
        "stain": "none",
        "repeat": 1,
    }
    table |= {"fold": 1, "truth": np.where(POSITIVE, "yes", "no")}
    table |= {"predicted": np.where(score > 0.5, "yes", "no"), "ruled_out": score < 0.3}
    return pd.DataFrame(table | {"prob_no": 1 - score, "prob_yes": score} | columns)


def numbers(findings, part="cross_validation"):
    return findings.numbers()["targets"]["ebv"][part]


def test_a_page_keeps_users_text_as_text_and_needs_no_other_file(tmp_path):
    hostile, before = r"<script>$\frac$ 阳性", dict(matplotlib.rcParams)
    with new_figure(2, 1) as figure:
        figure.subplots().set_title(hostile)
    blocks = [
        Text(hostile),
        Table(pd.DataFrame({hostile: [hostile]})),
        *[Plot("../a", figure, hostile)] * 2,
    ]
    findings = Findings([Section(hostile, blocks)], {"a": {"b": Estimate(1, 0, np.nan)}}, hostile)
    page = write_report(tmp_path, hostile, findings + Findings(metrics={"a": {"c": 2}})).read_text(
        "utf-8"
    )
    assert "<script" not in page and "http" not in page.replace("http-equiv", "")
    assert page.count("&lt;script&gt;") == 11
    assert sorted(path.name for path in tmp_path.glob("figures/*")) == [
        "a-2.png",
        "a-2.svg",
        "a.png",
        "a.svg",
    ]
    assert hostile in ET.parse(tmp_path / "figures/a.svg").getroot().itertext()
    with PIL.Image.open(tmp_path / "figures/a.png") as image:
        assert image.size == (600, 300)
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["a"] == {"b": {"value": 1, "low": 0, "high": None}, "c": 2}
    assert dict(matplotlib.rcParams) == before


def test_the_answer_gives_auc_tests_saved_and_cases_missed():
    table = predictions(2)
    summary = classification_findings(table, CLASSES).summary
    assert f"AUC {roc_auc_score(POSITIVE, table['prob_yes']):.2f}" in summary
    assert f"saved {table['ruled_out'].mean():.0%} of EBER-ISH tests" in summary
    assert f"missed {table['ruled_out'][POSITIVE].sum()} of 40 positive patients" in summary


def test_noise_is_called_no_better_than_chance():
    summary = classification_findings(predictions(0), CLASSES).summary
    assert "no better than chance" in summary and "saved" not in summary


def test_four_patients_in_perfect_order_prove_nothing():
    assert "too few patients" in classification_findings(predictions(9).head(4), CLASSES).summary


def test_repeats_are_averaged_and_the_test_cohort_stands_apart():
    first, second, test = (
        predictions(2),
        predictions(1, 1, repeat=2),
        predictions(3, 2, fold="test"),
    )
    test["id"] = test["patient"] = "t" + test["id"]
    findings = classification_findings(pd.concat([first, second, test]), CLASSES)
    aucs = [roc_auc_score(POSITIVE, table["prob_yes"]) for table in (first, second, test)]
    validated = numbers(findings)["models"]["auto"]
    assert (validated["cases"], validated["auc"]["value"]) == (120, approx(np.mean(aucs[:2])))
    assert numbers(findings, "test")["models"]["auto"]["auc"]["value"] == approx(aucs[2])
    assert findings.summary.startswith("In the test cohort of 120 patients")


def test_stains_and_rival_scores_are_paired_by_case():
    rival = np.where(np.arange(120) < 90, POSITIVE + np.arange(120) / 50, np.nan)
    plain = predictions(2, score_til=rival)
    shuffled = plain.assign(stain="macenko").sample(frac=1, random_state=0)
    found = numbers(classification_findings(pd.concat([plain, shuffled]), CLASSES))
    same, against = found["comparisons"][:2]
    assert (same["second"], same["delong_p"], same["mcnemar_p"]) == ("auto / macenko", 1, 1)
    wanted = roc_auc_score(POSITIVE[:90], plain["prob_yes"][:90]) - roc_auc_score(
        POSITIVE[:90], rival[:90]
    )
    assert (against["cases"], against["auc_difference"]["value"]) == (90, approx(wanted))
    assert list(found["rival_scores"]) == ["til alone"]


def test_a_scanner_that_predicts_the_label_is_in_the_answer():
    table = predictions(2, site=np.arange(120) // 10, scanner=POSITIVE)
    findings = classification_findings(table, CLASSES)
    assert "may only be recognising the scanner" in findings.summary
    assert "differences between sites cannot explain the AUC" in findings.summary
    assert not numbers(findings)["groups"]["site"]["predicts_label"]


def test_nothing_that_compares_scores_depends_on_the_offsets_between_folds():
    fold = np.where(POSITIVE, np.arange(120) > 90, np.arange(120) > 20) * 1
    plain = pd.concat([predictions(2, fold=fold), predictions(1, 1, fold=fold, method="other")])
    moved = expit(logit(plain["prob_yes"]) + 3 * plain["fold"] * (plain["method"] == "auto"))
    shifted = plain.assign(prob_no=1 - moved, prob_yes=moved)
    first, second = (classification_findings(table, CLASSES) for table in (plain, shifted))
    for key in ("auc", "average_precision"):
        assert numbers(first)["models"]["auto"][key] == numbers(second)["models"]["auto"][key]
    slopes = [numbers(one)["models"]["auto"]["calibration"]["slope"] for one in (first, second)]
    assert slopes[0] == approx(slopes[1], abs=1e-3)
    assert numbers(first)["comparisons"] == numbers(second)["comparisons"]
    curves = [
        [
            block.figure.axes[0].lines[1].get_xydata()
            for block in one.sections[0].blocks
            if isinstance(block, Plot)
        ]
        for one in (first, second)
    ]
    assert len(curves[0]) == 2 and all(map(np.array_equal, *curves, strict=True))


def test_sites_of_one_class_that_were_not_held_out_prove_nothing():
    table = predictions(9, fold=np.arange(120) % 2, site=POSITIVE)
    findings = classification_findings(table, CLASSES)
    assert not numbers(findings)["models"]["auto"]["better_than_chance"]
    assert "cannot be told apart from recognising the site" in findings.summary


def test_leave_one_out_scores_are_pooled_and_said_to_be():
    findings = classification_findings(predictions(2, fold=np.arange(120)), CLASSES)
    assert "were pooled" in findings.summary
    assert numbers(findings)["models"]["auto"]["auc"]["value"] > 0.8


def test_a_rule_out_that_misses_its_aim_is_said_to():
    table = predictions(2)
    assert "falls short of the 95%" in classification_findings(table, CLASSES).summary
    assert "short" not in classification_findings(table.assign(ruled_out=False), CLASSES).summary


def test_a_test_cohort_of_one_class_still_gets_a_report(tmp_path):
    findings = classification_findings(
        predictions(2, fold="test")[~POSITIVE], CLASSES, prevalence=0.1
    )
    assert "no AUC" in write_report(tmp_path, "ebv", findings).read_text("utf-8")


def test_counts_add_up_and_characteristics_show_gaps():
    excluded = [
        Exclusion("a", "No label.", False),
        Exclusion("b", "No label.", False),
        Exclusion("c", "Cut short."),
    ]
    counted = counted_findings(7, excluded).metrics["counted"]
    assert (counted["given"], counted["reasons"]) == (10, {"No label.": 2, "Cut short.": 1})
    patients = pd.DataFrame({"age": [50, 60, np.nan, 70, 80, 90], "sex": [*"mmffm", None]})
    table = (
        characteristics_findings(patients, pd.Series(list("aaabbb")), "t")
        .sections[0]
        .blocks[0]
        .rows
    )
    assert table["a (n = 3)"].tolist() == ["55 (52.5 to 57.5)", "1", "", "1 (33%)", "2 (67%)", "0"]


def test_tsne_keeps_distinct_groups_apart():
    vectors = np.random.default_rng(0).normal(size=(40, 8)) + 8 * POSITIVE[:40, None]
    plot = tsne_findings(vectors, pd.DataFrame({"ebv": POSITIVE[:40]})).sections[0].blocks[1]
    first, second = (points.get_offsets().data for points in plot.figure.axes[0].collections)
    assert np.linalg.norm(first.mean(axis=0) - second.mean(axis=0)) > 3 * first.std(axis=0).max()


@pytest.mark.parametrize(("sign", "words"), [(1, "fared worse"), (-1, "no better than chance")])
def test_survival_findings_follow_the_direction_of_risk(sign, words):
    risk = sign * -np.arange(120.0)
    groups = np.where(risk > np.median(risk), "high", "low")
    table = predictions(0, time=np.arange(120), event=POSITIVE, risk=risk, risk_group=groups)
    findings = survival_findings(pd.concat([table, table.assign(method="flat", risk=0)]))
    assert words in findings.summary
    assert numbers(findings)["models"]["auto"]["concordance"]["value"] == (sign + 1) / 2
    assert numbers(findings)["comparisons"][0]["difference"]["value"] == sign / 2
