"""Which column plays which role."""

import re
from collections.abc import Iterable, Mapping

from pylorus.core.errors import PylorusError, unknown
from pylorus.core.options import Names

KINDS = ("features", "slide", "image", "ct")
COMPANIONS = ("annotation", "mask", "mask2", "artefacts", "typemap", "tilmap")
ROLES = ("id", "patient", *KINDS, *COMPANIONS, "site", "fold", "mpp", "specimen", "strip", "region")

# What STAMP, CLAM, TRIDENT, cBioPortal and the GDC call them, the likeliest first.
PATIENT_NAMES = (
    "patient",
    "patientid",
    "caseid",
    "patientidentifier",
    "bcrpatientbarcode",
    "casesubmitterid",
    "submitterid",
    "subjectid",
    "participantid",
)
_FILE_NAMES = ("filename", "slideid", "wsi")
_SITE_NAMES = re.compile(
    r"(hospital|institution|(study|medical)?cent(re|er))(id|name|code)?|医院|병원"
)
ID_NAMES = {"id", "sampleid", *PATIENT_NAMES, *KINDS, *_FILE_NAMES}

ChosenColumns = Mapping[str, list[str]]


def header_key(name: str) -> str:
    """Equal for `Patient ID`, `patient_id` and `PATIENT.ID`."""
    return re.sub(r"[\s_.]+", "", name).casefold()


def is_site_heading(name: str) -> bool:
    """Such a column keeps its name, and serves as `site` in a table that has none."""
    return bool(_SITE_NAMES.fullmatch(header_key(name)))


def namesakes(columns: Iterable[str], name: str) -> list[str]:
    """The columns that shared the heading `name` in their file, and were numbered for it."""
    numbered = re.compile(rf"{re.escape(header_key(name))}\(\d+\)")
    found = [column for column in columns if numbered.fullmatch(header_key(column))]
    return found if len(found) > 1 else []


def chosen_roles(column: Mapping[str, str] | Names | None) -> ChosenColumns:
    """Parse `--column ROLE=NAME`. A role may be given twice, once for each of two tables."""
    if isinstance(column, Mapping):
        column = [f"{role}={name}" for role, name in column.items()]
    chosen: dict[str, list[str]] = {}
    for text in [column] if isinstance(column, str) else column or []:
        role, _, name = (part.strip() for part in text.partition("="))
        if not name:
            raise PylorusError(f"--column takes ROLE=NAME, as in patient=Case, not '{text}'.")
        if role.lower() not in ROLES:
            raise unknown("column role", role, ROLES)
        chosen.setdefault(role.lower(), []).append(name)
    return chosen


def find_roles(columns: Iterable[str], chosen: ChosenColumns) -> dict[str, str]:
    """The column that plays each role which the table has."""
    by_key: dict[str, list[str]] = {}
    for name in columns:
        by_key.setdefault(header_key(name), []).append(name)
    numbered = [name for names in by_key.values() for name in names if name.endswith(")")]

    def first(keys: Iterable[str], taken: Iterable[str] = ()) -> str | None:
        for key in keys:
            # cT is the clinical T stage, not a scan.
            headed = by_key.get(key) or namesakes(numbered, key)
            names = [name for name in headed if name != "cT" and name not in taken]
            if len(names) > 1:
                raise PylorusError(
                    f"Two columns have the same role: '{names[0]}' and '{names[1]}'. Rename one."
                )
            if names:
                return names[0]
        return None

    asked = {role: first(map(header_key, names)) for role, names in chosen.items()}
    roles = {role: name for role, name in asked.items() if name is not None}
    taken = [name for role, name in roles.items() if role not in ("patient", "id")]
    for role in ROLES:
        keys = PATIENT_NAMES if role == "patient" else [role]
        if role not in roles and (found := first(keys, taken)):
            roles[role] = found
    # The GDC's case_id is a UUID; its barcode is what slides are named by.
    if "patient" not in chosen and (found := first(["casesubmitterid"])):
        roles["patient"] = found
    if not roles.keys() & KINDS and (found := first(_FILE_NAMES, taken)):
        roles["slide"] = found
    return roles
