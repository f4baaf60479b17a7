"""A model's card as a reader sees it: a page in its folder, and the opening of `predict`'s report."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from pylorus.learn.card_facts import FEWEST_SHOWN, CohortFacts, EncoderFacts, Recalibration
from pylorus.learn.model_folder import CARD_PAGE, PUBLISHED, ModelCard
from pylorus.report.card_performance import performance_blocks
from pylorus.report.page import Block, Facts, Findings, Section, write_report
from pylorus.report.taught import validation_of
from pylorus.report.wording import count, in_words, percent

_SYNTHETIC = (
    "This model learnt from synthetic images. It shows that the software works, and its results "
    "say nothing about real patients."
)
_INPUTS = {
    "slide": "H&E slides",
    "image": "H&E images",
    "features": "files of tile features",
    "ct": "CT scans with the lesion outlined",
}
_TCGA = {
    True: "It was pretrained on TCGA, so results on TCGA slides may be too good.",
    False: "Its makers report no TCGA slides in its pretraining.",
    None: "It is not known whether it was pretrained on TCGA.",
}


def write_model(folder: Path, card: ModelCard) -> None:
    """Write model.json and the card's page. Call it once the weights are in `folder`."""
    card.write(folder)
    findings = card_findings(card, "About this model")
    write_report(folder, f"{card.target.name}: {card.title}", findings, "Model card", CARD_PAGE)


def cards_findings(cards: Mapping[str, ModelCard]) -> Findings:
    """Of several models by name, with no warning said twice."""
    each = [card_findings(card, f"Model card: {name}") for name, card in cards.items()]
    warnings = dict.fromkeys(one.summary for one in each if one.summary)
    return Findings([one.sections[0] for one in each], summary="\n".join(warnings))


def card_findings(card: ModelCard, heading: str) -> Findings:
    facts = [("Predicts", _purpose(card)), ("Intended input", " ".join(_input(card)))]
    facts += _training(card)
    facts += [("Encoder", _encoder(each)) for each in card.encoder_facts]
    history = " ".join(map(_recalibration, card.recalibrations))
    facts.append(("Recalibration", history or "None is recorded."))
    if card.holds_patient_data:
        held = "Its weights hold each training patient's features. Share it as you would those."
        facts.append(("Patient data", held))
    blocks: list[Block] = [Facts(facts), *performance_blocks(card)]
    is_synthetic = card.trained_on and card.trained_on.synthetic
    return Findings([Section(heading, blocks)], summary=_SYNTHETIC if is_synthetic else "")


def _purpose(card: ModelCard) -> str:
    target = card.target
    classes = in_words([f"'{name}'" for name in target.classes], "or")
    if card.method == PUBLISHED:
        return f"It classifies each tile as {classes}."
    method = f"The method '{card.title}'"
    if target.kind == "survival":
        return f"{method} gives a risk score for {target.name}."
    if target.kind == "regions":
        return f"{method} outlines what it finds as {classes}."
    return f"{method} predicts {target.name}" + (f" as {classes}." if target.classes else ".")


def _input(card: ModelCard) -> Iterator[str]:
    if not (intended := card.intended_input):
        yield "The kind of input was not recorded."
    elif intended.kinds:
        kinds = in_words([_INPUTS.get(kind, kind) for kind in intended.kinds], "or")
        yield f"It reads {kinds}, and scores each {intended.unit}."
    for tiling in dict.fromkeys(recipe.tiling for recipe in card.recipes):
        width = "" if card.lacks_scale else f"{tiling.size_um:g} µm wide, "
        yield f"Tiles are {width}{tiling.size_px} pixels across."
    if card.lacks_scale:
        yield "Its training images recorded no scale, so new ones need the same magnification."
    for stain in dict.fromkeys(recipe.stain.method for recipe in card.recipes):
        yield "Stain is not normalised." if stain == "none" else f"Stain is normalised ({stain})."
    if card.within:
        yield f"It reads only {card.within}."
    if len(names := card.covariates) > 10:
        yield f"It needs {len(names):,} columns of a table, which model.json lists."
    elif names:
        yield f"It needs {in_words(names)} from a table."


def _training(card: ModelCard) -> list[tuple[str, str]]:
    if card.method == PUBLISHED:
        unknown = (
            "Its makers trained it. Its cohort, sites, scanners, performance and terms of use, and "
            "whether it saw TCGA or synthetic data, are not recorded here: see their description."
        )
        return [("Training", unknown)]
    taught = card.state.get("taught")
    facts = [("Teaching", validation_of(taught))] if taught else []
    if not (cohort := card.trained_on):
        lost = "Its sites and scanners" if facts else "Its cohort, sites, scanners and performance"
        unknown = (
            f"{lost}, and whether its data were synthetic, were not recorded, because it was saved "
            "before models carried a card. Training it again would record them."
        )
        return [*facts, ("Training", unknown)]
    makers = (
        f" Those identified were made by {in_words(cohort.scanner_makers)}."
        if cohort.scanner_makers
        else ""
    )
    sites = f"They came from {count(cohort.sites, 'site')}." if cohort.sites else ""
    scanners = (
        f"They were imaged on {count(cohort.scanners, 'scanner')}." if cohort.scanners else ""
    )
    synthetic = (
        "Yes, in whole or in part." if cohort.synthetic else "No input is marked as synthetic."
    )
    return [
        ("Training cohort", _cohort(cohort, card.target.kind == "survival")),
        ("Sites", sites or "No site was recorded."),
        ("Scanners", (scanners or "No scanner was recorded.") + makers),
        ("Synthetic data", synthetic),
        *facts,
    ]


def _cohort(cohort: CohortFacts, is_survival: bool) -> str:
    text = f"It learnt from {count(cohort.patients, 'patient')}."
    known = {name: n for name, n in cohort.outcomes.items() if n is not None}
    shares = [
        f"{n:,} ({percent(n / cohort.patients)}) had {'the event' if is_survival else repr(name)}"
        for name, n in known.items()
        if name == "event" or not is_survival
    ]
    if shares:
        text += f" Of these, {in_words(shares)}."
    if len(known) < len(cohort.outcomes):
        text += f" Counts that would reveal a group of under {FEWEST_SHOWN} patients are withheld."
    return text


def _encoder(encoder: EncoderFacts) -> str:
    if not encoder.name:
        return (
            "Its features do not say what made them, so the terms and any use of TCGA are unknown."
        )
    terms = (
        f"is offered on these terms: {encoder.terms}"
        if encoder.terms
        else "has terms that Pylorus does not know"
    )
    return f"The encoder '{encoder.name}' {terms}. {_TCGA[encoder.saw_tcga]}"


def _recalibration(entry: Recalibration) -> str:
    events = "" if entry.events is None else f" with {count(entry.events, 'event')}"
    return (
        f"On {entry.date}, {count(entry.patients, 'patient')}{events} were used to update its "
        f"{in_words(entry.updated)}."
    )
