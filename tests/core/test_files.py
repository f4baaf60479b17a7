import errno
import io
import json
import os
import subprocess
import sys
from itertools import count
from pathlib import Path

import pandas as pd
import pytest
import typer
from hypothesis import given
from hypothesis import strategies as st

from pylorus.cli.main import main
from pylorus.cohort.table import read_table
from pylorus.core import cache
from pylorus.core.cache import fingerprint
from pylorus.core.errors import PylorusError
from pylorus.core.files import (
    _as_text,
    as_written,
    atomic,
    safe_name,
    write_csv,
    write_json,
    write_text,
)
from pylorus.core.output import results_folder
from pylorus.core.scratch import locked, scratch, sweep
from pylorus.engine.memo import remembered


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "a.txt").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic(tmp_path / "a.txt") as partial:
        partial.write_text("ha")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.txt", "old")]


def test_formulas_stay_text_and_read_back(tmp_path):
    ids = ["=1+1", "@A1", "-cmd", "-1.5", "+", "胃癌"]
    write_csv(tmp_path / "a.csv", pd.DataFrame({"id": ids, "n": 1}))
    written = pd.read_csv(tmp_path / "a.csv", dtype=str)["id"].tolist()
    assert written == ["'=1+1", "'@A1", "'-cmd", "-1.5", "+", "胃癌"]
    assert read_table(tmp_path / "a.csv")["id"].tolist() == ids


@given(st.text("'=+-@a1."))
def test_quoting_is_reversible(text):
    assert as_written(_as_text(text)) == text


def test_a_fingerprint_survives_a_move_but_not_a_change(tmp_path):
    (first := tmp_path / "a").write_bytes(b"one")
    before = fingerprint(first)
    moved = first.rename(tmp_path / "b")
    assert fingerprint(moved) == before
    moved.write_bytes(b"two")
    assert fingerprint(moved) != before


def test_earlier_results_are_set_aside_and_strangers_are_refused(tmp_path):
    for text in ("first", "second"):
        with results_folder(tmp_path, ["a.csv"]) as staging:
            (staging / "a.csv").write_text(text)
    assert (tmp_path / "a.csv").read_text() == "second"
    assert (tmp_path / "earlier/1/a.csv").read_text() == "first"
    (tmp_path / "mine.csv").write_text("mine")
    with (
        pytest.raises(PylorusError, match="already holds mine"),
        results_folder(tmp_path, ["mine.csv"]),
    ):
        pass


def test_only_unfinished_files_whose_maker_is_gone_are_swept(tmp_path):
    with scratch(tmp_path) as ours:
        dead = ours.with_name(ours.name.replace(f"-{os.getpid()}-", "-99999999-"))
        recent, old = (tmp_path / f".partial-00000000-1-{name}" for name in ("recent", "old"))
        for path in (ours, dead, recent, old, tmp_path / ".partial-of-the-user"):
            path.touch()
        os.utime(old, (0, 0))
        sweep(tmp_path)
        assert set(tmp_path.iterdir()) == {ours, recent, tmp_path / ".partial-of-the-user"}


def test_a_killed_runs_lock_holds_nobody_up(tmp_path):
    script = (
        "import os, pathlib, sys; from pylorus.core.scratch import locked\n"
        "with locked(pathlib.Path(sys.argv[1])): os._exit(9)"
    )
    assert (
        subprocess.run([sys.executable, "-c", script, tmp_path / ".pylorus.lock"]).returncode == 9
    )
    with results_folder(tmp_path, ["a"]) as staging:
        (staging / "a").touch()
    assert (tmp_path / "a").exists()


@pytest.mark.parametrize("name", ["earlier", "Figures"])
def test_an_input_named_like_part_of_the_results_is_refused_before_any_work(tmp_path, name):
    with pytest.raises(PylorusError, match="Rename"), results_folder(tmp_path, ["figures", name]):
        pass
    assert not list(tmp_path.iterdir())


def test_large_files_that_differ_in_one_byte_have_different_fingerprints(tmp_path, monkeypatch):
    """Even with one size and one time, as two uncompressed TIFFs from an archive have."""
    monkeypatch.setattr(cache, "_SETTLED_AFTER_NS", 0)
    read, real = [], cache.file_checksum
    monkeypatch.setattr(cache, "file_checksum", lambda path: read.append(path.name) or real(path))

    def write(name, mark):
        (tmp_path / "new").write_bytes(bytes(300_000) + mark + bytes(2 << 20))
        os.utime(tmp_path / "new", (0, 0))
        return (tmp_path / "new").replace(tmp_path / name)

    first, second = write("a", b"1"), write("b", b"2")
    before = fingerprint(first)
    assert fingerprint(first) == before != fingerprint(second) and read == ["a", "b"]
    assert fingerprint(write("a", b"3")) != before


def test_a_changed_fact_is_worked_out_again(tmp_path, monkeypatch):
    monkeypatch.setenv("PYLORUS_CACHE", str(tmp_path))
    assert remembered("key", lambda: [0.25]) == remembered("key", list) == [0.25]
    path = tmp_path / "facts" / "key.json"
    for damaged in (path.read_bytes().replace(b"0.25", b"0.75"), b"[0.75]", bytes(9)):
        path.write_bytes(damaged)
        assert remembered("key", lambda: [0.25]) == [0.25]


def publish(output, text, resume=""):
    with results_folder(output, ["models", "predictions.csv", "report.html"], resume) as staging:
        for name in ("models/a", "predictions.csv", "report.html"):
            write_text(staging / name, text)


def texts_in(folder):
    return [(folder / name).read_text() for name in ("models/a", "predictions.csv", "report.html")]


@pytest.mark.parametrize("resume", ["", "key"])
@pytest.mark.parametrize("failing", range(6))
def test_a_failed_move_loses_neither_run(tmp_path, monkeypatch, failing, resume):
    publish(tmp_path, "old")
    calls, rename = count(), Path.rename

    def flaky(source, target):
        if next(calls) == failing:
            raise PermissionError(errno.EACCES, "It is being used by another process", str(source))
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", flaky)
    with pytest.raises(PylorusError, match=r"are in .*unpublished.1, but .* such as Excel"):
        publish(tmp_path, "new", resume)
    assert texts_in(tmp_path) == ["old"] * 3 and not (tmp_path / "earlier").exists()
    publish(tmp_path, "third")
    assert texts_in(tmp_path / "unpublished/1") == ["new"] * 3
    assert texts_in(tmp_path / "earlier/1") == ["old"] * 3 and texts_in(tmp_path) == ["third"] * 3


def test_models_outlive_a_failure_of_the_report(tmp_path, capsys):
    with pytest.raises(ZeroDivisionError), results_folder(tmp_path, ["models"]) as staging:
        write_text(staging / "models/a", "trained")
        write_text(staging / "report.html", str(1 / 0))
    assert (tmp_path / "unpublished/1/models/a").read_text() == "trained"
    assert str(tmp_path / "unpublished/1") in capsys.readouterr().err


def test_an_unwritable_folder_is_refused_before_any_lock_is_awaited(tmp_path, monkeypatch):
    def refuse(path, content):
        raise PermissionError(errno.EACCES, "Access is denied")

    monkeypatch.setattr(Path, "write_bytes", refuse)
    with pytest.raises(PylorusError, match="read-only"), locked(tmp_path / "lock"):
        pass


def test_names_that_are_not_utf8_are_written_and_read_back(tmp_path):
    name = "胃/caf\udce9.svs"
    write_json(tmp_path / "a.json", name)
    write_csv(tmp_path / "a.csv", pd.DataFrame({"slide": [name]}, dtype=object))
    assert json.loads((tmp_path / "a.json").read_text("utf-8")) == name
    assert as_written(pd.read_csv(tmp_path / "a.csv")["slide"][0]) == name


def test_long_names_fit_a_file_system_and_stay_apart(tmp_path):
    for ending in "甲乙":
        (tmp_path / f"{safe_name('胃' * 120 + ending)}-ebv-tracer-macenko-slide.csv").touch()
    assert len(list(tmp_path.iterdir())) == 2 and safe_name("MSI status") == "MSI_status"


def test_output_survives_a_code_page_without_its_letters(monkeypatch):
    log = io.TextIOWrapper(io.BytesIO(), "cp1252")
    monkeypatch.setattr(sys, "stdout", log)
    monkeypatch.setattr("pylorus.cli.main.app", lambda *_, **__: typer.echo("é胃"))
    main([])
    assert log.buffer.getvalue().strip() == b"\xe9\\u80c3"
