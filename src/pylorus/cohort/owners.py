"""Whose a file is, by its name and by the folders that hold it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from pylorus.cohort.folders import Found
from pylorus.cohort.ids import barcode_site, is_normal_sample, name_key, patient_key
from pylorus.core.result import Exclusion

_OTHER_STAIN = re.compile(
    r"(?<![a-z0-9])(ihc|f?ish|eber|her-?2|ki-?67|pd-?l1|p53|cd\d+|ck\d+|mlh1|msh[26]|pms2|"
    r"cldn18|d2-?40|desmin|evg|pas|giemsa)(?![a-z0-9])"
)


class Owners:
    """The table's patients, by their keys, among the files under `folder`."""

    def __init__(self, patients: Iterable[str], folder: Path) -> None:
        self._keys, self._depth = set(map(patient_key, patients)), len(folder.parts)
        self._forms = {_form(key) for key in self._keys if re.search(r"\d", key)}

    def in_name(self, name: str) -> str | None:
        """The longest id that begins the name and ends at a word."""
        return next((start for start in name_starts(name) if start in self._keys), None)

    def in_folders(self, path: Path) -> str | None:
        """The nearest folder that is named after a patient."""
        folders = map(name_key, reversed(path.parts[self._depth : -1]))
        return next((name for name in folders if name in self._keys), None)

    def looks_like_id(self, name: str) -> bool:
        """Whether it begins with an id like the table's, whether or not the table has that one."""
        return bool(barcode_site(name)) or any(_form(s) in self._forms for s in name_starts(name))

    def is_in_anothers_folder(self, path: Path, patient: str) -> bool:
        return self.in_folders(path) not in (None, patient_key(patient))


def by_patient(
    patients: Sequence[str], files: Sequence[Found], owners: Owners
) -> tuple[list[list[Found]], dict[Found, Exclusion]]:
    """Each row's files; and those that were not taken though they name one of the patients."""
    claims = {
        item: (owners.in_name(item.id), owners.in_folders(item.path))
        for item in files
        if owners.in_name(item.id) or not is_normal_sample(item.id)
    }
    disputed = {
        item: folder
        for item, (name, folder) in claims.items()
        if folder and folder != name and (name or owners.looks_like_id(item.id))
    }
    names, folders = ({claim[n] for claim in claims.values()} - {None} for n in (0, 1))
    # Slides may be numbered within each patient's folder; or the folders may be numbered batches.
    numbered = {item for item in disputed if (claims[item][0] or "0").isdecimal()}
    folders_decide = len({disputed[item] for item in numbered}) > max(len(names), len(folders) / 2)
    owned: dict[Found, str] = {}
    refused = {}
    for item, (name, folder) in claims.items():
        if item not in disputed:
            owner = name or folder
        elif folders_decide and item in numbered:
            owner = folder
        elif name and disputed[item].isdecimal() and len(names) > len(folders):
            owner = name
        else:
            owner, reason = (
                None,
                (
                    f"{item.path.name} is in the folder of patient {disputed[item]}, but is named "
                    "like another patient's file. Move it, or name each row's file in the table."
                ),
            )
            refused[item] = Exclusion(item.id, reason, failed=bool(name))
        if owner:
            owned[item] = owner
    refused |= _other_stains(owned)
    by_key = defaultdict(list)
    for item, owner in owned.items():
        if item not in refused:
            by_key[owner].append(item)
    return [by_key.get(patient_key(patient), []) for patient in patients], refused


def _other_stains(owned: dict[Found, str]) -> dict[Found, Exclusion]:
    """An immunostain among H&E slides may give the label away. A cohort of them is let be."""
    stained = {
        item: found[0]
        for item, owner in owned.items()
        if item.kind != "ct"
        and (found := _OTHER_STAIN.search(name_key(item.id).removeprefix(owner)))
    }
    reason = "Its name says that it is {}, not H&E. To use it, name each row's file in the table."
    return {
        item: Exclusion(item.id, reason.format(stain.upper()), failed=False)
        for item, stain in stained.items()
        if len(stained) < len(owned)
    }


def name_starts(name: str) -> Iterator[str]:
    """The name's key, then ever shorter starts of it that end at a word."""
    name = name_key(name)
    yield name
    for gap in reversed(list(re.finditer(r"[\W_]", name))):
        start = name[: gap.start()]
        # S-12.3 is not a slide of S-12, and a patient's normal tissue is not their tumour.
        decimal = re.match(r"\d\.\d+(?![a-z\d])", name[max(gap.start() - 1, 0) :])
        if not decimal and (is_normal_sample(start) or not is_normal_sample(name)):
            yield start


def _form(key: str) -> str:
    return re.sub(r"\d+", "#", key)
