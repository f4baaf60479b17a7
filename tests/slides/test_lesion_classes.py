import pytest

from pylorus.slides.lesion.classes import lesion_classes, line_kind, unnamed_subtypes


@pytest.mark.parametrize("name", ["tub1", "POR2", "sig", "Tumor", "high-grade dysplasia", "腺癌"])
def test_usual_names_of_tumour(name):
    assert lesion_classes([name, "Stroma"]).tumour == (name,)


@pytest.mark.parametrize(
    "name", ["non-tumour", "no cancer", "tumour-free", "mucosa", "Necrosis", "癌旁"]
)
def test_names_that_only_resemble_tumour(name):
    classes = lesion_classes([name, "tub2"])
    assert (classes.tumour, classes.unclear) == (("tub2",), ())


def test_an_unknown_name_is_the_lesion_only_when_it_is_alone():
    assert lesion_classes(["A"]).tumour == ("A",)
    assert lesion_classes(["A", "B"]).unclear == ("A", "B")
    assert lesion_classes(["A", "a", "tub1"], ["a"]).tumour == ("A",)


def test_lines_and_subtypes_are_recognised():
    names = "SM depth", "pVM", "deep margin", "Cut", "ruler"
    kinds = ["depth", "vertical margin", "vertical margin", "cut", None]
    assert [line_kind(name) for name in names] == kinds
    assert unnamed_subtypes(["tub1", "tub2", "pap", "mucosa"]) == ["por", "sig", "muc"]
