from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import pylorus
from pylorus.cli.options import TABLES, Group, Output, command
from pylorus.core.result import Result

MODEL: Group = (
    "Where a run has several",
    {"target": (str, "The target."), "method": (str, "The method; by default the first.")},
)
SURVIVAL: Group = (
    "Survival",
    {
        "time": (str, "The column of follow-up times."),
        "event": (str, "The column of events, or its value for one, as in status=2."),
        "adjust": (str, "Columns to adjust for, as in age,sex,stage."),
        "cut": (float, "Split the score here rather than at its median."),
        "age_cut": (float, "Adjust for age cut in two here, not for age itself."),
    },
)
GENES: Group = (
    "Genes",
    {
        "expression": (Path, "A matrix of genes and samples, either way round."),
        "genes": (str, "Genes to show, as in CD274,CXCL9."),
        "signature": (Path, "Expression of genes by immune cell type, for BASE."),
        "gene_sets": (Path, "A GMT file."),
        "gene_cut": (float, "The correlation beyond which a gene is tested in sets."),
    },
)


@command(MODEL, SURVIVAL, GENES, TABLES)
def associate(
    source: Annotated[Path, Argument(help="A run's folder, or any table with a score.")],
    score: Annotated[str | None, Option(help="Its column; a run's own by default.")] = None,
    output: Output = Path("pylorus-associate"),
    against: Annotated[
        str | None, Option(help="Columns to test; by default measurements and standard ones.")
    ] = None,
    group_stages: Annotated[
        bool,
        Option(
            "--group-stages", help="Adjust for stage as I-II or III-IV.", rich_help_panel="Survival"
        ),
    ] = False,
    **options: Any,
) -> Result:
    """Relate a score to survival, clinical columns, immune cells and genes."""
    return pylorus.associate(
        source, score, output, against=against, group_stages=group_stages, **options
    )
