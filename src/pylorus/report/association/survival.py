"""A score against survival: its two groups' curves, and Cox models alone and adjusted."""

from collections.abc import Iterator
from dataclasses import asdict

import numpy as np
import pandas as pd

from pylorus.cohort.terms import regression_terms
from pylorus.core.errors import InputError
from pylorus.core.result import Exclusion
from pylorus.report.association import Analysis, figures
from pylorus.report.association.scores import Scores
from pylorus.report.kaplan_meier import survival_groups
from pylorus.report.page import Block, Findings, Plot, Section, Table, Text
from pylorus.report.wording import count, interval, p_phrase, p_value
from pylorus.stats.cox import Cox, fit_cox, hazard_ratio
from pylorus.stats.estimate import Estimate
from pylorus.stats.multiple import adjusted
from pylorus.stats.survival import kaplan_meier, martingale_residuals

_SINGLE, _ADJUSTED, _CONTINUOUS = "single", "adjusted", "adjusted, score uncut"
_EVENTS_PER_TERM = 5


def survival_analysis(
    scores: Scores,
    follow_up: pd.DataFrame,
    factors: pd.DataFrame,
    time_name: str,
    cut: float | None,
) -> Analysis:
    """All are indexed by patient. Without a `cut`, the groups part at the median score."""
    name, total, scores = scores.name, len(scores.values), scores.of(follow_up.index)
    score, follow_up = scores.values, follow_up.assign(stratum=scores.stratum)
    outcome = martingale_residuals(follow_up["time"].to_numpy(), follow_up["event"].to_numpy())
    inflation = float(scores.inflation(pd.DataFrame([outcome], columns=score.index))[0])
    parted = scores.ranked if cut is None else scores.given
    at = float(parted.median()) if cut is None else cut
    # A median that is also the highest score, as with a yes-or-no score, belongs to the top group.
    inclusive = cut is None and at == parted.max()
    high = parted >= at if inclusive else parted > at
    rule = f"High is a score {'of at least' if inclusive else 'above'} {at:.3g}"
    rule += ", the median." if cut is None else "."
    if cut is None and scores.stratum.nunique() > 1:
        rule = "High is a score above the median of the patients with whom it is compared."
    blocks, numbers = survival_groups(
        follow_up, high.to_numpy(), name, time_name, rule, scores.stratum.to_numpy(), inflation
    )

    group = high.map({False: "low", True: "high"}).astype(pd.CategoricalDtype(["low", "high"]))
    forms = {_ADJUSTED: group, _CONTINUOUS: score} if numbers else {_CONTINUOUS: score}
    factors = factors.loc[follow_up.index]
    designs = [
        (_SINGLE, own.to_frame()) for own in (*forms.values(), *dict(factors.items()).values())
    ]
    if len(factors.columns):
        designs += [(model, pd.concat([own, factors], axis=1)) for model, own in forms.items()]
    rows: list[dict[str, object]] = []
    fits, problems = {}, []
    for model, measures in designs:
        label = f"Cox model ({model})" + f" of {measures.columns[0]}" * (model == _SINGLE)
        try:
            cox, terms = _fit(follow_up, measures, inflation if measures.columns[0] == name else 1)
        except InputError as error:
            problems.append(Exclusion(label, str(error)))
            continue
        rows += _rows(model, cox, terms)
        if model != _SINGLE:
            fits[model] = cox

    events = count(follow_up["event"].sum(), "event")
    opening = f"{len(score):,} of {total:,} patients have follow-up, with {events}."
    sections = [Section("Survival", [Text(opening), *blocks])]
    table = pd.DataFrame(rows)
    models: list[Block] = [Text(f"{item.id}: {item.reason}", "warning") for item in problems]
    if rows:
        table["q"] = table.groupby("model")["p"].transform(adjusted)
        models += _cox_blocks(table, fits, time_name)
    sections.append(Section("Cox models", models))
    numbers |= {"cut": at, "patients": len(score), "cox": table.to_dict("records")}
    numbers["models"] = {model: asdict(cox) for model, cox in fits.items()}
    summary = _summary(name, time_name, numbers, table) + " A Cox model failed." * bool(problems)
    curves = [
        pd.DataFrame(
            {"group": level} | asdict(kaplan_meier(own["time"].to_numpy(), own["event"].to_numpy()))
        )
        for level, own in follow_up.groupby(group, observed=True)
    ]
    tables = {"kaplan_meier": pd.concat(curves)} | ({"cox": table} if rows else {})
    return Analysis(Findings(sections, {"survival": numbers}, summary), tables, tuple(problems))


def _fit(
    follow_up: pd.DataFrame, measures: pd.DataFrame, inflation: float
) -> tuple[Cox, pd.DataFrame]:
    complete = measures.dropna()
    if complete.empty:
        raise InputError("No patient has a value in every column of the model.")
    terms, own = regression_terms(complete), follow_up.loc[complete.index]
    time, event, stratum = (own[name].to_numpy() for name in ("time", "event", "stratum"))
    return fit_cox(time, event, terms, stratum, inflation), terms


def _rows(model: str, cox: Cox, terms: pd.DataFrame) -> Iterator[dict[str, object]]:
    for name, term in cox.terms.items():
        ratio = term.hazard_ratio
        yield {
            "model": model,
            "term": name,
            "patients": cox.patients,
            "events": cox.events,
            "coefficient": term.coefficient,
            "standard_error": term.standard_error,
            "hazard_ratio": ratio.value,
            "low": ratio.low,
            "high": ratio.high,
            "sd": terms[name].std() if terms[name].dtype == float else np.nan,
            "p": term.p,
            "proportional_hazards_p": term.proportional_hazards_p,
        }


def _shown(row: pd.Series) -> tuple[str, Estimate]:
    """A measurement is shown per standard deviation, since one unit may be its whole range."""
    if np.isnan(row["sd"]):
        return row["term"], Estimate(row["hazard_ratio"], row["low"], row["high"])
    return f"{row['term']}, per SD", hazard_ratio(
        row["coefficient"], row["standard_error"], row["sd"]
    )


def _cox_blocks(table: pd.DataFrame, fits: dict[str, Cox], time_name: str) -> Iterator[Block]:
    series: dict[str, dict[str, Estimate]] = {}
    shown = []
    for _, row in table.iterrows():
        term, ratio = _shown(row)
        side = series.setdefault("Alone" if row["model"] == _SINGLE else "Adjusted", {})
        if term not in side:
            side[term] = ratio
            tests = [p_value(row[key]) for key in ("p", "q", "proportional_hazards_p")]
            shown.append(
                (row["model"].capitalize(), term, row["patients"], row["events"], ratio, *tests)
            )
    figure = figures.forest(series, time_name, "Hazard ratio", log=True)
    yield Plot("forest", figure, "Above 1, the event comes sooner. Lines are 95% intervals.")
    columns = ["Model", "Term", "n", "Events", "Hazard ratio", "p", "q", "PH p"]
    yield Table(
        pd.DataFrame(shown, columns=columns),
        "Efron's ties; each model uses the patients with all of its columns. q is Benjamini-Hochberg "
        "over the terms of each kind of model. A small PH p says that the ratio changes with time "
        "(Grambsch-Therneau). cox.csv gives every term per unit.",
    )
    for model, cox in fits.items():
        yield Text(
            f"{model.capitalize()}: concordance {interval(cox.concordance)} on the patients it was "
            f"fitted to; proportional hazards overall, {p_phrase(cox.proportional_hazards_p)}.",
            "note",
        )
    if any(cox.events < _EVENTS_PER_TERM * len(cox.terms) for cox in fits.values()):
        yield Text(
            f"With under {_EVENTS_PER_TERM} events per term, the adjusted ratios are unstable.",
            "warning",
        )
    if len(varying := table["term"][table["proportional_hazards_p"] < 0.05].unique()):
        yield Text(
            f"Hazards may not be proportional for {'; '.join(varying)}. Read those ratios as "
            "averages over follow-up.",
            "warning",
        )


def _summary(name: str, time_name: str, numbers: dict, table: pd.DataFrame) -> str:
    if "log_rank" not in numbers:
        return f"All patients fall on one side of the cut of {name}, so no groups were compared."
    test = numbers["log_rank"]
    outcome = "did not clearly differ from"
    if test.p < 0.05:
        outcome = f"fared {'worse' if test.observed[1] > test.expected[1] else 'better'} than"
    details = [f"log-rank {p_phrase(test.p)}"]
    for _, row in table.iterrows():
        if row["term"] == f"{name}: high vs low":
            kind = "hazard ratio" if row["model"] == _SINGLE else "adjusted"
            details.append(f"{kind} {interval(_shown(row)[1])}")
    return f"On {time_name}, patients with a high {name} {outcome} the rest: {', '.join(details)}."
