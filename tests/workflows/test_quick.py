import numpy as np
import pandas as pd
import pytest
from feature_cohort import feature_cohort
from tiny_encoders import save_tiny_encoder

import pylorus
from pylorus.learn.bags.bag import Bag, Spool
from pylorus.learn.bags.quick import BagScorer, settle
from pylorus.learn.decision import Decision
from pylorus.learn.ensemble.evidence import Evidence
from pylorus.learn.ensemble.model import Ensemble
from pylorus.learn.model_folder import stored_models
from pylorus.report import style
from pylorus.synthetic.cohort import draw_cohort
from pylorus.synthetic.slide import Region, blob, draw_slide

POOLED = {"config": {"auto": {"use_attention": False}}, "folds": 2}
POINTS = np.indices((100, 100)).reshape(2, -1).T
RULED_OUT = {"predicted": "negative", "ruled_out": True}


@pytest.fixture(scope="module", autouse=True)
def without_figures():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(style, "render", lambda figure: (b"<svg/>", b""))
        yield


@pytest.fixture(scope="module")
def scorer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("features")
    (stored,) = stored_models(
        pylorus.train(feature_cohort(folder), "ebv", folder / "run", **POOLED).output
    )
    return BagScorer(Ensemble.load(stored, {}), stored.card.decision, Evidence())


def sampled(scorer, share, seed):
    """The quick columns and the full probability, with the signal in one round focus."""
    random = np.random.default_rng(seed)
    tiles = random.normal(size=(len(POINTS), 8)).astype(np.float32)
    distances = np.hypot(*(POINTS - random.uniform(0, 100, 2)).T)
    tiles[distances.argsort()[: int(share * len(tiles))], 0] += 4
    (found,) = settle([scorer], POINTS, lambda at: (at, tiles[at]))
    return found, scorer.scores(Bag.of(tiles, tiles.view, Spool()))[1]


def test_the_answer_is_near_the_full_pass_even_for_a_small_focus(scorer):
    pairs = [sampled(scorer, 0.05, seed) for seed in range(20)]
    assert sum(abs(found["prob_positive"] - full) <= 0.02 for found, full in pairs) >= 19
    assert all(found["sampling_error"] <= 0.02 for found, _ in pairs)


def test_a_clear_slide_stops_early_and_a_doubtful_one_reads_on(scorer):
    clear, _ = sampled(scorer, 0.5, 0)
    assert clear["tiles_read"] == 384
    assert clear["could_miss_share"] == pytest.approx(0.0077, abs=1e-4)
    doubtful, full = min(
        (sampled(scorer, s, 0) for s in (0.04, 0.07, 0.1)), key=lambda p: abs(p[1] - 0.5)
    )
    assert 0.1 < full < 0.9 and doubtful["tiles_read"] > 2000


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slides")
    options = {"encoder": str(save_tiny_encoder(folder / "encoder")), "tile_px": 32, "tile_um": 64}
    cohort = draw_cohort(folder, 8)
    return pylorus.train(cohort, "ebv", folder / "run", **options, **POOLED)


def test_a_patients_slides_are_sampled_together_and_a_small_one_is_read_whole(run, tmp_path, cli):
    regions = [Region("lymphoid tumour", blob(1300, 1200, 1150, 1050))]
    large = [draw_slide(tmp_path / f"{n}.svs", (5200, 4800), 0.5, regions, seed=n) for n in (1, 2)]
    (broken := tmp_path / "broken.svs").write_text("not a slide")
    slides = [*large, broken, run.output.parent / "slides/synthetic-01.svs"]
    table = tmp_path / "new.csv"
    pd.DataFrame({"patient": ["a", "a", "a", "b"], "slide": slides}).to_csv(table, index=False)

    done = cli("predict", run.output, table, "--quick", "-o", tmp_path / "quick")
    assert done.status == 1 and "could have been missed" in done.text
    assert pd.read_csv(tmp_path / "quick/excluded.csv")["id"].tolist() == ["broken"]
    quick = pd.read_csv(tmp_path / "quick/predictions.csv").query("target == 'ebv'")
    full = pylorus.predict(run, table, tmp_path / "full", target="ebv").predictions
    assert quick["prob_positive"].iloc[0] == pytest.approx(full["prob_positive"][0], abs=0.02)
    assert quick["prob_positive"].iloc[1] == pytest.approx(full["prob_positive"][1], abs=1e-5)
    assert (quick["tiles_read"] < quick["tiles"]).tolist() == [True, False]
    assert quick["sampling_error"].iloc[1] == quick["could_miss_mm2"].iloc[1] == 0


def test_a_sample_of_tiles_rules_nobody_out(run, tmp_path, monkeypatch):
    regions = [Region("lymphoid tumour", blob(1300, 1200, 1150, 1050))]
    slide = draw_slide(tmp_path / "large.svs", (5200, 4800), 0.5, regions)
    monkeypatch.setattr(Decision, "apply", lambda self, target, rows: rows.assign(**RULED_OUT))
    slides = [slide, run.output.parent / "slides/synthetic-02.svs"]
    found = pylorus.predict(run, slides, tmp_path / "out", quick=True).predictions
    assert (found["tiles_read"] < found["tiles"]).tolist() == [True, False]
    assert found["ruled_out"].tolist() == [False, True]


def test_a_model_without_tiles_is_refused(tmp_path):
    table = feature_cohort(tmp_path).drop(columns="features")
    run = pylorus.train(table, "ebv", tmp_path / "run", covariates="age", folds=2)
    with pytest.raises(pylorus.PylorusError, match="--quick is for models that pool"):
        pylorus.predict(run, table, tmp_path / "out", quick=True)
