"""`associate`: what a score goes with, in survival, clinical columns, immune cells and genes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

import pandas as pd

from pylorus import __version__
from pylorus.cohort.columns import find_column, numbers
from pylorus.cohort.covariates import select_covariates
from pylorus.cohort.ids import patient_key
from pylorus.cohort.labels import one_spelling, per_patient
from pylorus.cohort.roles import ROLES
from pylorus.cohort.standard import is_standard
from pylorus.cohort.survival import read_survival, with_named_event
from pylorus.cohort.terms import as_measure, as_risk_factor
from pylorus.core.errors import PylorusError, listing, unknown
from pylorus.core.files import write_csv
from pylorus.core.options import Names, PathArg, TableArg, TableOptions, refuse_unknown, split_names
from pylorus.core.output import REPORT_FILES, results_folder
from pylorus.core.result import Exclusion, Result, folder_of, write_excluded
from pylorus.omics.expression import read_log_expression
from pylorus.omics.gene_sets import read_gmt
from pylorus.omics.matrix import by_patient, gene_symbol
from pylorus.report.association import Analysis
from pylorus.report.association.columns import column_analysis
from pylorus.report.association.genes import gene_analysis, gene_set_analysis, immune_analysis
from pylorus.report.association.scores import Scores
from pylorus.report.association.survival import survival_analysis
from pylorus.report.cohort import counted_findings
from pylorus.report.page import Findings, Section, Text, write_report
from pylorus.report.sites import GROUPINGS
from pylorus.results.scores import (
    is_run,
    read_scores,
    run_exclusions,
    seen_sentence,
    with_run_cohort,
    with_unknown_status,
)
from pylorus.workflows.associate.patient_scores import (
    PREDICTION_COLUMNS,
    one_model,
    patient_scores,
    score_column,
)

MAX_FACTORS = 30
_FEWEST_PATIENTS = 5
_LIKE_AN_ID = 100_000  # Whole numbers so large are phone or record numbers, or dates.


@dataclass(frozen=True, kw_only=True, repr=False)
class Associated(Result):
    report: Path
    tables: dict[str, pd.DataFrame]
    metrics: dict[str, Any]


def associate(
    source: TableArg | Result,
    score: str | None = None,
    output: PathArg = "pylorus-associate",
    *,
    time: str | None = None,
    event: str | None = None,
    adjust: Names | None = None,
    cut: float | None = None,
    age_cut: float | None = None,
    group_stages: bool = False,
    against: Names | None = None,
    expression: TableArg | None = None,
    genes: Names | None = None,
    signature: TableArg | None = None,
    gene_sets: PathArg | None = None,
    gene_cut: float | None = None,
    target: str | None = None,
    method: str | None = None,
    **options: Unpack[TableOptions],
) -> Associated:
    """Relate a run's held-out scores, or a column of any table, to all that is known of patients."""
    refuse_unknown(options, TableOptions)
    if (time is None) != (event is None) or (time is None and (adjust or cut is not None)):
        raise PylorusError("Survival, and so --adjust and --cut, needs both --time and --event.")
    if expression is None and (genes or gene_sets or signature is not None):
        raise PylorusError("--genes, --signature and --gene-sets need --expression.")
    if gene_cut is not None and not 0 < gene_cut < 1:
        raise PylorusError(f"--gene-cut is a correlation between 0 and 1, not {gene_cut:g}.")
    rows, excluded, choice = _read(given := folder_of(source), options, target, method)
    name = score_column(rows, score)
    has_score = numbers(rows[name]).notna()
    unscored = set(rows["patient"]) - set(rows["patient"][has_score])
    excluded += [Exclusion(patient, "No score.", False) for patient in sorted(unscored)]
    rows = rows[has_score]
    if rows["patient"].nunique() < _FEWEST_PATIENTS or numbers(rows[name]).nunique() < 2:
        raise PylorusError(f"'{name}' must vary, over at least {_FEWEST_PATIENTS} patients.")
    scores, origin = patient_scores(rows, name)
    origin = f"{origin} {choice}".strip()

    analysis, used = Analysis(), [name]
    if time and event:
        rows, event = with_named_event(rows, event)
        used += [find_column(rows, time), event]
        analysis += _survival(scores, rows, used, adjust, cut, age_cut, group_stages)
    analysis += _columns(scores, rows, against, adjust, used)
    if expression is not None:
        analysis += _expression(scores, expression, genes, signature, gene_sets, gene_cut)
    if not analysis.tables:
        raise PylorusError(
            f"There is nothing to relate '{scores.name}' to. Name columns with --against, or give "
            "--time and --event, or --expression."
        )

    findings = Findings(summary=seen_sentence(excluded)) + analysis.findings
    findings += counted_findings(len(scores.values), excluded, "patient") + _methods(origin)
    excluded += analysis.excluded
    tables = analysis.tables | {"scores": scores.values.reset_index()}
    output = Path(output).expanduser()
    written = [*REPORT_FILES, *(f"{name}.csv" for name in tables)]
    with results_folder(output, written, sources=[given]) as staging:
        for name, table in tables.items():
            write_csv(staging / f"{name}.csv", table)
        write_excluded(staging, excluded)
        write_report(staging, f"What goes with {scores.name}", findings, origin)
    return Associated(
        summary=f"{findings.summary}\nReport: {output / 'report.html'}",
        output=output,
        excluded=tuple(excluded),
        report=output / "report.html",
        tables=tables,
        metrics=findings.numbers(),
    )


def _read(
    source: TableArg, options: TableOptions, target: str | None, method: str | None
) -> tuple[pd.DataFrame, list[Exclusion], str]:
    """One model's rows. A run brings the columns of its own tables, and --clinical adds to them."""
    if not is_run(source):
        read = read_scores(source, options, target)
        rows, choice = one_model(read.rows, method)
        return rows, list(read.excluded), choice
    read = read_scores(source, {"files": options["files"]} if "files" in options else {}, target)
    rows, choice = one_model(read.rows, method)
    rows = with_unknown_status(rows, run := Path(source))
    unscored = [] if rows.get("truth", rows["id"]).isna().any() else run_exclusions(run, rows)
    rows = with_run_cohort(rows, run, options)
    return rows, [*read.excluded, *unscored], choice


def _of_patients(rows: pd.DataFrame, name: str) -> pd.Series:
    return per_patient(one_spelling(rows[name]), rows["patient"])


def _survival(
    scores: Scores,
    rows: pd.DataFrame,
    used: list[str],
    adjust: Names | None,
    cut: float | None,
    age_cut: float | None,
    group_stages: bool,
) -> Analysis:
    _, time, event = used
    patients = pd.DataFrame({name: _of_patients(rows, name) for name in (time, event)})
    follow_up, unusable = read_survival(patients.assign(id=patients.index), time, event)
    names = select_covariates(rows, adjust or ())
    if set(names) & set(used) or len(names) > MAX_FACTORS:
        raise PylorusError(
            f"--adjust takes up to {MAX_FACTORS} columns, other than the score, time and event."
        )
    factors = {
        name: as_risk_factor(_of_patients(rows, name), age_cut, group_stages) for name in names
    }
    left_out = tuple(
        Exclusion(one.id, f"Survival only: {one.reason}", one.failed) for one in unusable
    )
    adjusters = pd.DataFrame(factors, scores.values.index)
    analysis = survival_analysis(scores, follow_up, adjusters, time, cut)
    return analysis + Analysis(excluded=left_out)


def _columns(
    scores: Scores, rows: pd.DataFrame, against: Names | None, adjust: Names | None, used: list[str]
) -> Analysis:
    """The columns asked for, or else the measurements, the standard columns and those in use."""
    ours = PREDICTION_COLUMNS if "method" in rows else ()
    skipped = {*ROLES, *ours, *used}
    others = [name for name in rows if name not in skipped and not name.startswith("prob_")]
    in_use = {*select_covariates(rows, adjust or ()), *rows.get("target", ())}
    measures, across_sites = {}, {}
    for name in select_covariates(rows, against) if against else others:
        try:
            measure = as_measure(_of_patients(rows, name))
        except PylorusError:
            if against:
                raise
            continue
        if name in GROUPINGS:  # Within a site, the score cannot be set against the site.
            unplaced = rows.drop(columns=list(GROUPINGS), errors="ignore")
            across_sites[name] = patient_scores(unplaced, used[0])[0]
            measure = measure.astype("category")
        if measure.groupby(across_sites.get(name, scores).stratum).nunique().max() > 1:
            if against or name in in_use or is_standard(name) or _is_measurement(measure):
                measures[name] = measure
        elif against:
            raise PylorusError(
                f"Column '{name}' does not vary among patients of the same fold and site, who alone "
                "can be compared."
            )
    passed_over = 0 if against else len(others) - len(measures)
    if not measures:
        return Analysis()
    return column_analysis(scores, pd.DataFrame(measures), passed_over, across_sites)


def _is_measurement(measure: pd.Series) -> bool:
    if measure.dtype != float:
        return False
    return bool((measure % 1 > 0).any() or measure.abs().max() < _LIKE_AN_ID)


def _expression(
    scores: Scores,
    source: TableArg,
    genes: Names | None,
    signature: TableArg | None,
    gene_sets: PathArg | None,
    gene_cut: float | None,
) -> Analysis:
    sets = read_gmt(Path(gene_sets)) if gene_sets else None
    reference = None if signature is None else read_log_expression(signature)
    everyone = by_patient(read_log_expression(source)).dropna(axis=1, how="all")
    spelling = {patient_key(name): name for name in scores.values.index}
    matrix = everyone.rename(columns=lambda name: spelling.get(patient_key(name), name))
    patients = scores.values.index
    known = patients[patients.isin(matrix.columns)]
    if len(known) < _FEWEST_PATIENTS:
        raise PylorusError(
            f"Only {len(known)} patients have both a score and expression. The scores are of "
            f"{listing(patients, 3)}; the expression table has {listing(everyone.columns, 3)}."
        )
    if len(twice := known.intersection(matrix.columns[matrix.columns.duplicated()])):
        raise PylorusError(f"The expression table has {listing(twice)} twice. Keep one of each.")
    matrix = matrix[known]
    named = list(dict.fromkeys(map(gene_symbol, split_names(genes))))
    if absent := [gene for gene in named if gene not in matrix.index]:
        raise unknown("measured gene", absent[0], matrix.index)

    analysis = gene_analysis(scores.of(known), matrix, named)
    if sets:
        analysis += gene_set_analysis(analysis.tables["genes"], sets, gene_cut)
    if reference is not None:
        from pylorus.omics.immune import base_scores

        shared = len(matrix.index.intersection(reference.index))
        analysis += immune_analysis(scores.of(known), base_scores(matrix, reference), shared)
    without = patients.difference(known)
    left_out = tuple(Exclusion(name, "Genes only: No expression.", False) for name in without)
    return analysis + Analysis(excluded=left_out)


def _methods(origin: str) -> Findings:
    text = (
        f"Analysed with Pylorus {__version__}. {origin} Tests are two-sided, but for "
        "over-representation. Each family of tests is corrected by Benjamini and Hochberg's method, "
        "and no cut of the score was searched for. Associations do not show cause."
    )
    return Findings([Section("Methods", [Text(text, "quote")])])
