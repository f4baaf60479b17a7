"""Labels, events, times and numbers are read as meant, or refused with the remedy."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

from pylorus import PylorusError, associate, check, train
from pylorus.cohort.cohort import read_cohort
from pylorus.cohort.columns import find_column, numbers
from pylorus.cohort.covariates import typed_covariates
from pylorus.cohort.inputs import read_inputs
from pylorus.cohort.labels import labels_as, read_labels, refuse_torn_patients
from pylorus.cohort.survival import read_events, read_times, with_named_event
from pylorus.cohort.t_stage import grades_as, read_grades
from pylorus.cohort.table import read_table


def column(cells, name="result"):
    return pd.Series(cells.split("|") if isinstance(cells, str) else cells, name=name, dtype=object)


def written(path, text):
    path.write_text(text, encoding="utf-8")
    return path


def workbook(path, *rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize("positive", [None, "positive", "POS"])
def test_spellings_of_a_result_are_one_class(positive):
    cells = "positive|positive|Pos|+|阳性|EBV(+)|1|negative|negative|Neg.|-|阴性|0"
    labels, classes = read_labels(column(cells), positive)
    assert classes == ["negative", "positive"]
    assert labels.tolist() == ["positive"] * 7 + ["negative"] * 6


def test_words_win_over_the_codes_beside_them():
    assert read_labels(column("0: positive|1: negative"))[1] == ["1: negative", "0: positive"]


def test_a_test_cohort_may_spell_the_positive_class_otherwise():
    _, classes = read_labels(column("MSI-H|MSI-L|MSS"), "MSI-H")
    assert labels_as(column("MSI-high|MSI-low"), classes).tolist() == ["MSI-H", "not MSI-H"]
    assert labels_as(column("1|0"), ["negative", "positive"]).tolist() == ["positive", "negative"]


@pytest.mark.parametrize("cells", ["EBVaGC|CIN", "EBV|positive|CIN"])
def test_what_may_be_the_positive_class_does_not_join_the_rest(cells):
    with pytest.raises(PylorusError, match="not clear whether that counts as 'EBV'"):
        labels_as(column(cells), ["not EBV", "EBV"])


@pytest.mark.parametrize(
    ("cells", "positive", "message"),
    [
        ("positive|negative|strongly positive", "positive", "not clear whether"),
        ("positive|negative|++|+++", None, "Write each score as the result"),
        ("intestinal|intestnal|diffuse", None, "typed in two ways"),
        ("0.5|1.5|2.5", None, "cut it into groups"),
        ("0|5|10|50", None, "cut it into groups"),
        ([str(score) for score in range(1, 11)], None, "cut it into groups"),
        ("<1.5|2|3|4|5|6|7|9", None, "cut it into groups"),
    ],
)
def test_labels_that_could_be_misread_are_refused(cells, positive, message):
    with pytest.raises(PylorusError, match=message):
        read_labels(column(cells), positive)


def test_codes_and_similar_names_are_still_classes():
    assert len(read_labels(column(list("012345678"), "tissue_class"))[1]) == 9
    cells = column("adenoma|serrated adenoma|typical|atypical|type II|type III|P1|C1")
    assert len(read_labels(cells)[1]) == 8
    assert (read_labels(cells, "adenoma")[0] == "adenoma").sum() == 1


@pytest.mark.parametrize("cells", ["1|2|3", "0|1|2"])
def test_three_numbers_may_be_grades_or_t_stages(cells):
    with pytest.raises(PylorusError, match="T1, T2 and T3, or as mild"):
        read_grades(column(cells, "t_stage"))
    with pytest.raises(PylorusError, match="T1, T2 and T3, or as mild"):
        grades_as(column(cells, "t_stage"), ["mild", "moderate", "severe"])


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("survived", "0|1"),
        ("disease_free", "no|yes"),
        ("是否存活", "否|是"),
        ("생존여부", "N|Y"),
        ("no_recurrence", "0|1"),
        ("vital_status", "0|1"),
        ("overall_survival", "FALSE|TRUE"),
        ("os", "no|yes"),
        ("status", "1|2"),
    ],
)
def test_an_ambiguous_event_needs_the_users_word(name, cells):
    event = cells.partition("|")[0]
    with pytest.raises(PylorusError, match=f'--event "{name}={event}"'):
        read_events(column(cells, name))
    rows, found = with_named_event(column(cells, name).to_frame(), f"{name.upper()}={event}")
    assert read_events(rows[found]).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("died", "yes|no"),
        ("是否复发", "是|否"),
        ("os_status", "1|0"),
        ("disease_free_survival_event", "1|0"),
        ("survived", "dead|survived"),
        ("status", "0|1|0:dead|1:alive"),
    ],
)
def test_a_plain_event_needs_no_word(name, cells):
    assert read_events(column(cells, name)).tolist()[:2] == [1, 0]


def test_named_events_may_be_several_and_must_exist():
    rows = column("0|1|2|1.0", "cause").to_frame()
    assert read_events(with_named_event(rows, "cause=1")[0]["cause"]).tolist() == [0, 1, 0, 1]
    assert read_events(with_named_event(rows, "cause=1,2")[0]["cause"]).tolist() == [0, 1, 1, 1]
    with pytest.raises(PylorusError, match="Choose from: 0, 1, 2"):
        with_named_event(rows, "cause=3")
    with pytest.raises(PylorusError, match='--missing "9"'):
        with_named_event(column("1|2|9", "cause").to_frame(), "cause=1")


@pytest.mark.parametrize(
    "cells",
    [
        "20170315|20181102",
        "42809|43406",
        "395|43406",
        "2017-03-15|2018-11-02",
        "15/03/2017|2.11.2018",
        "15-Mar-17|2017年3月15日",
        "2014|2015|2016|2017|2019",
    ],
)
def test_dates_are_not_lengths_of_follow_up(cells):
    with pytest.raises(PylorusError, match=r"date.*in days, months or years"):
        read_times(column(cells, "os_time"))


def test_times_may_name_their_unit_if_it_is_one():
    assert read_times(column("395 days|1 day|12 days 00:00:00")).tolist() == [395, 1, 12]
    assert read_times(column("42809|120", "os_hours")).tolist() == [42809, 120]
    with pytest.raises(PylorusError, match="in one unit"):
        read_times(column("14 months|2 years"))


def test_a_table_of_decimal_commas_settles_its_other_columns(tmp_path):
    text = "patient;days;cea;ratio\n1.100;1.765;2,5;1,250\nb;2.301;0,75;3,125\nc;NA;11,2;2,500\n"
    for rows in (read_table(path := written(tmp_path / "t.csv", text)), read_cohort(path).rows):
        assert rows["patient"][0] == "1.100"
        assert numbers(rows["days"]).tolist()[:2] == [1765, 2301]
        assert numbers(rows["ratio"]).tolist() == [1.25, 3.125, 2.5]


def test_a_point_among_whole_hundreds_may_be_thousands():
    with pytest.raises(PylorusError, match="could be a decimal or thousands"):
        numbers(column("395|1.765|870"))
    assert numbers(column("1.765|2|13.125")).tolist() == [1.765, 2, 13.125]


@pytest.mark.parametrize("rest", ["<1.5", "not detected", "2 ng/mL"])
def test_a_measurement_never_becomes_categories(rest):
    cells = [f"{value:.1f}" for value in np.linspace(2, 9, 15)] + [rest] * 12
    with pytest.raises(PylorusError, match="should hold numbers"):
        typed_covariates(column(cells).to_frame())


@pytest.mark.parametrize("cells", ["<60|60-69|≥70", "0|1|2|>3", "05|18|21|22|33|34|3C|BR|CG|D7|HU"])
def test_groups_and_codes_are_still_categories(cells):
    assert typed_covariates(column(cells).to_frame())["result"].tolist() == cells.split("|")


def test_a_percentage_held_in_two_ways_is_refused(tmp_path):
    path = workbook(tmp_path / "t.xlsx", ["patient", "til"], ["a", 0.3], ["b", "30%"])
    with pytest.raises(PylorusError, match=r"0\.3% or 30%"):
        numbers(read_table(path)["til"])
    assert numbers(column("30%|45|0|1|20")).tolist() == [30, 45, 0, 1, 20]


def test_two_columns_of_one_heading_are_not_chosen_between(tmp_path):
    path = written(tmp_path / "t.csv", "patient,ebv,age,ebv,age\na,1,60,0,60\nb,0,70,0,70\n")
    rows = read_cohort(path).rows
    assert rows[find_column(rows, "age")].tolist() == ["60", "70"]
    assert rows[find_column(rows, "EBV (2)")].tolist() == ["0", "0"]
    with pytest.raises(PylorusError, match="2 columns headed 'ebv'"):
        find_column(rows, "ebv")
    with pytest.raises(PylorusError, match="Two columns have the same role"):
        read_cohort(written(path, "patient,site,site\na,x,y\n"))


@pytest.mark.parametrize("ids", [(1.10, 1.1), (1.10, 1.11), (1.10101199003078e17, 7)])
def test_ids_that_a_spreadsheet_held_as_numbers_are_refused(tmp_path, ids):
    path = workbook(tmp_path / "t.xlsx", ["Nr", "y"], *([name, 1] for name in ids))
    with pytest.raises(PylorusError, match="Format the column as text"):
        read_cohort(path, {"column": ["patient=Nr"]})


def test_ids_held_as_text_stay_apart(tmp_path):
    path = workbook(tmp_path / "t.xlsx", ["patient", "y"], ["1.10", 1], ["1.1", 0], ["1.1", 0])
    assert read_cohort(path).rows["patient"].tolist() == ["1.10", "1.1", "1.1"]


def test_only_named_lesions_may_have_opposite_labels(tmp_path):
    rows = read_cohort(written(tmp_path / "t.csv", "patient,y,size\np,1,3\np,0,4\n")).rows
    with pytest.raises(PylorusError, match=r"p has '1' and '0'.*'id' column"):
        refuse_torn_patients(rows, rows["y"])
    rows = read_cohort(written(tmp_path / "t.csv", "id,patient,y\na,p,1\nb,p,0\n")).rows
    refuse_torn_patients(rows, rows["y"])


def test_two_tables_may_spell_one_value_in_two_ways(tmp_path):
    clinical = written(tmp_path / "clinical.csv", "patient,sex\np,male\n")
    cohort = read_cohort(written(tmp_path / "t.csv", "patient,sex\np,M\n"), {"clinical": clinical})
    assert cohort.rows["sex"].tolist() == ["M"]


def test_single_files_are_joined_to_the_clinical_table(tmp_path):
    names = ["P1_a.svs", "P1-2.svs", "P10.svs", "TCGA-AA-0001-01Z.svs"]
    files = [written(tmp_path / name, name) for name in names]
    clinical = written(tmp_path / "c.csv", "Case,age\nP1,61\nP1-2,62\nTCGA-AA-0001,63\nP5,64\n")
    cohort = read_inputs(files, {"clinical": clinical, "column": ["patient=Case"]})
    assert cohort.rows[["patient", "age", "site"]].to_numpy().tolist() == [
        ["P1", "61", None],
        ["P1-2", "62", None],
        ["TCGA-AA-0001", "63", "AA"],
    ]
    assert [(item.id, item.failed) for item in cohort.excluded] == [("P10", True)]
    by_file = written(tmp_path / "c.csv", "patient,slide,age\nq,P10.svs,70\n")
    rows = read_inputs(files[2], {"clinical": by_file}).rows
    assert rows[["patient", "age", "slide"]].to_numpy().tolist() == [["q", "70", files[2]]]


def test_every_command_takes_the_value_that_means_the_event(tmp_path):
    random = np.random.default_rng(0)
    risk, died = random.normal(size=90), np.arange(90) % 3 > 0
    table = pd.DataFrame(
        {
            "patient": range(90),
            "marker": risk,
            "days": (random.exponential(size=90) * np.exp(-2 * risk) * 20).round(2),
            "survived": 1 - died,
        }
    )
    survival = {"time": "days", "event": "survived=0"}
    assert "60 with an event" in check(table, **survival).summary
    assert "survived=0" in check(table, time="days", event="survived").problems[0]
    curves = associate(table, "marker", tmp_path / "a", **survival).tables["kaplan_meier"]
    assert curves["events"].sum() == 60
    scored = train(
        table[:60], None, tmp_path / "t", covariates="marker", test=table[60:], folds=2, **survival
    ).predictions
    assert scored.groupby("patient")["event"].first().astype(float).sum() == 60
