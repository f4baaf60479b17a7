"""One target under one design, measured once and then told by each section."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from pylorus.report.classification.cases import ScoredCases
from pylorus.report.classification.measures import Numbers
from pylorus.report.models import Design
from pylorus.report.wording import count


@dataclass(frozen=True)
class Study:
    """The first model leads the report: leading with the best would be choosing on the results."""

    target: str
    classes: Sequence[str]
    design: Design
    heading: str
    models: Sequence[ScoredCases]
    numbers: Numbers
    prevalence: float | None
    case_noun: str

    @property
    def first(self) -> ScoredCases:
        return self.models[0]

    @property
    def first_numbers(self) -> Numbers:
        return self.numbers["models"][self.first.name]

    @property
    def binary(self) -> bool:
        return len(self.classes) == 2

    @property
    def auc_name(self) -> str:
        return "AUC" if self.binary else "macro AUC"

    @property
    def unit(self) -> str:
        return "patient" if self.first.size == self.first.patients else self.case_noun

    @property
    def counted(self) -> str:
        patients = count(self.first.patients, "patient")
        if self.unit == "patient":
            return patients
        return f"{count(self.first.size, self.unit)} of {patients}"

    @property
    def confirmatory_tests(self) -> str:
        is_ebv = re.search(r"(?<![a-z])(ebv|eber)", f"{self.target} {self.classes[-1]}".lower())
        return "EBER-ISH tests" if is_ebv else "confirmatory tests"

    def figure_name(self, what: str) -> str:
        return f"{self.target[:40]}-{self.design.key}-{what}"
