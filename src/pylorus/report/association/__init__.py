"""What a score goes with: survival, clinical columns, immune cells and genes."""

from dataclasses import dataclass, field

import pandas as pd

from pylorus.core.result import Exclusion
from pylorus.report.page import Findings, Section


@dataclass(frozen=True)
class Analysis:
    """Findings, with the tables that are written beside the report, by file name."""

    findings: Findings = field(default_factory=Findings)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    excluded: tuple[Exclusion, ...] = ()

    @classmethod
    def of(cls, section: Section, summary: str, **tables: pd.DataFrame) -> Analysis:
        metrics = {name: table.to_dict("records") for name, table in tables.items()}
        return cls(Findings([section], metrics, summary), tables)

    def __add__(self, other: Analysis) -> Analysis:
        return Analysis(
            self.findings + other.findings,
            self.tables | other.tables,
            self.excluded + other.excluded,
        )
