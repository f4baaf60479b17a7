import gzip
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pylorus import PylorusError
from pylorus.cohort.columns import find_column, numbers
from pylorus.cohort.ids import input_id, patient_id
from pylorus.cohort.table import read_table
from pylorus.core.files import write_csv

EXPECTED = {"patient": ["007", "1e5", "NA"], "ebv": ["yes", None, "no"], "age": ["61", "70", None]}
PLAIN = "patient,ebv,age\n007,yes,61\n1e5,NA,70\nNA,no,\n"
SAVED_AS = {
    "plain": PLAIN,
    "tabs": PLAIN.replace(",", "\t"),
    "semicolons": PLAIN.replace(",", ";"),
    "excel": "\ufeffsep=;\r\n" + PLAIN.replace(",", ";").replace("\n", "\r\n"),
    "spaces": PLAIN.replace(",", " , "),
    "title": "Stomach cohort, 2024,\nExported by the lab\n,,\n" + PLAIN + ",,\n\n",
    "cbioportal": "#Patient Identifier,EBV,Age\n#a,b,c\n#STRING,STRING,NUMBER\n#1,1,1\n" + PLAIN,
    "commented header": "#" + PLAIN,
    "trailing separators": PLAIN.replace("\n", ",,\n"),
    "total row": PLAIN + "Total,,131\nMean,,65.5\n",
    "code fence": f"```csv\n{PLAIN}```\n",
    "short row": PLAIN.replace("no,", "no"),
    "header twice": PLAIN.replace("NA,no", "patient,ebv,age\nNA,no"),
    "tcga missing": PLAIN.replace(",NA,", ",[Not Available],").replace("no,", "no,--"),
}


@pytest.mark.parametrize("text", SAVED_AS.values(), ids=SAVED_AS)
def test_a_table_is_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(text.encode()))
    assert read_table(tmp_path / "t.csv").to_dict("list") == EXPECTED
    assert read_table(tmp_path / "t.csv.gz").to_dict("list") == EXPECTED


def test_workbook_sheets_titles_numbers_and_dates(tmp_path):
    book = openpyxl.Workbook()
    sheet = book.create_sheet("病例")
    for row in (
        ["Title"],
        [],
        ["患者", "age", "day"],
        ["007", 61.0, datetime(2020, 1, 2)],
        [8, 1.5],
    ):
        sheet.append(row)
    book.save(path := tmp_path / "t.xlsx")
    expected = {"患者": ["007", "8"], "age": ["61", "1.5"], "day": ["2020-01-02", None]}
    assert read_table(path).to_dict("list") == expected
    assert read_table(path, sheet="病例").to_dict("list") == expected
    with pytest.raises(PylorusError, match="Choose from: Sheet, 病例"):
        read_table(path, sheet="other")


def test_merged_cells_belong_to_every_row_that_they_span(tmp_path):
    book = openpyxl.Workbook()
    rows = [["patient", "Pathology"], [None, "slide", "ebv"], ["p", "a", 1], [None, "b", 1]]
    for row in [[], *rows]:
        book.active.append([None, *row])
    for span in ("B2:B3", "C2:D2", "B4:B5"):
        book.active.merge_cells(span)
    book.save(tmp_path / "t.xlsx")
    expected = {"patient": ["p", "p"], "slide": ["a", "b"], "ebv": ["1", "1"]}
    assert read_table(tmp_path / "t.xlsx").to_dict("list") == expected


def test_a_dataframe_becomes_text_and_keeps_its_named_index():
    frame = pd.DataFrame({"patient": ["a", "b"], "x": [1.0, np.nan]}).set_index("patient")
    assert read_table(frame).to_dict("list") == {"patient": ["a", "b"], "x": ["1", None]}


def test_more_words_for_missing_but_none_and_minus_are_results():
    table = read_table(pd.DataFrame({"x": ["None", "-", "Not Done"]}), missing="not done")
    assert table["x"].tolist() == ["None", "-", None]


@given(st.lists(st.text("=+-@',;\"\n a1胃", min_size=1).map(str.strip).filter(bool), min_size=1))
def test_what_we_write_is_read_back(tmp_path_factory, ids):
    path = tmp_path_factory.mktemp("round") / "t.csv"
    write_csv(path, pd.DataFrame({"patient": ids, "x": 1, "y": 2}))
    assert read_table(path)["patient"].tolist() == ids


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", b"", "is empty"),
        ("t.csv", b"patient,x\n", "no rows under the header"),
        ("t.csv", b"patient,x\na,1,5\nb,2,5\n", "Row 2 of t.csv has 3 cells"),
        ("t.csv", b'patient,x\na,"1\nb,2\n', "stray quotation mark"),
        ("t.csv", "patient,x\n患者,1\n".encode("gbk"), "Save it as 'CSV UTF-8'"),
        ("t.csv.gz", gzip.compress(PLAIN.encode(), mtime=0)[:-12], "cut short"),
        ("t.xlsx", b"patient,x\n", "cannot be read as a workbook"),
    ],
)
def test_broken_tables_are_explained(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(PylorusError, match=message):
        read_table(tmp_path / name)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,5", "2", "1,234", None], [1.5, 2, 1.234, np.nan]),
        (["1,234.5", "2,000"], [1234.5, 2000]),
        (["1.234,5", "0,25"], [1234.5, 0.25]),
        (["−3", "12%", "1 200", "1e3"], [-3, 12, 1200, 1000]),
    ],
)
def test_numbers_as_people_write_them(cells, expected):
    np.testing.assert_array_equal(numbers(pd.Series(cells, dtype=object)), expected)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1,234", "5"], "'1,234' could be a decimal or thousands"),
        (["1.234", "5,5"], "'1.234' could be a decimal or thousands"),
        (["61", ">89"], "beyond a limit"),
        (["1_2"], "should hold numbers"),
        (["inf"], "should hold numbers"),
    ],
)
def test_doubtful_numbers_are_named(cells, message):
    with pytest.raises(PylorusError, match=message):
        numbers(pd.Series(cells, dtype=object, name="age"))


def test_columns_are_found_in_any_case():
    rows = pd.DataFrame(columns=["EBV Status", "age"])
    assert find_column(rows, "ebv_status") == "EBV Status"
    with pytest.raises(PylorusError, match="Did you mean 'age'"):
        find_column(rows, "agee")


def test_only_the_formats_extension_is_stripped():
    names = ["S-12.3.svs", "S-12.3", "a.ome.tif", r"C:\x\007.NII.GZ", "1e5.h5", "dicom/"]
    assert list(map(input_id, names)) == ["S-12.3", "S-12.3", "a", "007", "1e5", "dicom"]


def test_barcodes_of_any_length_name_the_patient():
    barcodes = ["TCGA-2H-A9GF", "tcga-2h-a9gf-01", "TCGA.2H.A9GF.01A", "TCGA-2H-A9GF-01Z-00-DX1.F"]
    assert set(map(patient_id, barcodes)) == {"TCGA-2H-A9GF"}


def test_real_cbioportal_and_r_exports(data):
    clinical = read_table(data / "tables/cbioportal/stad_tcga_pub_data_clinical_patient.first9.txt")
    assert clinical.loc[1, ["PATIENT_ID", "EBV_PRESENT"]].tolist() == ["TCGA-B7-5818", "1"]
    signature = read_table(data / "tables/abis_signature.txt")
    assert signature.loc[0, "Monocytes C"] == "45.7207350056025"
