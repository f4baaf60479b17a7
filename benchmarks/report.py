"""Time the report on synthetic scores: python benchmarks/report.py"""

import tempfile
from pathlib import Path
from time import process_time

import numpy as np
import pandas as pd
from scipy.special import softmax

from pylorus.report.classification import classification_findings
from pylorus.report.cohort import tsne_findings
from pylorus.report.page import write_report

PATIENTS = 310
generator = np.random.default_rng(0)


def predictions(cases: int, classes: list[str], method: str) -> pd.DataFrame:
    case = np.arange(cases)
    truth, patient = case % len(classes), case * PATIENTS // cases
    scores = softmax(generator.normal(size=(cases, len(classes))) + np.eye(len(classes))[truth], 1)
    return pd.DataFrame(scores, columns=[f"prob_{name}" for name in classes]).assign(
        id=case,
        patient=patient,
        target="target",
        method=method,
        fold=patient % 5,
        truth=np.array(classes)[truth],
        predicted=np.array(classes)[scores.argmax(axis=1)],
        ruled_out=scores[:, 1] < 0.2,
    )


def report(cases: int, classes: list[str], methods: list[str]) -> None:
    table = pd.concat([predictions(cases, classes, method) for method in methods])
    groups = pd.DataFrame({"site": np.arange(cases) * 20 // cases})
    start = process_time()
    findings = classification_findings(table.join(groups, on="id"), classes)
    findings += tsne_findings(generator.normal(size=(PATIENTS, 384)), groups[:: cases // PATIENTS])
    with tempfile.TemporaryDirectory() as folder:
        write_report(Path(folder), "Benchmark", findings)
    seconds = process_time() - start
    print(f"{cases:,} cases, {len(classes)} classes, {len(methods)} methods: {seconds:.1f} CPU s")


if __name__ == "__main__":
    report(PATIENTS, ["no", "yes"], ["first", "second"])
    report(1_000_000, ["a", "b", "c"], ["first"])
