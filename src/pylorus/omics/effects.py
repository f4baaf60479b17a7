"""Whether a variant alters its protein, from the words of the usual annotation tools.

These are the MAF standard, Sequence Ontology (VEP, SnpEff), ANNOVAR, Funcotator and Oncotator.
"""

import re
from collections.abc import Iterable

# Classes are matched in lower case, without punctuation or a closing "mutation" or "variant".
_ALTERING = re.compile(
    r"(conservative|nonconservative)?missense|nonsense|nonstop|readthrough|truncating|"
    r"nonsynonymous(snv|coding|start|stop)?|proteinaltering|rareaminoacid|"
    r"(non)?frameshift(ins|del|sub|indel|insertion|deletion|(block)?substitution)?|"
    r"frameshift(elongation|truncation)|"
    r"(conservative|disruptive)?inframe(ins|del|indel|insertion|deletion)?|"
    r"codon(changepluscodon)?(insertion|deletion)|codonchange|"
    r"(start|stop)(gain|gained|loss|lost)(snv)?|(start|stop)codon(snp|dnp|tnp|onp|ins|del)|"
    r"translationstartsite|initiatorcodon|"
    r"splice|splicing|splice(site)?(acceptor|donor)|splicesite(snp|dnp|tnp|onp|ins|del)?|"
    r"transcriptablation|exonloss|exondeleted|(gene)?fusion|multihit"
)
_HARMLESS = re.compile(
    r"silent|synonymous(snv|coding|start|stop)?|(start|stop)retained|incompleteterminalcodon|"
    r"intron|intronic|igr|intergenic(region)?|intragenic|targetedregion|"
    r"(3|5|three|five)(prime)*(utr|flank).*|utr[35](prime)?|(up|down)stream(gene)?|promoter|"
    r"splice(site|donor)?region|splicedonor5thbase|splicepolypyrimidinetract|"
    r"(linc|lnc|mi|maturemi)?rna|ncrna.*|noncoding.*|nctranscript|nmdtranscript|"
    r"denovostart.*|regulatoryregion.*|tfbindingsite|tfbs.*"
)
_RESIDUE = r"(?:[a-z]{3}|[a-z*])"
_SAME_PROTEIN = re.compile(rf".*(=|%3d)|({_RESIDUE})\d+\2|(\*|ter)\d+(\*|ter)")
_OTHER_PROTEIN = re.compile(
    rf"{_RESIDUE}\d+({_RESIDUE}|\?)|[a-z*-]*\d[\w*]*(fs|del|ins|dup|ext|splice|>).*|{_RESIDUE}(del|dup|fs)"
)
_BETWEEN_TERMS = re.compile(r"[,;&|/+]")


def alters_protein(text: str) -> bool | None:
    """Of a class, a protein change or a list of them. None where the words do not say."""
    return _together(_term_alters(term) for term in _BETWEEN_TERMS.split(text) if term.strip())


def _together(verdicts: Iterable[bool | None]) -> bool | None:
    found = set(verdicts)
    return True if True in found else False if found == {False} else None


def _term_alters(term: str) -> bool | None:
    key = re.sub(r"[\W_]+|(mutation|variant)\s*$", "", term.casefold())
    if _ALTERING.fullmatch(key):
        return True
    if _HARMLESS.fullmatch(key):
        return False
    # Words side by side are protein changes: "not missense" must not count.
    return _together(map(_change_alters, term.split()))


def _change_alters(word: str) -> bool | None:
    change = word.casefold().rpartition("p.")[2].strip("()")
    if _SAME_PROTEIN.fullmatch(change):
        return False
    return True if _OTHER_PROTEIN.fullmatch(change) else None
