import os
import subprocess
import sys

import pytest
from bad_jobs import Sized, allotment, behave, on_gpu, started

from pylorus.core.errors import PylorusError
from pylorus.engine import cores
from pylorus.engine.jobs import local, run_jobs, workers


@pytest.fixture(autouse=True)
def real_workers(monkeypatch):
    monkeypatch.setenv("PYLORUS_WORKERS", "1")


def run(*ways, **how):
    results, failures = run_jobs(behave, {str(n): way for n, way in enumerate(ways)}, "Work", **how)
    return results, [item.reason for item in failures]


@pytest.mark.parametrize("here", [False, True])
def test_each_failure_has_a_reason_and_the_rest_go_on(here):
    results, reasons = run("bad", "fine", "bug", "huge", "fine", here=here)
    assert list(results) == ["1", "4"] and results["1"] == results["4"]
    assert (results["1"] == os.getpid()) == here
    assert reasons[:2] == [
        "It is bad.",
        "Could not be processed (ZeroDivisionError: division by zero).",
    ]
    assert "more memory" in reasons[2]


@pytest.mark.parametrize(
    ("way", "message"),
    [
        ("fatal", "Nothing can go on"),
        ("unmounted", "A network drive"),
        ("full", "/data/out: the disk .* is full"),
    ],
)
def test_an_error_about_no_one_input_stops_the_batch(way, message):
    with pytest.raises(PylorusError, match=message):
        run(way, "hang")


def test_a_crash_costs_only_its_own_input_and_a_chance_death_nothing(tmp_path):
    results, (reason,) = run("fine", "crash", tmp_path / "died-once", "fine")
    assert list(results) == ["0", "2", "3"] and "crashed twice" in reason


def test_a_hang_is_ended_but_slow_progress_is_not(monkeypatch):
    monkeypatch.setenv("PYLORUS_PATIENCE", "2")
    results, (reason,) = run("slow", "hang", "fine")
    assert list(results) == ["0", "2"] and "no progress for 2 s" in reason


def test_a_workers_notes_are_shown_and_its_chatter_does_no_harm(capsys):
    assert run("noisy")[0] and capsys.readouterr() == ("", "A word from the worker.\n")


def test_large_inputs_go_first_and_results_keep_their_order():
    times, _ = run_jobs(started, {"a": Sized(1), "b": Sized(9), "c": Sized(5)}, "Work")
    assert list(times) == ["a", "b", "c"] and times["b"] < times["c"] < times["a"]


def test_a_script_needs_no_main_guard(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "from pylorus.engine.jobs import run_jobs\n"
        "def double(n): return 2 * n\n"
        "print(run_jobs(double, {'a': 21}, 'Work'))"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("({'a': 42}, [])\n", "")


def test_workers_share_out_the_cores_and_gpus(monkeypatch):
    monkeypatch.setenv("PYLORUS_WORKERS", "2")
    monkeypatch.setattr(workers, "allotted_cores", lambda: 8)
    monkeypatch.setattr(workers, "gpus_to_share", lambda device: ["4", "7"])
    given, _ = run_jobs(allotment, dict.fromkeys("abcd"), "Work", network=True)
    assert set(given.values()) == {("4", "4"), ("4", "7")}


def test_a_failing_gpu_costs_no_input(monkeypatch, tmp_path, capsys):
    def run_on(gpus, broken):
        monkeypatch.setattr(workers, "gpus_to_share", lambda device: gpus)
        given, failures = run_jobs(on_gpu, dict.fromkeys("abcdef", broken), "Work", network=True)
        assert len(given) == 6 and not failures
        return set(given.values())

    assert run_on(["4"], tmp_path / "failed-once") == {"4"}
    monkeypatch.setenv("PYLORUS_WORKERS", "2")
    assert run_on(["4", "7"], ["4"]) == {"7"}
    assert capsys.readouterr().err.count("GPU 4 failed twice") == 1
    with pytest.raises(PylorusError, match=r"launch failure\)\. No input is at fault"):
        run_on(["4", "7"], ["4", "7"])


@pytest.mark.parametrize(("gpu_gigabytes", "expected"), [(11, 2), (40, 4)])
def test_a_small_gpu_gets_one_worker(monkeypatch, gpu_gigabytes, expected):
    monkeypatch.setattr(local, "allotted_memory", lambda: 256 << 30)
    monkeypatch.setattr(local, "gpu_count", lambda device: 2)
    monkeypatch.setattr(local, "gpu_memory", lambda device: gpu_gigabytes << 30)
    assert local.workers_that_fit("auto", 8 << 30) == expected


@pytest.mark.parametrize(
    ("sizes", "gpus", "gigabytes", "expected"),
    [
        ([1] * 1000, 0, 256, 16),
        ([1] * 1000, 0, 9, 4),
        ([1] * 1000, 4, 256, 8),
        ([1] * 3, 4, 256, 3),
        ([50, *[1] * 50], 0, 256, 1),  # The large slide needs every core.
        ([0], 0, 1, 1),
    ],
)
def test_as_many_workers_as_fit_and_can_be_kept_busy(monkeypatch, sizes, gpus, gigabytes, expected):
    monkeypatch.setattr(local, "allotted_cores", lambda: 16)
    monkeypatch.setattr(local, "allotted_memory", lambda: gigabytes << 30)
    monkeypatch.setattr(local, "gpu_count", lambda device: gpus)
    assert local.count_workers(sizes, "auto") == expected


@pytest.mark.parametrize(
    "limits",
    [
        {"SLURM_CPUS_PER_TASK": "1", "SLURM_MEM_PER_NODE": "64"},
        {"SLURM_CPUS_PER_TASK": "1", "SLURM_MEM_PER_CPU": "64"},
        {"cpu.max": "50000 100000", "memory.max": str(64 << 20)},
        {
            "cpu/cpu.cfs_quota_us": "100000",
            "cpu/cpu.cfs_period_us": "100000",
            "memory/memory.limit_in_bytes": str(64 << 20),
            "memory.max": "max",
        },
    ],
)
def test_a_scheduler_or_container_limits_cores_and_memory(monkeypatch, tmp_path, limits):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(cores, "_CONTAINER", tmp_path)
    for name, value in limits.items():
        if name.isupper():
            monkeypatch.setenv(name, value)
        else:
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(value + "\n")
    assert (cores.allotted_cores(), cores.allotted_memory()) == (1, 64 << 20)
