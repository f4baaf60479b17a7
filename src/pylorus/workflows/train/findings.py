"""The tables and findings of a finished run."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from pylorus.cohort.columns import try_numbers
from pylorus.cohort.standard import is_standard
from pylorus.core.errors import PylorusError
from pylorus.core.result import Exclusion
from pylorus.engine.store import Store
from pylorus.learn.cases import Cases
from pylorus.learn.cohort_facts import any_synthetic
from pylorus.learn.folds import Folds, sites_of
from pylorus.learn.outcomes import Target
from pylorus.learn.validation import TEST_FOLD, Validation
from pylorus.omics.pathways import caveat_for
from pylorus.report.classification import classification_findings
from pylorus.report.cohort import characteristics_findings, counted_findings, tsne_findings
from pylorus.report.models import CROSS_VALIDATION, NEW_SITE, Design, by_design
from pylorus.report.page import Findings
from pylorus.report.sites import GROUPINGS, who_was_compared
from pylorus.report.survival import survival_findings
from pylorus.report.unusual import with_unusual
from pylorus.results.scores import in_column_order
from pylorus.slides.scanners import scanners_of
from pylorus.workflows.train.methods_text import methods_findings
from pylorus.workflows.train.plan import Finished, Job

_MOST_DESCRIBED = 60
SYNTHETIC = "These slides are synthetic: they show that the software works, not that a model does."


@dataclass(frozen=True)
class Run:
    models: Sequence[Finished]
    folds: dict[str, Folds]
    excluded: Sequence[Exclusion]
    prevalence: float | None
    seed: int
    #: The columns that the user chose or that a model used. With standard ones, these may be shown.
    chosen: Sequence[str]
    store: Store

    @cached_property
    def rows(self) -> pd.DataFrame:
        """Every row that counted towards some model, with its scanner."""
        each = (cases.rows for job, *_ in self.models for cases in job.cohorts)
        rows = pd.concat(each).drop_duplicates("id")
        return rows.assign(scanner=scanners_of(rows, self.store))

    @cached_property
    def predictions(self) -> pd.DataFrame:
        table = pd.concat(self.predictions_of(job, result) for job, result, _ in self.models)
        return in_column_order(table)

    def predictions_of(self, job: Job, result: Validation) -> pd.DataFrame:
        table = result.predictions.assign(
            target=job.cases.target.name, method=job.method.title, stain=job.stain
        )
        if self.rows["scanner"].nunique() > 1:
            scanners = pd.concat(self.groups(each)["scanner"] for each in job.cohorts)
            table["scanner"] = table["id"].map(scanners[~scanners.index.duplicated()])
        return table

    def groups(self, cases: Cases) -> pd.DataFrame:
        """Each case's site and scanner, by id."""
        with_scanner = replace(cases, rows=self.rows)
        groups = with_scanner.values([name for name in GROUPINGS if name in self.rows])
        return groups.set_axis(cases.table["id"].to_numpy())


def run_findings(run: Run) -> tuple[str, Findings]:
    """The report's title and contents: every target's answer, then who and how."""
    targets = list(dict.fromkeys(job.cases.target for job, *_ in run.models))
    answers = background = Findings()
    for target in targets:
        models = [each for each in run.models if each.job.cases.target == target]
        answer = _performance(run, target, models)
        methods = methods_findings(
            models, run.folds[target.name], _compared(answer, target, models[0]), run.seed
        )
        answers += answer + Findings(summary=caveat_for(target.name))
        background += _cohort(run, models) + methods
    # A row that lacks one of several targets still counted.
    left_out = {item.id: item for item in run.excluded if item.id not in run.rows.index}
    counted = counted_findings(len(run.rows), list(left_out.values()))
    answers = with_unusual_cases(answers, run.predictions)
    if any_synthetic(run.rows["scanner"]):
        answers = Findings(summary=SYNTHETIC) + answers
    return ", ".join(target.name for target in targets), answers + counted + background


def with_unusual_cases(answers: Findings, predictions: pd.DataFrame) -> Findings:
    for design, rows in by_design(predictions):
        who = "held-out patient" if design is CROSS_VALIDATION else "test patient"
        who = f"'{design.cohort}' {who}" if design.cohort else who
        answers = with_unusual(answers, rows, who)
    return answers


def performance_findings(
    predictions: pd.DataFrame, target: Target, unit: str, prevalence: float | None, seed: int
) -> Findings:
    """Regions have none here: their method's account is the whole result."""
    if target.kind == "survival":
        return survival_findings(predictions)
    if target.kind != "classes":
        return Findings()
    return classification_findings(
        predictions, target.classes, prevalence=prevalence, seed=seed, unit=unit
    )


def characteristics_of(cases: Cases, chosen: Sequence[str]) -> Findings:
    """The standard columns and those `chosen`, where each case is a patient."""
    target = cases.target
    if cases.table["patient"].duplicated().any():
        return Findings()
    shown = dict.fromkeys([*filter(is_standard, cases.rows), *chosen])
    columns = [name for name in shown if name != target.name][:_MOST_DESCRIBED]
    table = pd.DataFrame(dict(_describable(cases.values(columns))), cases.table.index)
    return characteristics_findings(table, target.outcome.strata(cases.table), target.name)


def _performance(run: Run, target: Target, models: Sequence[Finished]) -> Findings:
    cases = models[0].job.cases
    predictions = pd.concat(
        (
            run.predictions_of(job, each).assign(instability=each.instability)
            for job, each, _ in models
        ),
        ignore_index=True,
    )
    if "site" in predictions:
        is_new = ~predictions["site"].isin(sites_of(cases).dropna())
        predictions[NEW_SITE] = is_new.where(predictions["fold"] == TEST_FOLD)
    findings = performance_findings(predictions, target, cases.unit, run.prevalence, run.seed)
    return sum((each.account.findings for each in models), findings)


def _compared(answer: Findings, target: Target, model: Finished) -> dict[Design, str]:
    numbers = answer.metrics.get("targets", {}).get(target.name, {})
    return {
        design: who_was_compared(
            next(iter(numbers[design.key]["models"].values()))["compared_within"]
        )
        for design, _ in by_design(model.validation.predictions)
        if design.key in numbers and target.outcome.statistic
    }


def _cohort(run: Run, models: Sequence[Finished]) -> Findings:
    cases, findings = models[0].validation.cases, Findings()
    target = cases.target
    if not target.outcome.statistic:
        return findings
    outcome = target.outcome.strata(cases.table)
    findings += characteristics_of(cases, run.chosen)
    vectors = next((a.vectors for *_, a in models if a.vectors is not None), None)
    if vectors is not None and len(vectors) == len(cases):
        colours = run.groups(cases).reset_index(drop=True)
        colours.insert(0, target.name, outcome, allow_duplicates=True)
        findings += tsne_findings(np.asarray(vectors), colours, f"{target.name} cases", run.seed)
    return findings


def _describable(table: pd.DataFrame) -> Iterator[tuple[str, pd.Series]]:
    """As numbers where all are. A fault in a column that no model used must not cost the run."""
    for name, column in table.items():
        with suppress(PylorusError):
            numbers = try_numbers(column)
            yield str(name), numbers if numbers.count() == column.count() else column
