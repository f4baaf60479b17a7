"""`--files` never gives a row another patient's file, nor a slide another slide's annotation."""

import unicodedata

import pandas as pd
import pytest

from pylorus import PylorusError
from pylorus.cohort.cohort import read_cohort

UUID = "0a1b2c3d-4e5f-6071-8293-a4b5c6d7e8f9"


@pytest.fixture
def read(tmp_path):
    """The cohort of a folder whose files all differ, with its paths as they were given."""

    def read(files, **columns):
        for name in files:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(name)
        cohort = read_cohort(pd.DataFrame(columns), {"files": tmp_path})
        rows = cohort.rows.map(
            lambda cell: cell.relative_to(tmp_path).as_posix() if hasattr(cell, "parts") else cell
        )
        return rows.astype(object).where(rows.notna(), None), {e.id: e for e in cohort.excluded}

    return read


def owners(rows, role):
    return dict(zip(rows[role], rows["patient"], strict=True))


@pytest.mark.parametrize("written", ["P1.h5", "P1"])
@pytest.mark.parametrize("other", ["P1_HER2.h5", "P1 old.h5", "P1.2.h5", "P1/x.h5"])
def test_nothing_stands_in_for_a_named_file(read, written, other):
    rows, excluded = read([other, "P2.svs.h5"], patient=["a", "b"], features=[written, "P2.h5"])
    assert owners(rows, "features") == {"P2.svs.h5": "b"}
    assert excluded["P1"].failed


def test_named_files_that_are_all_absent_are_not_then_sought_by_patient(read):
    with pytest.raises(PylorusError, match=r"The table has P1\.h5; the folder has P1_b"):
        read(["P1_b.h5"], patient=["P1"], features=["P1.h5"])


@pytest.mark.parametrize("written", [["x/ct.nii", "y/ct.nii"], ["ct.nii", "ct.nii"]])
def test_a_namesake_in_another_folder_is_not_taken(read, written):
    rows, _ = read(["y/ct.nii"], patient=["x", "y"], ct=written)
    assert owners(rows, "ct") == {"y/ct.nii": "y"}


def test_a_named_extension_chooses_between_two_formats(read):
    rows, _ = read(["a.svs", "a.tif"], patient=["p"], slide=["a.tif"])
    assert rows["slide"].tolist() == ["a.tif"]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ("1.h5 2.h5 3.h5 1/88.h5", "1 2 3 -"),
        ("2.h5 3.h5 1/88.h5", "2 3 -"),
        ("1/1.h5 2/2.h5 1/88.h5", "1 2 -"),
        ("0/1.h5 1/2.h5 1/3.h5 1/88.h5", "1 2 3 -"),  # a folder for each class
        ("1/101.h5 2/102.h5 3/103.h5", "1 2 3"),  # slides numbered on their own
        ("1/he.h5 2/1.h5 3/3.h5", "1 - 3"),
    ],
)
def test_numbered_patients_and_numbered_folders(read, files, expected):
    rows, _ = read(files.split(), patient=["1", "2", "3"])
    assert [owners(rows, "features").get(name, "-") for name in files.split()] == expected.split()


def test_a_file_in_another_patients_folder_is_given_to_neither(read):
    rows, excluded = read(["P1/a.svs", "P1/P2_b.svs", "P2/P9.svs"], patient=["P1", "P2"])
    assert owners(rows, "slide") == {"P1/a.svs": "P1"}
    assert excluded["P2_b"].failed
    assert "named like another patient's" in excluded["P9"].reason


def test_immunostains_and_longer_numbers_do_not_join_a_patient(read):
    files = ["P1_HE.svs", "P1_EBER.svs", "P2 Ki-67.svs", "S-12.3_a.svs", "CD3.svs"]
    rows, excluded = read(files, patient=["P1", "P2", "S-12", "CD3"])
    assert owners(rows, "slide") == {"P1_HE.svs": "P1", "CD3.svs": "CD3"}
    assert "EBER, not H&E" in excluded["P1_EBER"].reason


def test_names_as_macos_stores_them(read):
    stem = unicodedata.normalize("NFD", "환자1")
    rows, _ = read([f"{stem}.svs", "환자1.xml"], patient=["환자1"])
    assert rows["annotation"].tolist() == ["환자1.xml"]


@pytest.mark.parametrize(
    "name",
    [
        "S-2.ndpi.geojson",
        "S-2.ndpi.ndpa",
        "s-2 (1).geojson",
        "S-2.ndpi - Copy.xml",
        "drawn/S-2_annotations.geojson.gz",
    ],
)
def test_annotations_as_tools_and_people_name_them(read, name):
    rows, _ = read(["S-2.ndpi", "S-21.ndpi", name], patient=["S-2", "S-21"])
    assert rows["annotation"].tolist() == [name, None]


def test_a_tcga_annotation_needs_no_uuid(read):
    names = [f"TCGA-AA-0001-01Z-00-DX{n}" for n in (1, 2)]
    rows, _ = read([*(f"{n}.{UUID}.svs" for n in names), f"{names[1]}.xml"], patient=names[:1])
    assert rows["annotation"].tolist() == [None, f"{names[1]}.xml"]


@pytest.mark.parametrize("second", ["a.json", "a (1).geojson", "old/a.geojson"])
def test_two_annotations_that_differ_are_named_and_neither_is_used(read, capsys, second):
    rows, _ = read(["a.svs", "a.geojson", second, "b.svs", "b.xml"], patient=["a", "b"])
    assert rows["annotation"].tolist() == [None, "b.xml"]
    assert "a.svs has 2 annotation files that differ" in capsys.readouterr().err


def test_copies_and_our_own_exports_make_no_doubt(read, tmp_path):
    (tmp_path / "a.json").write_text("a.geojson")
    ours = ["maps/.pylorus.json", "maps/excluded.csv", "maps/qupath/a.geojson"]
    rows, _ = read(["a.svs", "a.geojson", *ours], patient=["a"])
    assert rows["annotation"].tolist() == ["a.geojson"]


@pytest.mark.parametrize(
    "others",
    [
        ["q/he.svs", "q/he.xml"],
        ["q/he.xml"],
        ["unlisted/he.svs", "drawn/unlisted/he.xml"],
        ["unlisted/he.svs", "he.xml"],
        ["he (1).svs", "he (1).xml"],
        ["he.ndpi.ndpa"],
    ],
)
def test_another_slides_annotation_is_never_taken(read, others):
    rows, _ = read(["p/he.svs", *others], patient=["p", "q"], id=["first", "second"])
    assert rows.reindex(columns=["annotation"])["annotation"].isna()[0]


@pytest.mark.parametrize(
    "files",
    [
        ["P1.nii", "P7.nii", "P7_mask.nii"],
        ["P1.nii", "P7_mask.nii"],
        ["P1/image.nii", "P7/image.nii", "P7/image_mask.nii"],
    ],
)
def test_another_scans_mask_is_never_taken(read, files):
    rows, _ = read(files, patient=["P1"])
    assert (rows["ct"].tolist(), "mask" in rows) == (files[:1], False)


def test_a_name_that_could_mean_two_files_fails_its_row(read):
    files = ["a.svs", "a.xml", "a.geojson", "b.svs", "b.xml"]
    rows, excluded = read(files, patient=list("pq"), slide=list("ab"), annotation=list("ab"))
    assert rows["annotation"].tolist() == ["b.xml"]
    assert "could be a.geojson or a.xml" in excluded["a"].reason


@pytest.mark.parametrize("blank", ["annotation", "region"])
def test_no_patient_is_given_a_whole_microarray(read, blank):
    cells = {"annotation": ["t.xml"] * 2, "region": ["A-1", "A-2"]}
    cells[blank][1] = None
    rows, excluded = read(["t.svs", "t.xml"], patient=["p", "q"], slide=["t.svs"] * 2, **cells)
    assert rows["patient"].tolist() == ["p"]
    assert "is a microarray" in excluded["t"].reason
