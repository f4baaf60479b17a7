import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import pylorus
from pylorus.report.association import figures
from pylorus.results.scores import write_source


@pytest.fixture
def table():
    generator = np.random.default_rng(0)
    score = generator.random(80)
    return pd.DataFrame(
        {
            "patient": [f"TCGA-AA-{number:04}" for number in range(80)],
            "score": score,
            "days": generator.exponential(np.exp(6 - 3 * score)).round(),
            "status": np.where(np.arange(80) % 4, "1:DECEASED", "0:LIVING"),
            "stage": ["stage ia", "Stage IIB", "stage iiib", "IV", "stage ii"] * 16,
            "til": score + generator.normal(0, 0.3, 80),
        }
    )


def test_the_command_matches_r_on_the_lung_data(cli, data, tmp_path):
    wanted = json.loads((data / "statistics/expected.json").read_text())["survival"][
        "lung_coxph_age_sex_efron"
    ]
    arguments = (
        "--score",
        "age",
        "--time",
        "time",
        "--event",
        "status=2",
        "--adjust",
        "sex",
        "--against",
        "sex",
    )
    done = cli("associate", data / "statistics/lung.csv", *arguments, "-o", tmp_path)
    assert done.status == 0
    cox = pd.read_csv(tmp_path / "cox.csv").query("model == 'adjusted, score uncut'")
    assert cox["term"].tolist() == ["age", "sex: 2 vs 1"]
    assert cox["coefficient"].tolist() == approx(list(wanted["coef"].values()), abs=1e-6)


def test_a_negative_time_and_a_runaway_model_are_named_and_the_rest_is_done(table, tmp_path):
    table.loc[1, "days"] = -5
    table["cured"] = np.where(np.arange(80) % 8, "no", "yes")
    result = pylorus.associate(
        table, "score", tmp_path, time="days", event="status", adjust="stage,cured", against="til"
    )
    reasons = {item.id: item.reason for item in result.excluded}
    assert "negative (-5)" in reasons["TCGA-AA-0001"]
    assert (
        "did not converge: the hazard ratio of cured: yes vs no" in reasons["Cox model (adjusted)"]
    )
    assert result.exit_status == 1 and "fared worse" in result.summary
    assert result.tables["cox"]["term"].tolist() == [
        "score: high vs low",
        "score",
        *(f"stage: {stage} vs I" for stage in ("II", "III", "IV")),
    ]
    assert result.tables["cox"]["patients"].tolist() == [79] * 5


def test_a_runs_first_model_is_averaged_over_repeats_and_joined_to_its_cohort(table, tmp_path):
    table.drop(columns="score").to_csv(tmp_path / "cohort.csv", index=False)
    run = tmp_path / "run"
    write_source(run, tmp_path / "cohort.csv", {})
    own = pd.DataFrame(
        {"id": table["patient"], "patient": table["patient"], "target": "ebv", "fold": 1}
    )
    scores = {("auto", 1): table["score"] * 0.8, ("auto", 2): table["score"], ("other", 1): 0.5}
    parts = [
        own.assign(method=m, repeat=r, prob_no=1 - p, prob_yes=p) for (m, r), p in scores.items()
    ]
    pd.concat(parts).to_csv(run / "predictions.csv", index=False)
    result = pylorus.associate(run, output=tmp_path / "out", against="til,stage")
    assert result.tables["scores"]["prob_yes"].to_numpy() == approx(0.9 * table["score"])
    found = result.tables["columns"].set_index("column")
    stages = table["score"].groupby(np.tile([1, 2, 3, 4, 2], 16))
    assert found.loc["til", "rho"] == approx(
        stats.spearmanr(table["score"], table["til"]).statistic
    )
    assert found.loc["stage", "p"] == approx(stats.kruskal(*(own for _, own in stages)).pvalue)


def test_planted_genes_lead_to_their_set_and_their_cell_type(table, tmp_path, capsys):
    generator, genes = (
        np.random.default_rng(1),
        ["CD274", *(f"G{number}" for number in range(1, 150))],
    )
    expression = pd.DataFrame(generator.normal(8, 1, (150, 80)), genes, table["patient"] + "-01A")
    expression.iloc[:15] += 4 * table["score"].to_numpy()
    expression["TCGA-AA-0000-11A"] = 40.0  # a normal sample
    signature = pd.DataFrame(generator.normal(5, 0.2, (150, 3)), genes, ["T", "B", "NK"])
    signature.iloc[:15, 0] += 5
    lines = [["planted", "", *genes[:15]], ["other", "", *genes[50:70]]]
    (tmp_path / "sets.gmt").write_text("\n".join(map("\t".join, lines)))
    result = pylorus.associate(
        table[["patient", "score"]],
        "score",
        tmp_path / "out",
        expression=pd.concat([expression, expression.iloc[[20]]]),
        genes="cd274",
        signature=signature,
        gene_sets=tmp_path / "sets.gmt",
    )
    wanted = stats.spearmanr(table["score"], expression.iloc[0, :80]).statistic
    assert result.tables["genes"].set_index("gene").loc["CD274", "rho"] == approx(wanted)
    assert result.tables["gene_sets"].query("q < 0.05")["gene_set"].tolist() == ["planted"]
    assert result.tables["immune_cells"].set_index("cell_type")["rho"].idxmax() == "T"
    assert "averaged: G20" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": "days"}, "needs both --time and --event"),
        ({"score": "scor"}, "Did you mean 'score'"),
        ({"score": None}, "Name the score with --score"),
        ({"genes": "CD274"}, "need --expression"),
        ({"time": "days", "event": "stage"}, "not known as an event"),
        ({"time": "days", "event": "status", "adjust": "score"}, "other than the score"),
        ({"expression": pd.DataFrame({"gene": ["TP53"], "S1": [1]})}, "Only 0 patients have both"),
    ],
)
def test_bad_input_is_named(table, tmp_path, options, message):
    with pytest.raises(pylorus.PylorusError, match=message):
        pylorus.associate(table, output=tmp_path, **{"score": "score"} | options)


@pytest.mark.parametrize("given", [False, True])
def test_a_cohorts_headings_do_not_clash_with_a_runs(table, tmp_path, no_figures, given):
    cohort, run = tmp_path / "cohort.csv", tmp_path / "run"
    own = table[["patient"]].assign(Time=table["days"], event=table["status"], site=[*"AB"] * 40)
    own.assign(stain="H&E").to_csv(cohort, index=False)
    write_source(run, cohort, {})
    scores = table[["patient"]].assign(target="Time", method="auto", fold=1, risk_group="low")
    scores = scores.assign(time=table["days"], event=table["status"] == "1:DECEASED")
    stains = (scores.assign(stain=name, risk=table["score"]) for name in ("none", "macenko"))
    pd.concat(stains).to_csv(run / "predictions.csv", index=False)
    options = {"time": "time", "event": "event"} | ({"clinical": cohort} if given else {})
    result = pylorus.associate(run, output=tmp_path / "out", against="site", **options)
    assert result.tables["cox"][["patients", "events"]].iloc[0].tolist() == [80, 60]
    assert result.tables["groups"]["group"].tolist() == ["A", "B"]


def test_one_extreme_value_does_not_flatten_a_scatter_plot(table):
    plain = figures.scatter(table["score"], table["til"])
    extreme = figures.scatter(table["score"], table["til"].where(table.index > 0, 400))
    assert [figure.axes[0].get_xscale() for figure in (plain, extreme)] == ["linear", "asinh"]
