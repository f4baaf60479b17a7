from pathlib import Path
from typing import Annotated, Any

import typer

import pylorus
from pylorus.cli.commands.predict import MODELS
from pylorus.cli.options import BUDGET, CLUSTER, CT, RUNTIME, TABLES, WITHIN, Group, Output, command
from pylorus.core.result import Result

TRUTH: Group = (
    "The truth",
    {
        "truth": (str, "The column of labels, if it is not named as in training."),
        "time": (str, "For survival: the column of times, if it is not named as in training."),
        "event": (str, "For survival: the column of events, or as in status=2."),
        "prevalence": (float, "The true share of positives, if the cohort is enriched."),
    },
)
STAINS: Group = (
    "Reading pixels",
    {
        "stain": (str, "Normalisers to try the model under, as in none,macenko,two-stage."),
        "stain_reference": (Path, "An image, slide or trained normaliser for them to match."),
    },
)


@command(MODELS, TRUTH, TABLES, STAINS, BUDGET, WITHIN, RUNTIME, CT, CLUSTER)
def validate(
    run: Annotated[Path, typer.Argument(help="A run, or one of its model folders.")],
    cohorts: Annotated[list[Path], typer.Argument(help="One or more labelled cohort tables.")],
    output: Output = Path("pylorus-validate"),
    recalibrate: Annotated[
        bool, typer.Option("--recalibrate", help="Also save a copy that is adapted to the cohort.")
    ] = False,
    **options: Any,
) -> Result:
    """Test a trained model, unchanged, on labelled cohorts from elsewhere."""
    return pylorus.validate(run, cohorts, output, recalibrate=recalibrate, **options)
