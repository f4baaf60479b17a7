"""Do the reports' claims hold? Simulated cohorts of known truth, through the whole command.

python benchmarks/validity.py [--cohorts 200] [--whole] [WORD]...

Only rows whose name has one of the words are run. With --whole, the calibration rows train
their own networks on the stored features, which is slow. Figures are not drawn. Seeds start at 1,000, apart
from those that the tests use.
"""

import argparse
import tempfile
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from scipy.special import logit
from scipy.stats import norm
from threadpoolctl import threadpool_limits
from validity_methods import METHODS, held_out_predictions, patched

import pylorus
from pylorus.report.page import Findings

SIX_SITES = [(50, share) for share in np.linspace(0.1, 0.6, 6)]
THREE_SITES = [(100, share) for share in (0.1, 0.35, 0.6)]
ONE_CLASS_SITES = [(12, share) for share in (0, 1) * 10]
ONE_MIXED_SITE = [(100, 0), (200, 0.5)]
RARE = [(150, 0.08)]
UNEQUAL_SITES = [(33, 0.06)] * 5 + [(2, 0.5)] * 20


def cohort(random, sites, auc=0.5, features=20, site_effect=0.0):
    """`sites` are (patients, prevalence). The best possible score has this `auc` within a site."""
    site = np.repeat(np.arange(len(sites)), [size for size, _ in sites])
    positive = np.concatenate([np.arange(size) < round(size * share) for size, share in sites])
    values = random.normal(size=(len(site), features))
    values += site_effect * random.normal(size=(len(sites), features))[site]
    values += positive[:, None] * separation(auc) / np.sqrt(features)
    table = pd.DataFrame(values).add_prefix("f")
    table.insert(0, "patient", [f"P{number}" for number in random.permutation(len(site))])
    table["ebv"] = np.where(positive, "positive", "negative")
    return table.assign(site=[f"S{each}" for each in site]) if len(sites) > 1 else table


def separation(auc):
    return np.sqrt(2) * norm.ppf(auc)


def with_survival(random, table, log_hazard):
    """Exponential times, of which about a third are censored."""
    event, censoring = random.exponential(np.exp(-log_hazard)), random.exponential(2, len(table))
    return table.assign(days=1000 * np.minimum(event, censoring), died=1 * (event < censoring))


def hazard_by_site(table):
    """Up to fivefold, rising with the site's prevalence."""
    site = table["site"].str[1:].astype(int)
    return (1.6 * (site / site.max() - 0.5)).to_numpy()


def leading(result, target):
    return result.metrics["targets"][target]["cross_validation"]["models"]["auto"]


def verdict(estimate, truth):
    low, value, high = (estimate[end] for end in ("low", "value", "high"))
    return {
        "mean": value,
        "error": value - truth,
        "covered": low <= truth <= high,
        "width": high - low,
    }


def classify(random, folder, sites, auc=0.5, **kind):
    run = pylorus.train(cohort(random, sites, auc, **kind), "ebv", folder, covariates="f*")
    found = leading(run, "ebv")
    return verdict(found["auc"], auc) | {"above chance": found["better_than_chance"]}


def classify_with_many_features(random, folder, features=40, auc=0.8):
    """So many features are learnt only in part, so the truth is that of the models themselves."""
    table = cohort(random, SIX_SITES, auc, features)
    run = pylorus.train(table, "ebv", folder, covariates="f*")
    truths = []
    for _, own in run.predictions.merge(table, on="patient").groupby("fold"):
        # A fold's model is linear, so its weights, and its true AUC, follow from its scores.
        design = own.filter(regex=r"^f\d").assign(intercept=1)
        weights = np.linalg.lstsq(design, logit(own["prob_positive"]))[0][:-1]
        aligned = weights.sum() / np.linalg.norm(weights) / np.sqrt(features)
        truths += [norm.cdf(aligned * norm.ppf(auc))] * len(own)
    return verdict(leading(run, "ebv")["auc"], np.mean(truths))


def survive(random, folder, site_effect):
    """The run's own tests, and those of `associate` on the very outcome that it learnt."""
    table = cohort(random, SIX_SITES, site_effect=site_effect)
    with_survival(random, table, hazard_by_site(table)).to_csv(
        path := folder / "c.csv", index=False
    )
    outcome = {"time": "days", "event": "died"}
    run = pylorus.train(path, output=folder / "run", covariates="f*", **outcome)
    found = leading(run, "days")
    linked = pylorus.associate(run, output=folder / "linked", against="ebv", **outcome)
    return verdict(found["concordance"], 0.5) | {
        "above chance": found["better_than_chance"],
        "log-rank": found["log_rank"]["p"] < 0.05,
        **{f"associate: {name}": each for name, each in significant(linked).items()},
    }


def associate_noise(random, folder, site_effect):
    table = cohort(random, SIX_SITES, site_effect=site_effect)
    table = with_survival(random, table, hazard_by_site(table))
    table["til"] = hazard_by_site(table) + random.normal(size=len(table))
    table.to_csv(path := folder / "c.csv", index=False)
    run = pylorus.train(path, "ebv", folder / "run", covariates="f*")
    outcome = {"time": "days", "event": "died"}
    return significant(pylorus.associate(run, output=folder / "out", against="til,ebv", **outcome))


def associate_adjusted(random, folder, patients=400):
    """Age and stage set the hazard. The score follows them, and adds nothing."""
    age, stage = random.normal(65, 11, patients), random.integers(1, 5, patients)
    risk = 0.05 * (age - 65) + 0.6 * (stage - 2.5)
    table = pd.DataFrame({"patient": np.arange(patients), "age": age.round()})
    table["stage"] = np.array(["I", "II", "III", "IV"])[stage - 1]
    table["score"] = risk + random.normal(0, 0.5, patients)
    options = {"time": "days", "event": "died", "adjust": "age,stage", "against": "age"}
    found = pylorus.associate(with_survival(random, table, risk), "score", folder, **options)
    first = found.tables["cox"].drop_duplicates("model").set_index("model")["p"] < 0.05
    return {"Cox, cut": first["adjusted"], "Cox, uncut": first["adjusted, score uncut"]}


def significant(result):
    cox, columns = result.tables["cox"]["p"], result.tables["columns"].set_index("column")["p"]
    tests = {"log-rank": result.metrics["survival"]["log_rank"]["p"]}
    tests |= {"Cox, cut": cox[0], "Cox, uncut": cox[1]} | columns.to_dict()
    return {name: p < 0.05 for name, p in tests.items()}


def calibrate(random, folder, method, sites, whole=False):
    table = cohort(random, sites, auc=0.8, features=4)
    positive, probability = held_out_predictions(method, table, random, whole)
    gap = probability.mean() - positive.mean()
    return {
        "observed": positive.mean(),
        "mean probability": probability.mean(),
        "within 0.03": abs(gap) <= 0.03,
        "Brier against a constant's": np.mean((probability - positive) ** 2) / positive.var(),
    }


SIMULATIONS = {
    "noise, 150 patients": partial(classify, sites=[(150, 0.3)]),
    "noise, six sites": partial(classify, sites=SIX_SITES),
    "noise, three sites, site-only features": partial(classify, sites=THREE_SITES, site_effect=1),
    "noise, six sites, site-only features": partial(classify, sites=SIX_SITES, site_effect=1),
    "noise, sites that cannot be held out": partial(classify, sites=ONE_MIXED_SITE, site_effect=1),
    "noise, 20 sites of one class each": partial(classify, sites=ONE_CLASS_SITES, site_effect=1),
    "noise, 12 patients": partial(classify, sites=[(12, 0.5)]),
    "signal of 0.70, six sites": partial(classify, sites=SIX_SITES, auc=0.7, features=5),
    "signal in 40 features, six sites": classify_with_many_features,
    "survival, noise, six sites": partial(survive, site_effect=0),
    "survival, site-only features": partial(survive, site_effect=1),
    "associate, noise, six sites": partial(associate_noise, site_effect=0),
    "associate, site-only features": partial(associate_noise, site_effect=1),
    "associate, no effect beyond age and stage": associate_adjusted,
} | {
    f"calibration, {method}, {name}": partial(calibrate, method=method, sites=sites)
    for method in METHODS
    for name, sites in (("8%", RARE), ("unequal sites", UNEQUAL_SITES))
}


def without_figures():
    """Figures take most of a small run's time, and hold no number."""
    blank = mock.Mock(return_value=mock.Mock(get_figwidth=lambda: 1))
    charts = "roc precision_recall calibration decision confusion"
    drawn = [f"classification.figures.{name}" for name in charts.split()]
    drawn += [f"association.figures.{name}" for name in ("forest", "scatter", "boxes")]
    stand_ins = {f"pylorus.report.{name}": blank for name in drawn} | {
        "pylorus.report.kaplan_meier._figure": lambda *_: (blank(), []),
        "pylorus.report.style.render": lambda figure: (b"", b""),
        "pylorus.workflows.train.findings.tsne_findings": lambda *_: Findings(),
        "pylorus.results.scores.note": lambda text: None,
    }
    return patched(stand_ins)


def simulate(simulation, seed):
    with without_figures(), threadpool_limits(1), tempfile.TemporaryDirectory() as folder:
        return simulation(np.random.default_rng(seed), Path(folder))


def summarise(results):
    """The mean of each figure, and how wide an interval the results' own spread would need."""
    figures = defaultdict(list)
    for result in results:
        for name, value in result.items():
            figures[name].append(value)
    summary = {name: float(np.mean(values)) for name, values in figures.items()}
    if "width" in summary:
        summary["width needed"] = (
            2 * norm.ppf(0.975) * float(np.sqrt(np.mean(np.square(figures["error"]))))
        )
        del summary["error"]
    return summary


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--cohorts", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--whole", action="store_true")
    asked = parser.parse_args()
    seeds = range(asked.first_seed, asked.first_seed + asked.cohorts)
    with ProcessPoolExecutor(asked.workers) as pool:
        for name, simulation in SIMULATIONS.items():
            if any(word in name for word in asked.words):
                if asked.whole and name.startswith("calibration"):
                    simulation = partial(simulation, whole=True)
                summary = summarise(pool.map(partial(simulate, simulation), seeds))
                figures = "; ".join(f"{key} {value:.3f}" for key, value in summary.items())
                print(f"{name}: {figures}", flush=True)


if __name__ == "__main__":
    main()
