import numpy as np
import pytest
import shapely
import torch
from PIL import Image
from pytest import approx
from scipy.io import savemat

from pylorus.core.errors import InputError, PylorusError
from pylorus.learn.nuclei.crops import Crops
from pylorus.learn.nuclei.labels import class_names, read_labelled
from pylorus.learn.nuclei.loss import nucleus_loss
from pylorus.learn.nuclei.maps import OFFSET_UNIT_PX
from pylorus.learn.nuclei.network import NucleusNetwork
from pylorus.learn.nuclei.settings import NucleiSettings
from pylorus.slides.geojson import Objects, write_geojson
from pylorus.slides.reader import open_slide

INSTANCES = np.zeros((96, 128), np.int32)
INSTANCES[20:32, 30:42], INSTANCES[50:66, 80:104] = 9, 4
TYPES = np.select([INSTANCES == 9, INSTANCES == 4], [5, 8])
CLASSES = ["epithelial", "lymphocyte"]
EXPECTED = {(35.5, 25.5): "lymphocyte", (91.5, 57.5): "epithelial"}
GLYSAC = NucleiSettings(classes="glysac").renames


@pytest.fixture
def image(tmp_path):
    Image.fromarray(np.uint8(np.where(INSTANCES, 30, 255))).save(tmp_path / "field.png")
    with open_slide(tmp_path / "field.png", 0.25) as opened:
        yield opened


def write_labels(folder, kind):
    path = folder / f"labels.{kind}"
    if kind == "mat":
        savemat(path, {"inst_map": INSTANCES.astype(float), "type_map": TYPES.astype(float)})
    elif kind == "png":
        Image.fromarray(np.uint16(INSTANCES)).save(path)
        Image.fromarray(np.uint8(TYPES)).save(folder / "types.png")
    elif kind == "geojson":
        boxes = [shapely.box(30, 20, 42, 32), shapely.box(80, 50, 104, 66)]
        colours = dict.fromkeys(CLASSES, "#000000")
        write_geojson(path, [Objects("detection", boxes, CLASSES[::-1])], colours)
    elif kind == "csv":
        path.write_text("X,Y,Class\n35.5,25.5,lymphocyte\n91.5,57.5,epithelial\n")
    else:
        path.write_text("25.5 35.5 5\n57.5 91.5 8\n")
    return path


@pytest.mark.parametrize("kind", ["mat", "png", "geojson", "csv", "txt"])
def test_every_label_format_gives_the_same_nuclei(image, tmp_path, kind):
    path = write_labels(tmp_path, kind)
    field = read_labelled(image, path, GLYSAC, tmp_path / "types.png").among(CLASSES)
    found = zip(map(tuple, field.centres), field.classes, strict=True)
    assert {centre: CLASSES[at] for centre, at in found} == EXPECTED
    assert field.outlined == (kind not in ("csv", "txt"))
    assert not field.outlined or ((field.instances > 0) == (INSTANCES > 0)).all()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "x;y;class\n35,5;25,5;lymphocyte\n91,5;57,5;epithelial\n"),
        ("a.csv", "Field 1\n\nY,X,Cell type\n25.5,35.5,5.0\n57.5,91.5,8.0\n"),
        ("a.csv", "x,y,class\n35.5,25.5,Lymphocyte\n91.5,57.5,EPITHELIAL.\nTotal,83,\n"),
        ("a.txt", "x\ty\tclass\r\n35.5\t25.5\t5\r\n91.5\t57.5\t8\r\n"),
        ("a.txt", "2.55e+01 3.55e+01 5.000e+00\n5.75e+01 9.15e+01 8.000e+00\n"),
    ],
)
def test_points_are_the_same_however_they_were_saved(image, tmp_path, name, text):
    (tmp_path / name).write_text(text)
    field = read_labelled(image, tmp_path / name, GLYSAC).among(CLASSES)
    assert field.centres.tolist() == list(map(list, EXPECTED))
    assert field.classes.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.mat", {"inst_map": INSTANCES.T}, r"shape \(128, 96\)"),
        ("a.mat", {"labels": INSTANCES}, "no 'inst_map'"),
        ("a.mat", {"inst_map": np.eye(96, 128) * (np.arange(128) % 9 < 3)}, "binary mask"),
        ("a.mat", "not MATLAB", "cannot be read as nuclei"),
        ("a.txt", "1 2\n", "cannot be read as nuclei"),
        ("a.txt", "120 5 1\n", "outside its image"),
        ("a.csv", "row,column\n1,2\n", "needs the columns x, y"),
        ("a.csv", "x,y,kind\n1,2,tumour\n", "needs the columns x, y and class"),
        ("a.csv", "x,y,class\n1,,tumour\n", "x or y is not a number"),
    ],
)
def test_broken_labels_say_what_is_wrong(image, tmp_path, name, content, message):
    path = tmp_path / name
    path.write_text(content) if isinstance(content, str) else savemat(path, content)
    with pytest.raises(InputError, match=message):
        read_labelled(image, path, GLYSAC)


def test_letter_case_makes_no_class_of_nuclei():
    assert class_names(["LYMPHOCYTE", "lymphocyte.", "", "lymphocyte", "Tumour"]) == (
        "Tumour",
        "lymphocyte",
    )


def test_numbered_classes_are_never_guessed(image, tmp_path):
    with pytest.raises(PylorusError, match=r'class 5, which has no name.*"glysac"'):
        read_labelled(image, write_labels(tmp_path, "mat"), {})


def test_targets_stay_on_the_nuclei_through_augmentation(image, tmp_path):
    field = read_labelled(image, write_labels(tmp_path, "mat"), GLYSAC).among(CLASSES)
    pixels, bumps, inside, offsets, classes, _ = Crops([field], 0.5, 96).batch(
        12, np.random.default_rng(0)
    )
    dark = pixels.mean(3) < 150
    assert (dark & inside).sum() / (dark | inside).sum() > 0.8
    for crop in range(len(pixels)):
        rows, columns = np.nonzero(classes[crop] == 1)
        votes = [columns, rows] + OFFSET_UNIT_PX * offsets[crop][:, rows, columns]
        assert np.ptp(votes, axis=1).max() < 1e-3
        assert votes[:, 0] == approx([columns.mean(), rows.mean()], abs=0.5)
        assert bumps[crop, rows, columns].max() > 0.9


def test_points_teach_neither_foreground_nor_offsets(image, tmp_path):
    taught = {}
    for kind in ("mat", "csv"):
        field = read_labelled(image, write_labels(tmp_path, kind), GLYSAC).among(CLASSES)
        _, *truth = Crops([field], 0.5, 64).batch(2, np.random.default_rng(0))
        maps = torch.zeros(2, 6, 64, 64, requires_grad=True)
        nucleus_loss(maps, *map(torch.as_tensor, truth)).backward()
        taught[kind] = (maps.grad.abs().sum((0, 2, 3)) > 0).tolist()
    assert taught == {"mat": [True] * 6, "csv": [True, False, False, False, True, True]}


def test_a_new_network_inherits_the_classes_that_match():
    old, new = NucleusNetwork(3).eval(), NucleusNetwork(2).eval()
    new.start_from(old, [None, 2])
    pixels = torch.ones(1, 3, 32, 32)
    assert torch.allclose(
        new(pixels)[:, [0, 1, 2, 3, 5]], old(pixels)[:, [0, 1, 2, 3, 6]], atol=1e-5
    )
