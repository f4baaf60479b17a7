"""The tutorials on real data, run as they are written."""

import json

import pandas as pd
import pytest
from manual import blocks, commands


@pytest.fixture
def follow(cli, data, tmp_path, monkeypatch, no_figures):
    def run(name, shorter=None):
        monkeypatch.chdir(tmp_path)
        for text in blocks(f"docs/tutorials/{name}", "python"):
            exec(text.replace("DATA", data.as_posix()), {})
        for words in commands(f"docs/tutorials/{name}", "sh"):
            words = [(shorter or {}).get(word, word) for word in words]
            done = cli(*(word.replace("DATA", str(data)) for word in words))
            assert done.status == 0, done.text

    return run


def metrics(path):
    return json.loads((path / "metrics.json").read_bytes())


def test_p53_is_weakly_seen_in_stomach_on_unseen_sites(follow, tmp_path):
    follow("pathways.md", {"metastatic_potential,mtor,p53,pi3k_akt,pten": "p53"})
    p53 = metrics(tmp_path / "pathways")["targets"]["p53"]
    models = p53["cross_validation"]["models"]
    assert list(models) == ["oncomet", "auto"] and p53["design"]["split"] == "site"
    assert all(0.55 < model["auc"]["value"] < 0.75 for model in models.values())


def test_the_ebv_score_holds_on_unseen_sites_and_rises_with_lymphocytes(follow, tmp_path):
    follow("ebv-score.md")
    ebv = metrics(tmp_path / "ebv")["targets"]["ebv"]
    found = ebv["cross_validation"]["models"]["auto"]
    assert ebv["design"]["split"] == "site"
    assert found["class_sizes"] == {"negative": 284, "positive": 26}
    assert found["auc"]["value"] > 0.78
    assert pd.read_csv(tmp_path / "meaning/columns.csv", index_col=0)["low"]["til_percent"] > 0
    genes = pd.read_csv(tmp_path / "meaning/genes.csv", index_col=0)
    assert (genes["rho"][["CD274", "CXCL9", "CXCL10", "CXCL11"]] > 0).all()
    assert "adjusted" in set(pd.read_csv(tmp_path / "meaning/cox.csv")["model"])


def test_a_model_keeps_its_ranking_in_other_hospitals_and_is_adapted_to_one(follow, tmp_path):
    follow("another-hospital.md", {"5": "2"})
    abroad = metrics(tmp_path / "abroad")["targets"]["subtype"]
    found = [abroad[f"test:{site}"]["models"]["auto"] for site in ("A2", "BH", "E2")]
    assert [each["patients"] for each in found] == [86, 127, 76]
    assert all(each["auc"]["value"] > 0.8 for each in found)
    adapted = metrics(tmp_path / "adapted")["targets"]["subtype"]["recalibration"]["auto"]
    assert adapted["updated"] == ["intercept"] and adapted["before"]["mean_probability"] > 0.1
    assert adapted["after"]["mean_probability"] == pytest.approx(8 / 127, abs=0.02)
