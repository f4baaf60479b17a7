"""Damaged files are read or refused in plain words, never with a traceback."""

import gzip
import json
import shutil
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pandas as pd
import pytest
import shapely
import tifffile
from ct_files import image, phantom
from fuzzing import damaged_bytes, damaged_json, damaged_text, fuzz
from PIL import Image

import pylorus
from pylorus.cohort.cohort import read_cohort
from pylorus.cohort.covariates import typed_covariates
from pylorus.cohort.labels import read_labels
from pylorus.cohort.survival import read_survival
from pylorus.cohort.t_stage import read_grades
from pylorus.core.errors import InputError, PylorusError
from pylorus.ct.lesion import Lesion
from pylorus.ct.radiomics.extract import extract
from pylorus.ct.radiomics.params import read_params
from pylorus.ct.volume import Volume
from pylorus.learn.model_folder import ModelCard
from pylorus.omics.expression import read_log_expression
from pylorus.omics.gene_sets import read_gmt
from pylorus.slides.annotations import AnnotationRules, class_shares, read_annotations
from pylorus.slides.features import read_features
from pylorus.slides.lesion.classes import lesion_classes
from pylorus.slides.lesion.doubts import to_check
from pylorus.slides.lesion.layout import Layouts
from pylorus.slides.lesion.measures import measure
from pylorus.slides.lesion.photograph import fit_overlay, read_landmarks
from pylorus.slides.lesion.placements import Slot
from pylorus.slides.lesion.section import SectionFiles, read_section
from pylorus.slides.lesion.specimen import Specimen, lay_out
from pylorus.slides.stain import fit_stain, normalise
from pylorus.workflows.train.plan import read_config

# Shapely and NumPy remark on the infinite numbers that are about to be refused.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

STORED = Path(__file__).with_name("stored")
CORNERS = (10, 10), (300, 20), (280, 150), (20, 170)


def points(form):
    return "\n".join(form.format(n=n, x=x, y=y) for n, (x, y) in enumerate(CORNERS))


GEOJSON = json.dumps(
    {
        "type": "FeatureCollection",
        "features": [
            {
                "type": "Feature",
                "geometry": shapely.geometry.mapping(shape),
                "properties": {"name": "A1", "classification": {"name": "a", "color": [1, 2, 3]}},
            }
            for shape in (
                shapely.Polygon(CORNERS),
                shapely.LineString(CORNERS),
                shapely.Point(5, 5),
            )
        ],
    }
)
OUTLINES = {
    "qupath.geojson": GEOJSON,
    "asap.xml": f"""<?xml version="1.0" encoding="utf8"?><ASAP_Annotations>
        <Annotation Name="A1" Type="Polygon" PartOfGroup="a" Color="#F4FA58">
        {points('<Coordinate Order="{n}" X="{x}" Y="{y}"/>')}
        </Annotation></ASAP_Annotations>""",
    "imagescope.xml": f"""<Annotations><Annotation Name="a" LineColor="65280">
        <Region Type="0" Text="A1">{points('<Vertex X="{x}" Y="{y}"/>')}</Region>
        <Region Type="2" NegativeROA="1"><Vertex X="50" Y="50"/><Vertex X="90" Y="80"/></Region>
        </Annotation></Annotations>""",
    "drawn.ndpa": f"""<annotations><ndpviewstate><title>a</title>
        <annotation type="circle"><x>100</x><y>-500</y><radius>5000</radius></annotation>
        <annotation type="freehand"><closed>1</closed>{points("<point><x>{x}</x><y>{y}</y></point>")}
        </annotation><annotation type="linearmeasure"><x1>1</x1><y1>2</y1><x2>900</x2><y2>4</y2>
        </annotation></ndpviewstate></annotations>""",
}
COHORT = """patient,slide,mpp,site,fold,ebv,t_stage,age,days,died
007,a.svs,0.25,Seoul,1,positive,pT4a,61,400,dead
TCGA-BR-4187,b.svs,"0,5",Oslo,2,negative,T2,55.5,120,alive
p3,c.svs,0.5,Oslo,2,negative,3,70,31,dead
"""
MAF = """#version 2.4
Hugo_Symbol\tVariant_Classification\tTumor_Sample_Barcode
TP53\tMissense_Mutation\tTCGA-BR-4187-01A
KRAS\tSilent\tTCGA-BR-4188-01A
"""
MATRIX = "Hugo_Symbol\tTCGA-BR-4187-01\tTCGA-BR-4188-01\nTP53\t2\t0\nKRAS|3845\t0\t1\nEGFR\t1\t2\n"
OMICS = {
    "mutations": (MAF, pylorus.labels),
    "mutation matrix": (MATRIX, pylorus.labels),
    "copy number": (MATRIX, lambda path: pylorus.labels(path.with_name("maf.txt"), path)),
    "pathways": (
        "\n".join(
            (Path(pylorus.__file__).parent / "omics/pathways.csv").read_text().split("\n")[:4]
        ),
        lambda path: pylorus.labels(path.with_name("maf.txt"), pathways=path),
    ),
    "expression": (MATRIX, read_log_expression),
    "gene sets": ("set\tabout\tTP53\tKRAS,1.0\n", read_gmt),
}
CONFIG = """[ct-vit]
cube = { size = 24, margin_mm = 8 }
windows = [[-160, 240]]
[esd]
train = "all"
groups = { tumour = ["tub1"], benign = ["normal"] }
annotations = { scale = 64, classes = { "#0000ff" = "ignore" } }
[ebv-regions.gate]
tumour = ["a"]
[nuclei]
classes = "consep"
"""
PARAMS = """setting:
  binWidth: 25
  padDistance: 5
  normalizeScale: 100
  resampledPixelSpacing: [2, 2, 2]
  resegmentRange: [-500, 400]
  voxelArrayShift: 0
  gldm_a: 0
imageType:
  Original: {}
  LoG: {sigma: [2.0], binCount: 8}
featureClass:
  firstorder: [Mean]
  gldm:
"""
LAYOUT = """specimen,strip,slide,pieces,reverse,offset_mm,close_gaps
a,1,s,1+2,yes,1.5,yes
a,2,s,3,no,0,no
"""


def written(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.fixture
def annotations(tmp_path):
    offsets = [(65422, "i", 1, 1000), (65423, "i", 1, -500)]
    tifffile.imwrite(tmp_path / "slide.tif", np.zeros((2, 2), np.uint8), extratags=offsets)
    slide = SimpleNamespace(size=(640, 320), origin=(0, 0), mpp=0.5, path=tmp_path / "slide.tif")

    def read(path):
        class_shares(read_annotations(path, slide), ["a"], np.zeros((1, 2)), 64)

    return read


@pytest.mark.parametrize("name", OUTLINES)
def test_outlines(annotations, tmp_path, name):
    path = written(tmp_path / name, OUTLINES[name])
    fuzz(path, annotations, damaged_text, 150, InputError)
    if name.endswith("json"):
        fuzz(path, annotations, damaged_json, 150, InputError)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".jpg", ".bmp"])
def test_masks(annotations, tmp_path, suffix):
    mask = np.zeros((32, 64, 3), np.uint8)
    mask[:16, :16] = 139, 0, 0
    Image.fromarray(mask).save(path := tmp_path / f"mask{suffix}", compression="tiff_lzw")
    fuzz(path, annotations, damaged_bytes, 100, InputError)


def read_everything(path):
    rows = read_cohort(path).rows
    known = rows.reindex(columns=["id", "ebv", "t_stage", "age", "days", "died"]).astype(object)
    known = known.where(known.notna(), None)
    read_labels(known["ebv"]), read_grades(known["t_stage"]), typed_covariates(known[["age"]])
    read_survival(known, "days", "died")


@pytest.mark.parametrize("suffix", [".csv", ".csv.gz", ".xlsx"])
def test_cohorts(tmp_path, suffix):
    for name in "abc":
        written(tmp_path / f"{name}.svs", name)
    path = tmp_path / f"cohort{suffix}"
    if suffix == ".csv":
        fuzz(written(path, COHORT), read_everything, damaged_text, 80)
    elif suffix == ".csv.gz":
        fuzz(
            written(path, gzip.compress(COHORT.encode(), mtime=0)),
            read_everything,
            damaged_bytes,
            20,
        )
    else:
        pd.read_csv(written(tmp_path / "c.csv", COHORT), dtype=str).to_excel(path, index=False)
        fuzz(path, read_everything, damaged_bytes, 20)


@pytest.mark.parametrize("kind", OMICS)
def test_omics(tmp_path, kind):
    written(tmp_path / "maf.txt", MAF)
    fuzz(written(tmp_path / "table.txt", OMICS[kind][0]), OMICS[kind][1], damaged_text, 50)


def test_configurations(tmp_path):
    fuzz(written(tmp_path / "config.toml", CONFIG), read_config, damaged_text, 200)


def test_radiomics_parameters(tmp_path):
    voxels, mask = phantom(8)
    lesion = Lesion(Volume.from_itk(image(voxels)), mask)
    path = written(tmp_path / "params.yaml", PARAMS)
    fuzz(path, lambda path: extract(lesion, read_params(path)), damaged_text, 100)


def test_feature_files_and_their_recipes(tmp_path):
    path = Path(shutil.copy(STORED / "inputs" / "new.h5", tmp_path))
    with h5py.File(path) as file:
        header = json.dumps({name: json.loads(file.attrs[name]) for name in ("recipe", "source")})

    def read(header):
        with h5py.File(path, "r+") as file:
            stored = json.loads(header.read_bytes())
            file.attrs.update({name: json.dumps(stored.get(name)) for name in ("recipe", "source")})
        str(read_features(path).origin)

    fuzz(written(tmp_path / "header.json", header), read, damaged_json, 50, InputError)


BAG_MODELS = ["auto", "auto-survival", "attention", "oncomet-tree"]


@pytest.mark.parametrize(
    ("kind", "checksums"), [*product(BAG_MODELS, [False, True]), ("ct-lasso", True)]
)
def test_models(tmp_path, no_figures, monkeypatch, kind, checksums):
    """With checksums, a model that is not refused must also predict as it did."""
    monkeypatch.setattr("pylorus.workflows.predict.write_maps", lambda *arguments: {})
    shutil.copytree(STORED / "inputs", tmp_path, dirs_exist_ok=True)
    shutil.unpack_archive(STORED / f"{kind}.zip", tmp_path)
    folder, tables = min(tmp_path.glob("models/*")), set()

    def predict(damaged):
        result = pylorus.predict(folder, tmp_path / "cohort.csv", tmp_path / "out")
        tables.add(result.predictions.to_csv())

    if checksums:
        ModelCard.read(folder).write(folder)
        fuzz(folder / "weights.safetensors", predict, damaged_bytes, 15)
        fuzz(folder / "model.json", predict, damaged_json, 15)
    fuzz(folder / "model.json", predict, damaged_bytes, 15)
    assert len(tables) == 1 or not checksums


def test_trained_normalisers(tmp_path):
    shutil.unpack_archive(STORED / "stain.zip", tmp_path)
    tile = np.asarray(Image.open(STORED / "inputs" / "tile.png"))[:16, :16]

    def apply(path):
        normalise(tile, fit_stain("staingan", reference=path.parent))

    fuzz(tmp_path / "staingan.json", apply, damaged_json, 12)


@pytest.fixture(scope="module")
def slots(tmp_path_factory):
    """Two strips, of which the first is broken, with tumour at the left of both."""
    tiles = [
        (x, y) for x in range(0, 8000, 500) for y in (0, 500, 3000, 3500) if x != 4000 or y > 500
    ]
    table = pd.DataFrame(tiles, columns=["x", "y"]).assign(span=500, prob_normal=0.5)
    path = tmp_path_factory.mktemp("strips") / "tiles.csv"
    table.assign(prob_tumour=1.0 * (table["x"] < 2000)).to_csv(path, index=False)
    return [
        Slot("s", 1, read_section(AnnotationRules(), SectionFiles("s", None, tiles=path, mpp=1)))
    ]


def laid_out(slots, path):
    classes = lesion_classes(slots[0].section.classes)
    layout, corrected = Layouts(path.parent / "maps", path, ["a"]).choose("a", slots)
    specimen = Specimen("a", slots, lay_out(slots, layout, classes), classes, 2, corrected)
    measure(specimen), to_check(specimen)
    return specimen


def test_layouts(slots, tmp_path):
    fuzz(written(tmp_path / "l.csv", LAYOUT), lambda path: laid_out(slots, path), damaged_text, 80)


def test_landmarks(slots, tmp_path):
    specimen = laid_out(slots, written(tmp_path / "layout.csv", LAYOUT))
    Image.new("RGB", (90, 90)).save(tmp_path / "p.png")
    marks = "photo,strip,along,x,y\np.png,1,left,10,10\np.png,1,7,80,10\np.png,2,right,80,30\n"

    def read(path):
        fit_overlay(specimen, read_landmarks(path, None, ["a"]))

    fuzz(written(tmp_path / "marks.csv", marks + "p.png,2,0,10,30\n"), read, damaged_text, 60)


DEEP = "[" * 5000


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.geojson", DEEP, "cannot be read as annotations"),
        ("a.xml", '<?xml version="1.0" encoding="NA"?><a/>', "unknown encoding"),
        ("a.tif", b"II*\0T\0", "cannot be read as annotations"),
        ("a.tif", b"II*\0\x08\0\0\0", "cannot be read as annotations"),
        ("a.yaml", f"setting: {DEEP}", "is not YAML"),
        ("a.yaml", "setting: !!int ''", "is not YAML"),
        ("a.yaml", f"setting: {{gldm_a: {10**30}}}", "gldm_a: Input should be less"),
        ("a.toml", f"a = {DEEP}", "is not valid TOML"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_what_longer_searches_found(annotations, tmp_path, name, content, message):
    path = written(tmp_path / name, content)
    with pytest.raises(PylorusError, match=message):
        {".yaml": read_params, ".toml": read_config}.get(path.suffix, annotations)(path)


def test_a_signed_colour_is_still_a_colour(tmp_path):
    drawn = OUTLINES["imagescope.xml"].replace("65280", str(0xFF00FF00 - 2**32))
    slide = SimpleNamespace(size=(640, 320), path=tmp_path / "a.svs")
    assert read_annotations(written(tmp_path / "a.xml", drawn), slide)[0].colour == "#00ff00"
