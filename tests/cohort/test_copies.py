"""The same content cannot belong to two patients, under any name."""

import gzip

import numpy as np
import pandas as pd
import pytest

from pylorus import PylorusError
from pylorus.cohort.cohort import read_cohort
from pylorus.cohort.identity import content_key, refuse_copied_rows, refuse_overlap
from pylorus.cohort.inputs import read_inputs


def pixels(seed, size=2000):
    return np.random.default_rng(seed).bytes(size)


def write(folder, name, kind, seed):
    """An input whose pixels depend on the seed alone, and whose headers hold its name."""
    (folder := folder / name).mkdir()
    path = folder / f"{name}.{kind}"
    if kind == "nii.gz":
        with gzip.open(path, "wb") as stream:
            stream.write(pixels(seed))
    elif kind == "mhd":
        path.write_text("NDims = 3\nElementDataFile = image.raw\n")
        (folder / "image.raw").write_bytes(pixels(seed))
    elif kind == "mrxs":
        path.write_bytes(b"the same preview")
        (folder / name).mkdir()
        (folder / name / "Data0000.dat").write_bytes(pixels(seed))
    elif kind == "dicom":
        (folder / "notes.txt").write_text(name)
        for number in range(3):
            header = bytes(128) + b"DICM" + name.encode() + b"\xe0\x7f\x10\x00"
            (folder / f"IM{(number + len(name)) % 3}").write_bytes(header + pixels([seed, number]))
        return folder
    else:
        path.write_bytes(pixels(seed, 300_000))
    return path


def cohort(role, **paths):
    return read_cohort(pd.DataFrame({"patient": list(paths), role: list(paths.values())})).rows


@pytest.mark.parametrize(
    ("role", "kind"),
    [
        *[("features", "h5"), ("image", "png"), ("slide", "svs"), ("slide", "mrxs")],
        *[("ct", "nii.gz"), ("ct", "mhd"), ("ct", "dicom")],
    ],
)
def test_a_copy_is_refused_within_a_cohort_and_across_two(tmp_path, role, kind):
    first, other = write(tmp_path, "a", kind, 0), write(tmp_path, "b", kind, 1)
    copy = write(tmp_path, "copy", kind, 0)
    assert content_key(first) == content_key(copy) != content_key(other)
    with pytest.raises(PylorusError, match="listed under two patients: p and r"):
        cohort(role, p=first, q=other, r=copy)
    with pytest.raises(PylorusError, match="listed under two patients: p and r"):
        refuse_overlap(cohort(role, p=first, q=other), cohort(role, r=copy), "Training and test")


def test_files_that_differ_only_between_the_samples_are_not_copies(tmp_path):
    first, other = tmp_path / "a.tif", tmp_path / "b.tif"
    first.write_bytes(bytes(2_000_000))
    other.write_bytes(bytes(5000) + b"1" + bytes(2_000_000 - 5001))
    assert len(cohort("slide", p=first, q=other)) == 2


def test_copies_are_harmless_for_one_patient_or_where_nothing_is_learnt(tmp_path):
    paths = [write(tmp_path, name, "svs", 0) for name in "ab"]
    assert len(read_cohort(pd.DataFrame({"patient": "p", "slide": paths})).rows) == 2
    assert len(read_inputs(paths).rows) == 2
    table = pd.DataFrame({"patient": ["p", "q"], "slide": paths})
    assert len(read_cohort(table, allow_copies=True).rows) == 2


def test_both_kinds_of_input_are_located_and_compared(tmp_path):
    features = [write(tmp_path, name, "h5", seed) for seed, name in enumerate("ab")]
    scans = [
        write(tmp_path, name, "nii.gz", seed) for name, seed in zip("cde", (0, 1, 0), strict=True)
    ]
    table = pd.DataFrame({"patient": ["p", "q"], "features": features, "ct": scans[:2]})
    rows = read_cohort(table).rows
    assert (rows["features"].tolist(), rows["ct"].tolist()) == (features, scans[:2])
    with pytest.raises(PylorusError, match="two patients: p and q"):
        read_cohort(table.assign(ct=scans[::2]))


def patients(values):
    frame = pd.DataFrame(values).add_prefix("f")
    return frame.assign(patient=[f"p{number}" for number in range(len(frame))]), list(frame)


@pytest.mark.parametrize(("columns", "levels"), [(8, 10_000), (30, 10_000), (200, 2)])
def test_a_copied_row_is_refused_however_its_numbers_are_written(columns, levels):
    rows, names = patients(np.random.default_rng(0).integers(levels, size=(80, columns)) / 1)
    refuse_copied_rows(pd.concat([rows, rows[7:8]]), names)
    copy = rows[7:8].astype(str).assign(patient="new")
    with pytest.raises(PylorusError, match="cannot be chance: p7 and new"):
        refuse_copied_rows(pd.concat([rows, copy]), names)


def test_rows_that_are_equal_by_chance_pass():
    random = np.random.default_rng(0)
    height, weight = random.integers(160, 175, 2000), random.integers(55, 70, 2000)
    body = np.c_[height, weight, weight / height**2, height * weight, random.integers(60, 70, 2000)]
    mutations = (random.random((500, 300)) < 0.003).repeat(2, axis=1)
    unmeasured = np.r_[random.random((50, 40)), np.full((5, 40), np.nan)]
    for values in (body, mutations, unmeasured):
        rows, names = patients(values.astype(float))
        assert rows.duplicated(names).any()
        refuse_copied_rows(rows, names)
