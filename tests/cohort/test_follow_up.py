import numpy as np
import pandas as pd
import pytest

from pylorus import PylorusError
from pylorus.cohort.survival import is_stage, read_events, read_stages, read_survival


def column(cells, name="status"):
    return pd.Series(cells, name=name, dtype=object)


@pytest.mark.parametrize(
    "cells",
    [
        ("1:DECEASED", "0:LIVING"),
        ("Dead", " alive"),
        ("1.0", "0"),
        ("TRUE", "FALSE"),
        ("2:Dead", "1:Alive"),
        ("0: dead", "1: alive"),
        ("1:DEAD WITH TUMOR", "0:ALIVE OR DEAD TUMOR FREE"),
        ("Recurred/Progressed", "DiseaseFree"),
        ("死亡", "存活"),
    ],
)
def test_events_as_people_write_them(cells):
    np.testing.assert_equal(read_events(column([*cells, None])).tolist(), [1, 0, np.nan])


@pytest.mark.parametrize(
    ("cells", "name", "message"),
    [
        (["0", "1", "2"], "status", "Competing risks"),
        (["dead", "moved"], "status", '--missing "moved"'),
        (["0", "1"], "censorship", "either the event or its absence"),
    ],
)
def test_events_that_could_be_misread_are_refused(cells, name, message):
    with pytest.raises(PylorusError, match=message):
        read_events(column(cells, name))


def test_negative_times_are_named_and_gaps_are_not_failures():
    rows = pd.DataFrame(
        {"id": list("abcd"), "Days": ["0", "-3", None, "9"], "e": ["1", "1", "0", None]},
        dtype=object,
    )
    follow_up, excluded = read_survival(rows, "days", "e")
    assert follow_up.to_dict("list") == {"time": [0], "event": [True]}
    assert [(item.id, item.failed) for item in excluded] == [
        ("b", True),
        ("c", False),
        ("d", False),
    ]
    assert "negative (-3)" in excluded[0].reason


def test_stages_as_people_write_them():
    cells = ["stage iiib", "STAGE IV", "IA", "2b", "ⅢC期", "pStage IB1", "Stage 0", "Stage X"]
    np.testing.assert_equal(read_stages(column(cells)).tolist(), [3, 4, 1, 2, 3, 1, 0, np.nan])
    with pytest.raises(PylorusError, match="'II/III', which is not a stage"):
        read_stages(column(["II/III"]))


@pytest.mark.parametrize(
    ("name", "cell", "wanted"),
    [
        ("ajcc", "Stage II", True),
        ("TNM stage", "2", True),
        ("T stage", "2", False),
        ("grade", "II", False),
    ],
)
def test_grades_and_t_categories_are_not_stages(name, cell, wanted):
    assert is_stage(column([cell], name)) is wanted
