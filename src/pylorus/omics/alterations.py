"""What one assay found in each patient's genes, and where it did not look."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from pylorus.omics.matrix import tumour_patients

#: A sample, a gene, and what was found: "" for nothing, None where the gene was not tested.
Call = tuple[str, str, str | None]


@dataclass(frozen=True)
class Alterations:
    #: By patient and gene. Every patient who was tested is here.
    found: dict[str, dict[str, list[str]]]
    #: The genes for which a patient has a result, be it "nothing".
    tested: dict[str, set[str]]
    #: Normal samples, and metastases of patients whose primary is there.
    left_out: list[str]
    #: By patient and gene, the words for variants that may or may not alter the protein.
    unclear: dict[str, dict[str, list[str]]]

    @classmethod
    def gather(
        cls,
        calls: Iterable[Call],
        samples: Iterable[str],
        unclear: Iterable[tuple[str, str, str]] = (),
    ) -> Self:
        """Pool each patient's tumour samples."""
        samples = list(dict.fromkeys(samples))
        patients = tumour_patients(samples)
        found: dict[str, dict[str, list[str]]] = {p: defaultdict(list) for p in patients.values()}
        tested: dict[str, set[str]] = {patient: set() for patient in found}
        for sample, gene, change in calls:
            if change is not None and (patient := patients.get(sample)):
                tested[patient].add(gene)
                if change and change not in found[patient][gene]:
                    found[patient][gene].append(change)
        doubts: dict[str, dict[str, list[str]]] = {}
        for sample, gene, words in unclear:
            if patient := patients.get(sample):
                doubts.setdefault(patient, {}).setdefault(gene, []).append(words)
        return cls(found, tested, [name for name in samples if name not in patients], doubts)

    def genes(self) -> set[str]:
        """Those with a result for anyone."""
        return set().union(*self.tested.values())
