"""Choosing one of the outlines that a file holds."""

from collections.abc import Sequence
from typing import NamedTuple

from pylorus.core.errors import InputError, listing

#: Before a number that is a voxel value, as in a PyRadiomics file. It chooses nothing in DICOM.
VOXEL_VALUE = "value:"


class Label(NamedTuple):
    number: int
    name: str = ""
    description: str = ""

    def __str__(self) -> str:
        names = dict.fromkeys(filter(None, (self.name, self.description)))
        return " ".join([str(self.number), *(f"'{name}'" for name in names)])


def choose_label(labels: Sequence[Label], wanted: str | None, file: str) -> int:
    """The index of the only label, or of the one with that number or name."""
    if not labels:
        raise InputError(f"{file} is empty: nothing is outlined in it.")
    chosen = list(range(len(labels)))
    if wanted is not None:
        wanted = wanted.strip()
        number = wanted.removeprefix("number:").removeprefix(VOXEL_VALUE).removesuffix(".0")
        numbered = [i for i in chosen if str(labels[i].number) == number]
        named = _named(labels, wanted.removeprefix("name:"))
        if named and numbered and not set(named) <= set(numbered):
            raise InputError(
                f"In {file}, '{wanted}' is the name of one label and the number of another. Write "
                f"'name:{wanted}' or 'number:{wanted}' to choose from: {listing(labels, 30)}."
            )
        chosen = named or numbered
    if len(chosen) == 1:
        return chosen[0]
    if chosen:
        problem = f"holds {len(chosen)} labels" + (f" that match '{wanted}'" if wanted else "")
    else:
        problem = f"has no label '{str(wanted).removeprefix(VOXEL_VALUE)}'"
    raise InputError(
        f"{file} {problem}. Choose with --label or a 'mask_label' column from: "
        f"{listing(labels, 30)}."
    )


def _named(labels: Sequence[Label], name: str) -> list[int]:
    """By the closest kind of match that there is."""
    matches = (
        [label.name.strip() == name for label in labels],
        [label.name.strip().casefold() == name.casefold() for label in labels],
        [label.description.strip().casefold() == name.casefold() for label in labels],
    )
    return [index for index, same in enumerate(next(filter(any, matches), [])) if same]
