"""Progress and notes, on standard error."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from itertools import count
from time import monotonic
from typing import NamedTuple, Protocol

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

_LOG_EVERY_S = 30
console = Console(stderr=True, markup=False, highlight=False, emoji=False)
_display: ContextVar[Progress | None] = ContextVar("display", default=None)


class Bar(NamedTuple):
    number: int
    label: str
    total: float
    unit: str
    done: float


class Listener(Protocol):
    def note(self, message: str) -> None: ...

    def moved(self, bar: Bar | None) -> None: ...

    def unhurried(self) -> AbstractContextManager[None]: ...


_listener: Listener | None = None
_numbers = count()
_said: set[str] = set()


def report_to(listener: Listener) -> None:
    """In a worker, whose parent shows the progress."""
    global _listener
    _listener = listener


def note(message: str, once: bool = False) -> None:
    """What is said `once` is not repeated by this process or by its workers."""
    if message in _said:
        return
    if once:
        _said.add(message)
    _listener.note(message) if _listener else console.print(message, soft_wrap=True)


def pulse() -> None:
    """A sign of life from work that has no bar, so that it is not taken to have hung."""
    if _listener:
        _listener.moved(None)


def unhurried() -> AbstractContextManager[None]:
    """For long work that reads no input and can give no sign of life."""
    return _listener.unhurried() if _listener else nullcontext()


@contextmanager
def mirrored_bars() -> Iterator[Callable[[Bar], None]]:
    """Yield `show(bar)`, for the bars of a worker."""
    shown: dict[int, tuple[Callable[[float], None], float]] = {}
    with ExitStack() as stack:

        def show(bar: Bar) -> None:
            if bar.number not in shown:
                shown[bar.number] = stack.enter_context(progress(bar.label, bar.total, bar.unit)), 0
            advance, before = shown[bar.number]
            advance(bar.done - before)
            shown[bar.number] = advance, bar.done

        yield show


@contextmanager
def progress(label: str, total: float, unit: str) -> Iterator[Callable[[float], None]]:
    """Yield `advance(amount)`. Bars nest; a log file gets a line twice a minute instead."""
    with _shared_display() as display:
        bar = display.add_task(label, total=total, rate="")
        start = logged = monotonic()
        done, number = 0.0, next(_numbers)

        def advance(amount: float) -> None:
            nonlocal done, logged
            done += amount
            if _listener:
                _listener.moved(Bar(number, label, total, unit, done))
                return
            now = monotonic()
            rate = max(done, 1e-9) / max(now - start, 1e-9)
            speed = f"{rate:,.1f} {unit}/s" if rate >= 0.1 else f"{rate * 60:.1f} {unit}/min"
            display.update(bar, completed=done, rate=speed)
            if display.disable and now - logged > _LOG_EVERY_S:
                logged = now
                left = (total - done) / rate / 60
                note(f"{label}: {done:,.0f} of {total:,.0f}, {speed}, {left:.1f} min left")

        try:
            yield advance
        finally:
            display.remove_task(bar)


@contextmanager
def _shared_display() -> Iterator[Progress]:
    if (display := _display.get()) is not None:
        yield display
        return
    display = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.fields[rate]}"),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        refresh_per_second=2,
        disable=bool(_listener) or not (console.is_terminal or console.is_jupyter),
    )
    token = _display.set(display)
    try:
        if not display.disable:
            display.start()
        yield display
    finally:
        if not display.disable:
            display.stop()
        _display.reset(token)
