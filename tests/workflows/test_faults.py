"""The real command, with real workers, meeting real faults."""

import ctypes
import os
import random
import signal
import struct
import subprocess
import sys
import time
import zlib

import h5py
import numpy as np
import pandas as pd
import psutil
import pytest
import tifffile
from embed_runs import Embedding, wait_for, worker_in_mid_slide

import pylorus
from pylorus.core.errors import PylorusError
from pylorus.slides.embedding.folder import FeatureFolder
from pylorus.slides.embedding.recipe import make_recipe
from pylorus.slides.embedding.writer import feature_writer

resource = pytest.importorskip("resource", reason="these faults are made with Unix's tools")


@pytest.fixture(scope="module")
def embedding(tmp_path_factory):
    return Embedding(tmp_path_factory.mktemp("embedding"))


@pytest.fixture
def slides(embedding, tmp_path):
    return embedding.fresh_slides(tmp_path)


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out"


def command(*arguments, before=None):
    return subprocess.Popen(
        [sys.executable, "-m", "pylorus", *map(str, arguments)],
        env=os.environ | {"PYLORUS_WORKERS": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        preexec_fn=before,
    )


@pytest.fixture
def start(embedding, slides, output):
    return lambda before=None: command(
        "embed", slides, "-o", output, *embedding.flags(), before=before
    )


@pytest.fixture
def rerun_does_only_what_is_left(embedding, slides, output):
    def check():
        kept = {name: (output / f"{name}.h5").stat() for name in embedding.whole_files(output)}
        assert pylorus.embed(slides, output, **embedding.options).exit_status == 0
        assert embedding.whole_files(output) == set(embedding.expected)
        for name, before in kept.items():
            assert (output / f"{name}.h5").stat().st_mtime_ns == before.st_mtime_ns
        assert not list(output.rglob(".partial-*")) and not (output / "superseded").exists()

    return check


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_ctrl_c_says_so_and_leaves_only_whole_files(start, output, rerun_does_only_what_is_left):
    with start(lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as run:
        wait_for(lambda: list(output.glob("s*.h5")))
        worker = worker_in_mid_slide(output)
        os.killpg(run.pid, signal.SIGINT)
        text = run.stdout.read()
    assert (run.returncode, text.split(".")[0], text.count("\n")) == (130, "Interrupted", 1)
    assert is_gone(worker) and not list(output.rglob(".partial-*"))
    rerun_does_only_what_is_left()


def test_kills_lose_nothing_and_leave_no_worker(
    embedding, start, output, rerun_does_only_what_is_left
):
    finished, delays = set(), random.Random(0)
    for kill in (os.kill, os.killpg):  # the command alone, then its worker too
        with start() as run:
            wait_for(lambda: list(output.glob(f".partial-*-{run.pid}-*")))
            worker = worker_in_mid_slide(output)
            time.sleep(delays.uniform(0, 0.1))
            kill(run.pid, signal.SIGKILL)
        wait_for(lambda worker=worker: is_gone(worker))
        assert finished <= (finished := embedding.whole_files(output))
    assert list(output.glob(".partial-*"))
    rerun_does_only_what_is_left()


def test_a_killed_worker_is_replaced(embedding, start, output):
    with start() as run:
        worker_in_mid_slide(output).kill()
        assert "Embedded 4 of 4" in run.stdout.read()
    assert embedding.whole_files(output) == set(embedding.expected)
    assert run.returncode == 0 and not list(output.rglob(".partial-*"))


def test_two_runs_may_share_a_folder(start, rerun_does_only_what_is_left):
    with start() as first, start() as second:
        assert all("Embedded 4 of 4" in run.stdout.read() for run in (first, second))
    rerun_does_only_what_is_left()


def test_but_not_with_different_settings(embedding, slides, output):
    theirs = make_recipe(embedding.options | {"tile_um": 64})
    with FeatureFolder(output).claimed(theirs), pytest.raises(PylorusError, match="Another run"):
        pylorus.embed(slides, output, **embedding.options)


def test_a_full_disk_stops_the_batch(start, output, rerun_does_only_what_is_left):
    """A limit on the size of files fails each write as a quota does."""
    with start(lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))) as run:
        text = run.stdout.read()
    assert run.returncode == 2 and text.count("\n") == 1, text
    assert f"Cannot write in {output}: the disk or your quota is full" in text
    assert not list(output.iterdir())
    rerun_does_only_what_is_left()


def test_a_disk_that_is_full_for_a_moment_leaves_no_file_with_a_hole(embedding, output):
    features = embedding.expected["s0"]
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(PylorusError, match="is full"), feature_writer(output / "s0.h5") as writer:
        try:
            resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, usual[1]))
            for _ in range(3000):
                writer.add(0, 0, np.ones(1024, np.float32))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)
        writer.finish(features.origin.recipe, features.source)
    assert not list(output.iterdir())


def bound_by_permissions():
    """Root writes anywhere, unless it gives up that capability."""
    if os.getuid() == 0:
        drop_capability, override_permissions = 24, 1
        ctypes.CDLL(None).prctl(drop_capability, override_permissions, 0, 0, 0)


@pytest.mark.parametrize("place", ["", "thumbnails"])
def test_a_read_only_folder_stops_the_batch(start, output, place):
    (output / place).mkdir(parents=True)
    (output / place).chmod(0o555)
    with start(bound_by_permissions) as run:
        text = run.stdout.read()
    assert run.returncode == 2 and f"Cannot write in {output / place}: it is read-only" in text


def claiming(path, tags, **layout):
    tifffile.imwrite(path, np.zeros((256, 256, 3), np.uint8), resolution=(2e4, 2e4), **layout)
    with tifffile.TiffFile(path, mode="r+") as file:
        for name, value in (tags | {"ResolutionUnit": 3}).items():
            file.pages[0].tags[name].overwrite(value, dtype="I")


def write_absurd_pixels(folder):
    folder.mkdir()
    tiled = {"tile": (256, 256), "compression": "zlib"}
    for name, side in {"vast": 2**31 - 1, "within-limits": 400_000}.items():
        size = {"ImageWidth": side, "ImageLength": side}
        claiming(folder / f"{name}.tif", size, **tiled)
        claiming(folder / f"{name}-strip.tif", size | {"RowsPerStrip": side}, compression="zlib")
        claiming(
            folder / f"{name}-tile.tif", size | {"TileWidth": side, "TileLength": side}, **tiled
        )
    claiming(folder / "long-tile.tif", {"TileByteCounts": 2**32 - 1}, **tiled)
    chunks = [b"IHDR" + struct.pack(">2I5B", 2**20, 2**20, 8, 2, 0, 0, 0), b"IDAT", b"IEND"]
    framed = [struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks]
    (folder / "picture.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
    return folder


def cap_memory():
    resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))


def assert_refused_by_name(reasons):
    assert not [reason for reason in reasons if "memory" in reason or "Could not" in reason]


def test_slides_that_claim_absurd_sizes_are_refused_under_a_memory_cap(embedding, tmp_path, output):
    files = list(write_absurd_pixels(tmp_path / "absurd").iterdir())
    with command("embed", *files, "-o", output, *embedding.flags(), before=cap_memory) as run:
        assert f"Embedded 0 of {len(files)}" in run.stdout.read()
    assert_refused_by_name(pd.read_csv(output / "excluded.csv").reason)


def test_so_are_features_and_ct(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("features", (10**9, 1024), np.float32, chunks=True)
    header = "NRRD0004\ntype: short\ndimension: 3\nsizes: 30000 30000 30000\nendian: little\n"
    (tmp_path / "a.nrrd").write_text(f"{header}encoding: raw\n\n0000")
    (tmp_path / "features.csv").write_text("patient,features\na,a.h5")
    (tmp_path / "ct.csv").write_text("patient,ct,mask\na,a.nrrd,a.nrrd")
    for table, reason in {"features.csv": "a.h5 holds over", "ct.csv": "a.nrrd"}.items():
        with command("check", tmp_path / table, before=cap_memory) as run:
            text = run.stdout.read()
        assert reason in text
        assert_refused_by_name([text])
