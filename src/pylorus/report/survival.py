"""The report on held-out risk scores for a time-to-event target."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pylorus.core.errors import InputError
from pylorus.report.kaplan_meier import survival_groups
from pylorus.report.models import (
    Design,
    by_design,
    by_model,
    instability_of,
    pairs_to_compare,
    strata_of,
)
from pylorus.report.page import Block, Cards, Findings, Section, Table, Text
from pylorus.report.sites import SIGNIFICANT, conclusion, groupings, who_was_compared
from pylorus.report.wording import count, interval, number, p_phrase, p_value, span
from pylorus.stats.concordance import NOISE_INFLATION, Concordance, paired_difference
from pylorus.stats.cox import fit_cox
from pylorus.stats.estimate import Estimate, normal_interval
from pylorus.stats.multiple import adjusted
from pylorus.stats.strata import Strata, combined, survival_outcome
from pylorus.stats.survival import concordance, log_rank

_FEW_EVENTS = 10


def survival_findings(predictions: pd.DataFrame) -> Findings:
    """Findings whose numbers lie under metrics["targets"][target]["cross_validation" or "test"].

    `predictions` has id, patient, target, method, fold, time, event, risk and risk_group ("low" or
    "high", cut on training data), and may have stain, repeat, site, scanner and instability.
    """
    target = str(predictions["target"].iloc[0])
    predictions = predictions.assign(repeat=predictions.get("repeat", 0))
    parts = list(by_design(predictions))
    findings = Findings()
    for design, rows in parts:
        heading = target if len(parts) == 1 and not design.cohort else f"{target}, {design.label}"
        findings += _findings(rows, target, design, heading)
    return findings


def _findings(rows: pd.DataFrame, target: str, design: Design, heading: str) -> Findings:
    event, patient = rows["event"].to_numpy(bool), pd.factorize(rows["patient"])[0]
    strata = strata_of(rows, survival_outcome(event, patient))
    rows = rows.assign(stratum=strata.stratum, unit=strata.unit, person=patient)
    models = {name: rows.iloc[own] for name, own in by_model(rows).items()}
    numbers: dict[str, Any] = {}
    curves = []
    for name, own in models.items():
        blocks, numbers[name] = _risk_groups(own, strata, f"{heading}: {name}", target)
        curves += blocks
        instability = instability_of(own)
        index = _concordance(own).interval(instability)
        if strata.by_place:
            across = _concordance(own.assign(stratum=combined(own["repeat"], own["fold"])))
            numbers[name]["concordance_across_sites"] = across.interval(instability)
        numbers[name] |= {
            "concordance": index,
            "better_than_chance": bool(index.low > 0.5 and not strata.confounded),
            "compared_within": strata.within,
        } | ({} if instability is None else {"instability": instability})
    comparisons = _compare(models)
    name, lead = next(iter(numbers.items()))
    groups = {kind: _by_group(models[name], group) for kind, group, _ in groupings(models[name])}
    linked = {kind: (own["association_p"], own["within"]) for kind, own in groups.items()}
    on_sites = conclusion("Survival", "concordance", strata, lead["better_than_chance"], linked)
    result = [*_headline(lead), *_tables(numbers, comparisons, strata)]
    sections = [Section(f"{heading}: result", result), Section(f"{heading}: risk groups", curves)]
    metrics = {design.key: {"models": numbers, "comparisons": comparisons, "groups": groups}}
    summary = f"{_verdict(name, lead, target, design)} {on_sites}".strip()
    return Findings(sections, {"targets": {target: metrics}}, summary)


def calibration_slope(rows: pd.DataFrame) -> Estimate:
    """The Cox coefficient of one model's risk, which is 1 where its hazard ratios are right."""
    once = rows.iloc[_once(rows)]
    try:
        cox = fit_cox(once["time"].to_numpy(float), once["event"].to_numpy(bool), once[["risk"]])
    except InputError:
        return Estimate()
    return normal_interval(cox.terms["risk"].coefficient, cox.terms["risk"].standard_error ** 2)


def _once(rows: pd.DataFrame) -> np.ndarray:
    """The row of each patient's highest risk in the first repeat."""
    ordered = rows.assign(row=np.arange(len(rows)))[rows["repeat"] == rows["repeat"].iloc[0]]
    return ordered.sort_values("risk", ascending=False).drop_duplicates("patient")["row"].to_numpy()


def _risk_groups(
    rows: pd.DataFrame, strata: Strata, title: str, target: str
) -> tuple[list[Block], dict[str, Any]]:
    """One model's groups are its own. Those of several folds would differ in their folds' mix."""
    once = rows.iloc[_once(rows)]
    stratum, inflation = once["stratum"].to_numpy(), 1.0
    high, cut = (once["risk_group"] == "high").to_numpy(), "Risk was cut on training patients only."
    if instability_of(rows) is not None and strata.within != "pooled":
        high = replace(strata, stratum=stratum).ranks(once["risk"].to_numpy(float)) > 0.5
        place = f"{strata.grouping} and fold" if strata.by_place else "fold"
        cut = f"Risk was cut at the median of each {place}, and the test is stratified likewise."
        inflation = NOISE_INFLATION
    elif strata.by_place:
        cut += f" The test is stratified by {strata.grouping}, but the curves are not."
    if rows["repeat"].nunique() > 1:
        cut += " The groups are those of the first repeat."
    if rows["id"].nunique() > rows["patient"].nunique():
        cut += " A patient with several cases takes the highest risk."
    blocks, groups = survival_groups(once, high, title, target, cut, stratum, inflation)
    return blocks, groups | {"patients": len(once), "events": int(once["event"].astype(bool).sum())}


def _concordance(rows: pd.DataFrame) -> Concordance:
    time, risk = (rows[name].to_numpy(float) for name in ("time", "risk"))
    unit, stratum = (rows[name].to_numpy() for name in ("unit", "stratum"))
    return concordance(time, rows["event"].to_numpy(bool), risk, unit, stratum)


def _by_group(rows: pd.DataFrame, group: np.ndarray) -> dict[str, Any]:
    once = rows.iloc[first := _once(rows)]
    test = log_rank(once["time"].to_numpy(float), once["event"].to_numpy(bool), group[first])
    within = rows.assign(stratum=combined(rows["stratum"], group), unit=rows["person"])
    return {
        "count": int(group.max()) + 1,
        "association_p": test.p,
        "predicts_survival": bool(test.p < SIGNIFICANT),
        "within": _concordance(within).interval(instability_of(rows)),
    }


def _compare(models: dict[str, pd.DataFrame]) -> list[dict[str, Any]]:
    names, rows = list(models), []
    for left, right in pairs_to_compare(len(names)):
        theirs = models[names[right]][["id", "repeat", "risk"]]
        both = models[names[left]].merge(theirs, on=["id", "repeat"], suffixes=("", "_second"))
        if len(both):
            second = _concordance(both.assign(risk=both["risk_second"]))
            inflation = 1 if instability_of(both) is None else NOISE_INFLATION
            gap, p = paired_difference(_concordance(both), second, inflation)
            rows.append({"first": names[left], "second": names[right], "difference": gap, "p": p})
    holm = adjusted(np.array([row["p"] for row in rows]), "holm")
    return [row | {"p_holm": float(p)} for row, p in zip(rows, holm, strict=True)]


def _verdict(name: str, numbers: dict[str, Any], target: str, design: Design) -> str:
    index = numbers["concordance"]
    counted = f"{count(numbers['patients'], 'patient')} with {count(numbers['events'], 'event')}"
    judgement = "better than chance" if numbers["better_than_chance"] else "no better than chance"
    text = (
        f"{design.phrase.format(counted)}, {name} predicts {target} {judgement}: "
        f"concordance {interval(index, prefix='95% interval ')}."
    )
    if test := numbers.get("log_rank"):
        worse = "worse" if test.observed[1] > test.expected[1] else "better, not worse,"
        outcome = f"fared {worse} than" if test.p < 0.05 else "did not clearly differ from"
        text += f" The high-risk group {outcome} the low (log-rank {p_phrase(test.p)})."
    return text


def _headline(numbers: dict[str, Any]) -> list[Block]:
    index = numbers["concordance"]
    cards = [("Concordance", number(index.value), f"95% interval {span(index)}")]
    if test := numbers.get("log_rank"):
        cards.append(("Log-rank p", p_value(test.p), "high against low risk"))
    cards.append(("Patients", f"{numbers['patients']:,}", count(numbers["events"], "event")))
    if numbers["events"] >= _FEW_EVENTS:
        return [Cards(cards)]
    warning = f"With {count(numbers['events'], 'event')}, even the intervals are rough."
    return [Cards(cards), Text(warning, "warning")]


def _tables(
    numbers: dict[str, Any], comparisons: list[dict[str, Any]], strata: Strata
) -> list[Block]:
    shown = {"patients": "Patients", "events": "Events", "concordance": "Concordance"}
    if strata.by_place:
        shown["concordance_across_sites"] = f"Across {strata.within}"
    rows = [(name, *(own[key] for key in shown)) for name, own in numbers.items()]
    caption = (
        "Harrell's concordance is the chance that, of two patients, the one given the higher risk "
        f"has the event first: 0.5 is guessing. {who_was_compared(strata.within)}"
    )
    columns = ["Model", *shown.values()]
    tables: list[Block] = [Table(pd.DataFrame(rows, columns=columns), caption)]
    if comparisons:
        pairs = [
            (
                f"{row['first']} − {row['second']}",
                interval(row["difference"], ".3f"),
                p_value(row["p_holm"]),
            )
            for row in comparisons
        ]
        table = pd.DataFrame(pairs, columns=["Comparison", "Concordance difference", "p"])
        tables.append(Table(table, "Paired on the same patients; p is Holm-adjusted."))
    return tables
