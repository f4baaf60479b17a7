"""The leading AUC of `auto` on real TCGA-STAD features, over five seeds and both kinds of fold.

python benchmarks/accuracy_tcga.py DATA [ebv|til|stage]...
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from pylorus.cohort.cohort import read_cohort
from pylorus.engine.store import Store
from pylorus.learn.folds import make_folds
from pylorus.learn.targets import Request
from pylorus.learn.validation import validate
from pylorus.methods.auto import Auto
from pylorus.methods.base import Setup
from pylorus.report.classification.cases import read_models


def above_median(column):
    values = pd.to_numeric(column)
    return (values > values.median()).map({True: "yes", False: "no"}).where(values.notna())


def is_stage_one(column):
    early = ("stage i", "stage ia", "stage ib")
    return column.map(lambda stage: "yes" if stage in early else "no", na_action="ignore")


TARGETS = {
    "ebv": lambda rows: rows["ebv"],
    "til": lambda rows: above_median(rows["til_percent"]),
    "stage": lambda rows: is_stage_one(rows["stage"]),
}


def main(data, *names):
    for name in names or TARGETS:
        rows = read_cohort(Path(data) / "tcga-stad" / "cohort.csv").rows
        rows, store = rows.assign(label=TARGETS[name](rows)), Store({})
        for split in ("patient", "site"):
            aucs = []
            for seed in range(5):
                method = Auto(Setup(seed=seed))
                (cases,), _ = method.tasks(rows, Request(("label",)), store)
                folds = make_folds(cases, seed=seed, split=split)
                found = validate(method, cases, folds, None, store).predictions
                (model,) = read_models(found.assign(method="auto"), cases.target.classes, seed)
                aucs.append(model.auc.value)
            print(f"{name}, {split} folds: {np.mean(aucs):.3f} {np.round(aucs, 3)}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
