"""`check`: what was read, what is wrong, and how long a run will take."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Unpack

import pandas as pd

from pylorus.cohort.cells import is_table
from pylorus.cohort.cohort import Cohort, read_cohort
from pylorus.cohort.columns import find_column
from pylorus.cohort.inputs import read_inputs
from pylorus.cohort.labels import read_labels
from pylorus.cohort.roles import KINDS, ROLES
from pylorus.cohort.survival import with_named_event
from pylorus.cohort.t_stage import read_grades
from pylorus.core.errors import PylorusError, listing
from pylorus.core.options import Names, Options, PathArg, TableArg, refuse_unknown, split_names
from pylorus.core.result import Exclusion, Result
from pylorus.engine.jobs import clustered
from pylorus.learn.cases import Cases, case_unit
from pylorus.learn.folds import make_folds, require_trainable, sites_of
from pylorus.learn.targets import Request, labelled_cases
from pylorus.workflows.check.duration import Line, duration, embedding_time, learning_time
from pylorus.workflows.check.inspection import Inspected, inspect_files

_NOUNS = {"features": "feature files", "slide": "slides", "image": "images", "ct": "CT lesions"}
_SPLITS = {
    "site": "of whole sites",
    "patient": "of patients, since no site can be held out with every class on both sides",
    "given": "as the table's fold column gives them",
}
_USUAL_WIDTH = 384  # that of the default encoder


@dataclass(frozen=True, kw_only=True, repr=False)
class Checked(Result):
    #: The usable rows, as every command reads them.
    rows: pd.DataFrame
    #: What would stop `train`.
    problems: tuple[str, ...]

    @property
    def exit_status(self) -> int:
        return 2 if self.problems else super().exit_status


@clustered
def check(
    cohort: TableArg,
    target: Names | None = None,
    output: PathArg | None = None,
    *,
    positive: str | None = None,
    time: str | None = None,
    event: str | None = None,
    folds: int = 5,
    measure: bool = False,
    **options: Unpack[Options],
) -> Checked:
    """Read a cohort as `train` would, and open its files. With `output`, draw previews."""
    refuse_unknown(options, Options)
    if folds < 2:
        raise PylorusError(f"--folds must be at least 2, not {folds}.")
    if (time is None) != (event is None):
        raise PylorusError("Survival needs both --time and --event.")
    read = _read(cohort, options)
    requests = [
        Request((find_column(read.rows, n),), positive=positive) for n in split_names(target)
    ]
    if time and event:
        rows, event = with_named_event(read.rows, event)
        read = Cohort(rows, read.excluded)
        requests.append(Request((), find_column(rows, time), event))
    inspected, failures = inspect_files(read, options, for_model=bool(requests))
    usable = Cohort(read.rows[~read.rows["id"].isin([item.id for item in failures])])
    excluded = [*read.excluded, *failures]
    lines: list[Line] = [*_describe(usable, inspected)]
    problems, sizes = _mixed_features(inspected), []
    if usable.rows.empty:
        requests, problems = [], ["No file could be used."]
    for request in requests:
        try:
            cases, unlabelled = _cases(usable, request)
            excluded += unlabelled
            lines.append(_describe_target(cases, len(unlabelled)))
            lines.append(_describe_split(cases, folds))
            sizes.append(len(cases))
        except PylorusError as error:
            problems.append(str(error))
    if not problems:
        lines += _times(usable, inspected, sizes, folds, options, measure)
    left_out = Counter(item.reason for item in read.excluded if not item.failed)
    if left_out:
        lines.append(f"Left out: {left_out.total():,}, mostly: {left_out.most_common(1)[0][0]}")
    lines += [f"Problem: {problem}" for problem in problems]
    lines.insert(0, _verdict(problems, sum(item.failed for item in excluded), bool(requests)))

    folder = None if output is None else Path(output).expanduser()
    if folder:
        from pylorus.workflows.check.previews import write_check_report

        write_check_report(folder, usable, lines, excluded, options)
        lines.append(f"Report: {folder / 'report.html'}")
    return Checked(
        summary="\n".join(map(_as_text, lines)),
        output=folder,
        excluded=tuple(excluded),
        rows=usable.rows,
        problems=tuple(problems),
    )


def _as_text(line: Line) -> str:
    if isinstance(line, str):
        return line
    columns = [[str(name), *cells] for name, cells in line.items()]
    padded = [[cell.ljust(max(map(len, cells))) for cell in cells] for cells in columns]
    return "\n".join("  ".join(["", *row]).rstrip() for row in zip(*padded, strict=True))


def _read(source: TableArg, options: Options) -> Cohort:
    if is_table(source) or (options.get("clinical") is not None and Path(str(source)).is_dir()):
        return read_cohort(source, options)
    # A folder may hold several kinds of file, of which a model takes one.
    found = read_inputs(source, options)
    kinds = [kind for kind in KINDS if kind in found.rows]
    return found if len(kinds) == 1 else read_inputs(source, options, kinds[:1])


def _verdict(problems: list[str], failed: int, has_target: bool) -> str:
    if problems:
        return "Not ready to train."
    if failed:
        return f"{failed:,} of the inputs cannot be used; the rest can."
    return "Ready to train." if has_target else "All was read. Pass --target to check labels too."


def _describe(cohort: Cohort, inspected: Mapping[str, Inspected]) -> list[str]:
    rows = cohort.rows.dropna(axis=1, how="all")
    counts = [f"{_NOUNS.get(cohort.kind or '', 'rows')}: {len(rows):,}"]
    counts += [f"{role}s: {rows[role].nunique():,}" for role in ("patient", "site") if role in rows]
    lines = [f"Usable {'; '.join(counts)}."]
    if inspected:
        lines.append(f"Files: {_tally((item.description for item in inspected.values()), '; ')}.")
    if 0 < len(inspected) < len(rows):
        lines.append(f"All files exist, but only {len(inspected)} of them were read.")
    if classes := [name for item in inspected.values() for name in sorted(item.classes)]:
        lines.append(f"Slides annotated with each class: {_tally(classes, ', ', 20)}.")
    lines.append(f"Columns with a role: {listing((n for n in rows if n in ROLES[1:]), 20)}.")
    if others := [name for name in rows if name not in ROLES]:
        lines.append(f"Other columns: {listing(others, 12)}.")
    return lines


def _tally(names: Iterable[str], joint: str, most: int = 5) -> str:
    counts = Counter(names)
    shown = [f"{name} ({count:,})" for name, count in counts.most_common(most)]
    return joint.join(shown + [f"and {len(counts) - most} more"] * (len(counts) > most))


def _mixed_features(inspected: Mapping[str, Inspected]) -> list[str]:
    if origins := {name: item.origin for name, item in inspected.items() if item.origin}:
        from pylorus.slides.features import shared_origin

        try:
            shared_origin(origins)
        except PylorusError as error:
            return [str(error)]
    return []


def _cases(cohort: Cohort, request: Request) -> tuple[Cases, list[Exclusion]]:
    rows, kind = cohort.rows, cohort.kind
    others = [name for name in rows if name not in (*ROLES, *request.columns)]
    group = partial(Cases.per, case_unit(rows, [kind] if kind else [], others))
    read = read_grades if kind == "ct" else read_labels
    (cases,), unlabelled = labelled_cases(rows, request, group, read)
    return cases, unlabelled


def _describe_target(cases: Cases, unlabelled: int) -> str:
    target, table = cases.target, cases.table
    unit = "patients" if table["patient"].is_unique else "rows"
    if target.kind == "survival":
        counts = f"{table['event'].sum():,.0f} with an event"
    else:
        counts = ", ".join(
            f"{(table['truth'] == name).sum():,} '{name}'" for name in target.classes
        )
    positive = f" The positive class is '{target.classes[1]}'." if len(target.classes) == 2 else ""
    rest = f" Rows with no value, left out: {unlabelled:,}." if unlabelled else ""
    return f"Target {target.name}: {len(table):,} {unit}, {counts}.{positive}{rest}"


def _describe_split(cases: Cases, folds: int) -> str:
    made = make_folds(cases, folds)
    require_trainable(made.assign(cases))
    one_site = made.split == "patient" and sites_of(cases).nunique() < 2
    how = (
        "of patients, since the table does not name two sites" if one_site else _SPLITS[made.split]
    )
    return f"  train would use {len(set(made.repeats[0].values()))} folds {how}."


def _times(
    cohort: Cohort,
    inspected: Mapping[str, Inspected],
    sizes: list[int],
    folds: int,
    options: Options,
    measure: bool,
) -> list[Line]:
    # With drawings and no target, train fits a network to pixels, for which we have no estimate.
    if cohort.kind == "ct" or (not sizes and {"annotation", "mask"} & set(cohort.rows)):
        return []
    lines, tiles = list[Line](), [item.tiles for item in inspected.values()]
    widths = (item.origin.dimensions for item in inspected.values() if item.origin)
    if cohort.kind in ("slide", "image"):
        tiles, lines = embedding_time(cohort.rows, options, measure, max(1, len(sizes)))
    width, sizes = next(widths, _USUAL_WIDTH), sizes or [cohort.rows["patient"].nunique()]
    seconds = sum(learning_time(size, tiles, width, folds) for size in sizes)
    return [*lines, f"Learning with auto: roughly {duration(seconds)} on two recent cores."]
