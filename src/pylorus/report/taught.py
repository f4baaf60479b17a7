"""What can be said of a model that was taught in the viewer."""

from collections.abc import Mapping
from typing import Any

from pylorus.report.wording import count, percent


def validation_of(record: Mapping[str, Any]) -> str:
    learnt = (
        f"This model learnt from {count(record['tiles'], 'marked tile')} of "
        f"{count(record['patients'], 'patient')}"
    )
    if not record["held_out_patients"]:
        return f"{learnt}, and is unvalidated: it has been scored on no other patient's marks."
    shares = ", ".join(
        f"{percent(s)} of those marked '{name}'" for name, s in record["held_out_correct"].items()
    )
    return (
        f"{learnt}. The tiles of {count(record['held_out_patients'], 'patient')} were scored by models "
        f"taught without that patient, which agreed with {shares}. Unmarked tissue may be harder."
    )
