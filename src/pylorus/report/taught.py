"""What can be said of a model that was taught in the viewer."""

from collections.abc import Mapping
from typing import Any

from pylorus.report.wording import count, in_words, percent


def validation_of(record: Mapping[str, Any]) -> str:
    learnt = (
        f"This model learnt from {count(record['tiles'], 'marked tile')} of "
        f"{count(record['patients'], 'patient')}"
    )
    if not record["held_out_patients"]:
        return f"{learnt}, and is unvalidated: it has been scored on no other patient's marks."
    shares = [f"{percent(s)} of '{name}' tiles" for name, s in record["held_out_correct"].items()]
    return (
        f"{learnt}. Each of {count(record['held_out_patients'], 'patient')} was then scored by a model "
        f"taught without them, which agreed with the marks on {in_words(shares)}. Unmarked tissue "
        "may be harder."
    )
