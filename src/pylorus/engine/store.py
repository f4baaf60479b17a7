"""All that one command has worked out, so that its methods and folds do nothing twice."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from pylorus.core.errors import PylorusError
from pylorus.core.progress import progress
from pylorus.core.result import Exclusion
from pylorus.engine.jobs import run_folds, run_jobs
from pylorus.engine.jobs.parcel import Failure, outcome_of
from pylorus.engine.jobs.placement import placement
from pylorus.engine.measures import CachedMeasure, Measure, Opened

if TYPE_CHECKING:
    import pandas as pd


_HELD_BYTES = 1 << 17  # Larger results wait in the cache, so that memory does not grow with them.


class Need(NamedTuple):
    """A measure of some of a cohort's rows."""

    measure: Measure | None
    rows: pd.DataFrame
    #: Whether an input still counts if this fails.
    optional: bool = False
    #: Runs in this process once the measures are taken, and names further inputs that fail.
    check: Callable[[Store], list[Exclusion]] | None = None


class Training(NamedTuple):
    """A slow fit that several folds or methods may ask for. Its key covers all that it learns from."""

    key: str
    run: Callable[[Store], Any]


class _OnDisk(NamedTuple):
    path: Path


class _Job(NamedTuple):
    item: Any
    measures: list[int]
    known: dict[str, Any]


class Store:
    def __init__(self, options: Mapping[str, Any]) -> None:
        self.options = options
        #: By input, then by the measure's key: a result, where one lies, or a `Failure`.
        self._taken: dict[Hashable, dict[str, Any]] = {}
        self._made: dict[Hashable, Any] = {}

    def take(self, needs: Iterable[Need]) -> None:
        """In one job for each input, which is opened once for all its measures."""
        wanted = ((need.measure, need.rows) for need in needs)
        self._take([(each, each.inputs(rows, self.options)) for each, rows in wanted if each])

    def prepare(self, needs: Sequence[Need]) -> list[Exclusion]:
        """As `take`. Gives the inputs that cannot be used, each with its first reason."""
        self.take(needs)
        failures: dict[str, Exclusion] = {}
        for measure, rows, optional, check in needs:
            found = self.get(measure, rows).failures if measure and not optional else []
            for item in found + (check(self) if check else []):
                failures.setdefault(item.id, item)
        return list(failures.values())

    def get[T](self, measure: Measure[T], rows: pd.DataFrame) -> Measured[T]:
        """Each row's result, by id. What was not prepared is taken now."""
        inputs = measure.inputs(rows, self.options)
        self._take([(measure, inputs)])
        return Measured(measure, self._outcomes(measure, inputs))

    def once[T](self, key: Hashable, make: Callable[[], T]) -> T:
        """For what is made from several inputs, such as a stain reference. It stays in memory."""
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    def trained(self, training: Training) -> Any:
        return self.once(training.key, partial(training.run, self))

    def train_together(self, trainings: Iterable[Training]) -> None:
        """On a cluster, each becomes a job of its own, and no two folds then repeat one."""
        if not placement().cluster:
            return
        waiting = {each.key: each for each in trainings if each.key not in self._made}
        jobs = {f"Training {number}": each for number, each in enumerate(waiting.values(), 1)}
        if jobs:
            with progress("Training networks", len(jobs), "networks") as advance:
                self._made.update(zip(waiting, run_folds(self.trained, jobs, advance), strict=True))

    def _outcomes(self, measure: Measure, inputs: Mapping[str, Hashable]) -> dict[str, Any]:
        return {name: self._taken[item][measure.key] for name, item in inputs.items()}

    def _take(self, wanted: Sequence[tuple[Measure, Mapping[str, Hashable]]]) -> None:
        measures = [measure for measure, _ in wanted]
        lacking: dict[Hashable, dict[str, int]] = {}
        for number, (measure, inputs) in enumerate(wanted):
            for item in inputs.values():
                if measure.key not in self._taken.setdefault(item, {}):
                    lacking.setdefault(item, {}).setdefault(measure.key, number)
        if not lacking:
            return
        jobs = {
            str(n): _Job(
                item, list(own.values()), self._known(item, [measures[k] for k in own.values()])
            )
            for n, (item, own) in enumerate(lacking.items())
        }
        used = {number: measures[number] for job in jobs.values() for number in job.measures}
        slowest = max(used.values(), key=lambda measure: measure.runs_network)
        results, crashed = run_jobs(
            partial(_take_all, used),
            jobs,
            slowest.activity,
            network=slowest.runs_network,
            memory=sum({measure.memory for measure in used.values()}),
        )
        for lost in crashed:
            # Of several measures, any may be at fault. Each is tried alone when it is asked for.
            if len(keys := lacking[jobs[lost.id].item]) == 1:
                results[lost.id] = dict.fromkeys(keys, Failure(lost.reason))
        for name, found in results.items():
            self._taken[jobs[name].item].update(found)

    def _known(self, item: Hashable, measures: Sequence[Measure]) -> dict[str, Any]:
        keys = {other.key for measure in measures for other in measure.builds_on}
        own = self._taken[item]
        return {key: own[key] for key in keys & own.keys() if not isinstance(own[key], Failure)}


class Measured[T](Mapping[str, T]):
    """The results of the inputs that could be measured, by id, and the `reasons` of the rest."""

    def __init__(self, measure: Measure[T], outcomes: Mapping[str, Any]) -> None:
        self._measure = measure
        self.reasons = {k: v.reason for k, v in outcomes.items() if isinstance(v, Failure)}
        self._found = {k: v for k, v in outcomes.items() if k not in self.reasons}

    def __getitem__(self, name: str) -> T:
        if name in self.reasons:
            raise PylorusError(f"{name} failed on a second reading: {self.reasons[name]}")
        if isinstance(value := self._found[name], _OnDisk):
            assert isinstance(self._measure, CachedMeasure)
            return self._measure.read(value.path)
        return value

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self._found else default

    def __contains__(self, name: object) -> bool:
        return name in self._found

    def __iter__(self) -> Iterator[str]:
        return iter(self._found)

    def __len__(self) -> int:
        return len(self._found)

    @property
    def failures(self) -> list[Exclusion]:
        return [Exclusion(name, reason) for name, reason in self.reasons.items()]


def _take_all(measures: Mapping[int, Measure], job: _Job) -> Any:
    """One measure's failure leaves the others standing, unless it must stop the whole batch."""
    results = {}
    with measures[job.measures[0]].open(job.item) as opened:
        opened.taken |= job.known
        for measure in map(measures.__getitem__, job.measures):
            results[measure.key] = outcome = outcome_of(partial(_to_hold, opened), measure)
            if isinstance(outcome, Failure) and outcome.stops_batch:
                return outcome
    return results


def _to_hold(opened: Opened, measure: Measure) -> Any:
    value = opened.take(measure)
    if isinstance(measure, CachedMeasure) and opened.uses_cache:
        size = sum(getattr(part, "nbytes", 0) for part in measure.pack(value).values())
        if size > _HELD_BYTES:
            return _OnDisk(measure.path(opened))
    return value
