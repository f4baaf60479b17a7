import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import dask
import pandas as pd
import psutil
import pytest
from bad_jobs import behave
from dask_jobqueue.slurm import SLURMJob
from distributed import Client, LocalCluster
from embed_runs import Embedding, listening_on, worker_in_mid_slide
from feature_cohort import feature_cohort

import pylorus
from pylorus.core.errors import PylorusError
from pylorus.engine.jobs import cluster as dask_jobs
from pylorus.engine.jobs import clustered, run_jobs
from pylorus.engine.jobs.parcel import Parcel
from pylorus.engine.jobs.slurm import SlurmSettings

LOOPBACK = "127.0.0.1"


@pytest.fixture(scope="module")
def embedding(tmp_path_factory):
    return Embedding(tmp_path_factory.mktemp("embedding"))


@pytest.fixture
def scheduler(tmp_path):
    """The address of a real one, with two workers that are processes of their own."""
    with ExitStack() as stack:
        pages = {"dashboard_address": f"{LOOPBACK}:0", "scheduler_kwargs": {"dashboard": False}}
        cluster = stack.enter_context(LocalCluster(n_workers=0, host=LOOPBACK, **pages))
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        command += ["--nthreads=1", "--no-nanny", "--no-dashboard", f"--host={LOOPBACK}"]
        command += [f"--dashboard-address={LOOPBACK}:0", f"--local-directory={tmp_path}"]
        for _ in range(2):
            stack.callback(stack.enter_context(subprocess.Popen(command)).kill)
        with Client(cluster, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield cluster.scheduler_address


@clustered
def workflow(*ways, during=lambda: None, **options):
    results, failures = run_jobs(behave, {str(way): way for way in ways}, "Work")
    return results, failures, during()


def test_killing_a_worker_in_mid_slide_changes_nothing(embedding, scheduler, tmp_path):
    slides, output = embedding.fresh_slides(tmp_path), tmp_path / "out"
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(pylorus.embed, slides, output, cluster=scheduler, **embedding.options)
        ours = worker_in_mid_slide(output)
        dask_worker = ours.parent()
        assert "distributed.cli.dask_worker" in dask_worker.cmdline()
        dask_worker.kill()
        ours.kill()
        result = run.result()
    assert result.exit_status == 0 and embedding.whole_files(output) == set(embedding.expected)
    assert not list(output.rglob(".partial-*"))
    local = pd.read_csv(embedding.drawn.with_name("expected") / "quality.csv")
    pd.testing.assert_frame_equal(*(t.drop(columns="source") for t in (result.quality, local)))


def test_folds_on_a_cluster_give_the_same_predictions(tmp_path, no_figures):
    cohort, config = feature_cohort(tmp_path / "bags"), {"auto": {"use_attention": False}}
    here, there = (
        pylorus.train(cohort, "ebv", tmp_path / name, folds=3, config=config, **where).predictions
        for name, where in {"here": {}, "there": {"cluster": "local"}}.items()
    )
    pd.testing.assert_frame_equal(here, there)


def test_a_local_cluster_isolates_crashes_and_stays_on_loopback():
    def ports():
        return listening_on(psutil.Process(), *psutil.Process().children(recursive=True))

    results, (failure,), addresses = workflow("fine", "crash", during=ports, cluster="local")
    assert results["fine"] != os.getpid() and "crashed twice" in failure.reason
    assert addresses == {LOOPBACK}


@pytest.mark.parametrize(
    ("nanny", "gigabytes", "expected"),
    [(None, 64, (4, 1)), (None, 16, (2, 1)), ("tcp://a:9", 64, (4, 8)), ("tcp://a:9", 16, (1, 8))],
)
def test_a_dask_worker_takes_its_share_of_its_machine(monkeypatch, nanny, gigabytes, expected):
    worker = SimpleNamespace(address="tcp://a:1", nanny=nanny, state=SimpleNamespace(nthreads=4))
    threads = {"tcp://a:1": 4, "tcp://a:2": 4, "tcp://b:1": 4}
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.delenv("SLURM_CPUS_PER_TASK", raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 16)
    monkeypatch.setattr(psutil.Process, "cpu_affinity", lambda _: range(16), raising=False)
    monkeypatch.setattr("pylorus.engine.cores._container_limit", lambda *files: [])
    monkeypatch.setattr("pylorus.engine.jobs.local.allotted_memory", lambda: gigabytes << 30)
    monkeypatch.setattr(dask_jobs, "get_worker", lambda: worker)
    monkeypatch.setattr(dask_jobs, "get_client", lambda: SimpleNamespace(nthreads=lambda: threads))
    assert dask_jobs._allotment(Parcel(b"", "cpu", None, memory=8 << 30)) == expected


def test_the_slurm_script_is_what_dask_jobqueue_writes_for_these_settings():
    given = ["partition=gpu", "account=lab", "gpus=2", "cores=16", "memory=64G", "time=1-12:00:00"]
    script = SLURMJob("tls://head:1", name="w", **SlurmSettings.given(given).job()).job_script()
    wanted = "-J pylorus,-p gpu,-A lab,-n 1,--cpus-per-task=16,--mem=64G,-t 1-12:00:00,--gres=gpu:2"
    directives = [line[8:] for line in script.splitlines() if line.startswith("#SBATCH ")]
    assert directives == wanted.split(",")
    assert "--nthreads 4 " in script and "--no-dashboard" in script


@pytest.fixture
def sbatch(tmp_path, monkeypatch):
    """Stands in for SLURM: give it the shell commands that `sbatch SCRIPT` is to run."""
    if sys.platform != "linux":
        pytest.skip("SLURM runs on Linux")
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    def install(commands):
        for name, text in {"sbatch": commands, "scancel": "kill $1"}.items():
            (tmp_path / name).write_text(f"#!/bin/bash\ncd {tmp_path}\n{text}\n")
            (tmp_path / name).chmod(0o700)

    return install


def test_slurm_jobs_join_with_this_runs_keys_and_an_ended_one_is_replaced(sbatch, tmp_path):
    sbatch('cp $1 job$$.sh; sed -i "s/^[^#].*dask_worker/exec &/" job$$.sh\n'
           "bash job$$.sh >log 2>&1 & echo Submitted batch job $!")  # fmt: skip

    def keys():
        words = next(tmp_path.glob("job*.sh")).read_text().split()
        assert any(word.startswith(f"tls://{LOOPBACK}:") for word in words)
        key = Path(words[words.index("--tls-key") + 1])
        return key, key.parent.stat().st_mode & 0o077

    settings = {"jobs": 1, "cores": 1, "interface": "lo"}
    with dask.config.set({"distributed.deploy.lost-worker-timeout": "0.1s"}):
        results, _, (key, open_to_others) = workflow(
            (tmp_path / "ended",), during=keys, cluster="slurm", slurm=settings
        )
    assert len(list(tmp_path.glob("job*.sh"))) == 2
    assert results and not open_to_others and not key.exists()


def test_slurms_refusal_is_passed_on(sbatch, capsys):
    sbatch("echo 'sbatch: error: invalid partition specified: x' >&2; exit 1")
    with pytest.raises(PylorusError, match="SLURM took no job"):
        workflow("fine", cluster="slurm", slurm=["partition=x", "interface=lo"])
    assert "invalid partition specified: x" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cluster": "slrum"}, "Did you mean 'slurm'"),
        ({"slurm": "gpus=1"}, "for --cluster slurm"),
        ({"cluster": "slurm", "slurm": "gpu=1"}, "Did you mean 'gpus'"),
        ({"cluster": "slurm", "slurm": "partition=a\nb"}, "partition"),
        ({"cluster": "slurm", "slurm": "memory=lots"}, "memory"),
    ],
)
def test_wrong_settings_are_refused(options, message):
    with pytest.raises(PylorusError, match=message):
        workflow("fine", **options)


def test_shards_share_a_folder_and_cover_each_slide_once(embedding, tmp_path, cli):
    slides, output = embedding.fresh_slides(tmp_path), tmp_path / "out"
    for number in range(3):
        run = cli("embed", slides, "-o", output, "--shard", f"{number}/3", *embedding.flags())
        assert run.status == 0 and "already done" not in run.text
    tables = sorted(output.glob("shards/*/quality.csv"))
    assert [pd.read_csv(path).id.tolist() for path in tables] == [["s0", "s3"], ["s1"], ["s2"]]
    assert "4 already done" in pylorus.embed(slides, output, **embedding.options).summary
    assert set(pd.read_csv(output / "quality.csv").id) == embedding.whole_files(output)
    for wrong, message in {"4/3": "as in 3/10", "x": "as in 3/10", "1/5": "cannot fill"}.items():
        assert message in cli("embed", slides, "-o", output, "--shard", wrong).text
