"""Finding patients who were scored twice: in two cohorts, or on two scanners within one."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import pandas as pd

from pylorus.cohort.ids import patient_key
from pylorus.engine.store import Store
from pylorus.learn.validation import validate_frozen
from pylorus.report.external.agreement import Rescan
from pylorus.slides.scanners import scanners_of
from pylorus.workflows.validate.scoring import Scored


def rescans(model: str, scored: Sequence[Scored], store: Store) -> Iterator[Rescan]:
    """Of one model. Tiles and pixels are not paired, since two scans do not share a grid."""
    if not scored[0].frozen.target.score_columns or scored[0].cases.unit == "tile":
        return
    groups = [{each.cohort: each.predictions for each in scored}]
    groups += [_by_scanner(each, len(scored) > 1, store) for each in scored]
    for tables in groups:
        keyed = {
            name: table.assign(patient=table["patient"].map(patient_key))
            for name, table in tables.items()
        }
        for (first, ours), (second, theirs) in combinations(keyed.items(), 2):
            if set(ours["patient"]) & set(theirs["patient"]):
                yield Rescan(model, first, second, ours, theirs)


def _by_scanner(scored: Scored, name_cohort: bool, store: Store) -> dict[str, pd.DataFrame]:
    """A patient's slides are pooled into one score, so each scanner's are scored again alone."""
    cases, tables = scored.cases, {}
    scanner = pd.Series(scanners_of(cases.rows, store), cases.rows.index, dtype=object)
    twice = scanner.groupby(cases.rows["patient"]).transform("nunique") > 1
    for name in scanner[twice].dropna().unique():
        own = cases.without_inputs(set(scanner.index[~twice | (scanner != name)]))
        found = validate_frozen(scored.method, scored.validation.final, own, store)
        tables[f"{name} ({scored.cohort})" if name_cohort else name] = found.predictions
    return tables
