"""What the names of drawn or predicted classes mean."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

SUBTYPES = ("tub1", "tub2", "pap", "por", "sig", "muc")
_TUMOUR = re.compile(
    r"(?<![a-z])(tub|pap|por|sig|muc|e?scc|[hl]g(d|in)|eac|nec)(?![a-z])|tumou?r|cancer|carcinoma"
    r"|adenoma|dysplas|neoplas|malignan|lesion|signet|differentiated|癌|肿瘤|腫瘍|암|종양"
)
_DENIED = re.compile(r"(?<![a-z])(non|not?(?![a-z])|negative for|peri|para)|free|非|비종양|癌旁")
_BENIGN = re.compile(
    r"normal|benign|gastritis|metaplas|lymph(oid|ocyt)|follicle|stroma|mucosa|muscl|muscularis"
    r"|background|inflam|other|ulcer|scar|fat|adipose|barrett|complete|tissue|necros|immune|正常|정상"
)
_LINES = {
    "cut": re.compile(r"^cut$"),
    "vertical margin": re.compile(r"vertical|deep|basal|(?<![a-z])p?vm(?![a-z])"),
    "depth": re.compile(r"depth|invasion|^doi$"),
}


@dataclass(frozen=True)
class Classes:
    tumour: tuple[str, ...]
    other: tuple[str, ...]
    unclear: tuple[str, ...]  # those of `other` that might have been meant as tumour

    @property
    def names(self) -> tuple[str, ...]:
        return self.tumour + self.other

    def is_tumour(self, name: str) -> bool:
        """Also of a class that no area has."""
        return name.casefold() in map(str.casefold, self.tumour) or _is_called_tumour(
            name.casefold()
        )


def lesion_classes(found: Iterable[str], tumour: Sequence[str] = ()) -> Classes:
    """Tumour is what `tumour` names, else what is usually called so, else the only class drawn."""
    spellings: dict[str, str] = {}
    for name in found:
        spellings.setdefault(name.casefold(), name)
    chosen = {key for key in spellings if _is_called_tumour(key)}
    if tumour:
        named = {name.casefold() for name in tumour}
        chosen = {key for key in spellings if named & class_keys(key)}
    unclear = {
        key
        for key in spellings
        if not (tumour or key in chosen or _BENIGN.search(key) or _DENIED.search(key))
    }
    if len(spellings) == 1 and unclear:
        chosen, unclear = unclear, set()
    groups = chosen, set(spellings) - chosen, unclear
    return Classes(*(tuple(spellings[key] for key in sorted(keys)) for keys in groups))


def class_keys(name: str) -> set[str]:
    """A class, and those that it derives from in QuPath: `Tumor: Positive` is `tumor` too."""
    return {part.strip().casefold() for part in (name, *name.split(":"))}


def _is_called_tumour(key: str) -> bool:
    return bool(_TUMOUR.search(key) and not _DENIED.search(key))


def line_kind(*names: str) -> str | None:
    """`depth`, `vertical margin` or `cut`, from a line's class or its own name."""
    found = (
        kind for name in names for kind, words in _LINES.items() if words.search(name.casefold())
    )
    return next(found, None)


def unnamed_subtypes(classes: Iterable[str]) -> list[str]:
    words = set(re.findall(r"tub\d|[a-z]+", " ".join(classes).casefold()))
    return [subtype for subtype in SUBTYPES if subtype not in words]
