import os
from dataclasses import dataclass

import pandas as pd

from pylorus.engine.store import Need, Store
from pylorus.slides.opened import PixelMeasure


def test_a_crash_in_an_optional_measure_costs_no_input(monkeypatch):
    @dataclass(frozen=True)
    class Named(PixelMeasure):
        crashes_on: str = ""

        def take(self, opened):
            return os._exit(1) if opened.item.id == self.crashes_on else opened.item.id

    monkeypatch.setenv("PYLORUS_WORKERS", "1")
    rows, store = pd.DataFrame({"id": ["a", "b"], "slide": ["a.svs", "b.svs"]}), Store({})
    assert not store.prepare([Need(Named(), rows), Need(Named("b"), rows, optional=True)])
    assert dict(store.get(Named(), rows)) == {"a": "a", "b": "b"}
    assert list(store.get(Named("b"), rows).reasons) == ["b"]
