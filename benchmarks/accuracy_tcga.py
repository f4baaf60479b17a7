"""The report's leading AUC on real TCGA features, as a table of tasks and models.

    python benchmarks/accuracy_tcga.py DATA [--tasks stomach-ebv ...] [--split patient] [--seeds 5]

To score an earlier `auto`, put that commit's `src` on PYTHONPATH. Results are in accuracy_tcga.md.
"""

import argparse

import numpy as np
from tcga_tasks import TASKS, labelled_rows

from pylorus.engine.store import Store
from pylorus.learn.ensemble.linear_heads import Ridge
from pylorus.learn.folds import make_folds
from pylorus.learn.targets import Request
from pylorus.learn.validation import validate
from pylorus.methods.attention import Attention
from pylorus.methods.auto import Auto
from pylorus.methods.base import Setup
from pylorus.report.classification.cases import read_models


class PlainRidge(Auto):
    def estimators(self, evidence, training, store):
        return [Ridge(("mean",))]


MODELS = {"auto": Auto, "ridge": PlainRidge, "attention": Attention}


def leading_auc(model, rows, store, seed, options):
    method = MODELS[model](Setup(seed=seed))
    (cases,), _ = method.tasks(rows, Request(("label",)), store)
    folds = make_folds(cases, options.folds, seed=seed, split=options.split)
    found = validate(method, cases, folds, None, store).predictions
    (scored,) = read_models(found.assign(method=model), cases.target.classes, seed)
    return scored.auc.value


def print_row(name, aucs):
    print(f"| {name} |", *(f"{auc:.4f} |" for auc in aucs), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--split", choices=["site", "patient"], default="site")
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--seeds", type=int, default=1)
    options = parser.parse_args()

    print("| Task |", *(f"{model} |" for model in options.models))
    print("|---" * (len(options.models) + 1) + "|")
    table, store = [], Store({})
    for task in options.tasks:
        rows = labelled_rows(options.data, task)
        aucs = [
            [leading_auc(model, rows, store, seed, options) for model in options.models]
            for seed in range(options.seeds)
        ]
        table.append(np.mean(aucs, axis=0))
        print_row(task, table[-1])
    print_row("Mean", np.mean(table, axis=0))


if __name__ == "__main__":
    main()
