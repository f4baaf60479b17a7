from pathlib import Path
from typing import Annotated, Any

import typer

import pylorus
from pylorus.cli.options import (
    BUDGET,
    CLUSTER,
    CT,
    RUNTIME,
    TABLES,
    TILES,
    WITHIN,
    CohortPath,
    Group,
    Output,
    command,
)
from pylorus.core.result import Result

LEARNING: Group = (
    "What to learn",
    {
        "target": (str, "The columns to predict, as in ebv,msi."),
        "time": (str, "For survival: the column of times."),
        "event": (str, "For survival: the column of events, or as in status=2."),
        "positive": (str, "The positive class, where it is not plain."),
        "covariates": (str, "Columns to use as inputs too, as in 'age,sex'. Globs are allowed."),
        "method": (str, "One or more methods to compare. The default is auto."),
        "config": (Path, "A TOML file of the methods' finer settings."),
    },
)
VALIDATION: Group = (
    "Validation",
    {
        "folds": (int, "How many folds. The default is 5."),
        "repeats": (int, "How many times to deal the folds. The default is 1."),
        "seed": (int, "The default is 0."),
        "split": (str, "patient or site. By default, site wherever the classes allow."),
        "test": (list[Path], "An external cohort to score the final model on. May be repeated."),
        "test_clinical": (list[Path], "As --clinical, once for each --test. Give - for none."),
        "test_files": (list[Path], "As --files, once for each --test. Give - for none."),
        "test_where": (str, "Rows to hold out as a test cohort, as in site=Seoul."),
        "prevalence": (float, "The true share of positives, if the cohort is enriched."),
        "describe": (str, "Columns to describe in the report, besides age, sex and stage."),
    },
)


@command(LEARNING, VALIDATION, TABLES, TILES, BUDGET, WITHIN, RUNTIME, CT, CLUSTER)
def train(
    cohort: CohortPath,
    output: Output = Path("pylorus-run"),
    cross_validate: Annotated[
        bool,
        typer.Option(help="With a test cohort, it may be skipped.", rich_help_panel="Validation"),
    ] = True,
    **options: Any,
) -> Result:
    """Train and validate models, and write a report."""
    return pylorus.train(cohort, output=output, cross_validate=cross_validate, **options)
