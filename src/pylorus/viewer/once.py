"""Slow work that many requests wait for at the same moment."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from functools import cache


def once[Value](make: Callable[[], Value]) -> Callable[[], Value]:
    """The first caller does the work and the others wait for it. A failure is tried again."""
    lock, kept = threading.Lock(), cache(make)

    def get() -> Value:
        with lock:
            return kept()

    return get


class Recent[Key: Hashable, Value]:
    """The few values that were last asked for, each made once."""

    def __init__(self, make: Callable[[Key], Value], most: int) -> None:
        self._make, self._most = make, most
        self._kept: OrderedDict[Key, Callable[[], Value]] = OrderedDict()
        self._lock = threading.Lock()

    def __call__(self, key: Key) -> Value:
        with self._lock:
            get = self._kept.setdefault(key, once(lambda: self._make(key)))
            self._kept.move_to_end(key)
            if len(self._kept) > self._most:
                self._kept.popitem(last=False)
        return get()

    def clear(self) -> None:
        with self._lock:
            self._kept.clear()
