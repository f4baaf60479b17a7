"""A cell without the accidents of typing."""

import re
import unicodedata


def value_key(value: object) -> str:
    """Equal for ` Positive.` and `positive`, and for `1` and `1.0`."""
    return tidy(value).casefold().removesuffix(".")


def tidy(value: object) -> str:
    text = " ".join(unicodedata.normalize("NFKC", str(value)).replace("−", "-").split())
    return re.sub(r"^([+-]?\d+)[.,]0{1,2}$|^([+-]?\d)\.0+$", r"\1\2", text)
