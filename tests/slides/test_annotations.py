import gzip
import json
import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import PIL.Image
import pytest
import shapely
import tifffile
from defusedxml import ElementTree
from hypothesis import given
from hypothesis.extra.numpy import arrays
from slides.slide_files import field, write_scn

from pylorus.core.errors import InputError
from pylorus.slides.annotations import (
    AnnotationRules,
    NoAnnotations,
    Region,
    class_shares,
    read_annotations,
    read_core,
    read_nuclei,
)
from pylorus.slides.geojson import Objects, tile_shapes, write_geojson
from pylorus.slides.outlines import outline
from pylorus.slides.reader import open_slide

SQUARE = [(100, 100), (500, 100), (500, 500), (100, 500)]


def slide(size=(6400, 3200), origin=(0, 0), path=Path(__file__)):
    return SimpleNamespace(size=size, origin=origin, mpp=0.5, path=path)


def areas(regions):
    return {
        label: sum(region.shape.area for region in regions if region.label == label)
        for label in {region.label for region in regions}
    }


def feature(shape, **properties):
    return {"type": "Feature", "geometry": shape.__geo_interface__, "properties": properties}


@pytest.fixture
def read(tmp_path):
    def read(content, name="drawn.geojson", on=None, region=None, **rules):
        path = tmp_path / name
        if isinstance(content, np.ndarray):
            PIL.Image.fromarray(content).save(path)
        else:
            path.write_text(content if isinstance(content, str) else json.dumps(content))
        return read_annotations(path, on or slide(), AnnotationRules(**rules), region)

    return read


def test_real_files(data):
    def real(name):
        return read_annotations(data / "annotations" / name, slide((200_000, 200_000)))

    assert {region.label for region in real("qupath05.geojson")} == {"UT", "I"}
    assert [region.label for region in real("asap.xml")] == ["aberrant_positive_columnar", "unsure"]
    assert real("holed.geojson")[0].shape.interiors
    recorded = ElementTree.parse(data / "annotations" / "imagescope.xml").iter("Region")
    expected = [abs(float(region.get("Area"))) for region in recorded]
    assert [each.shape.area for each in real("imagescope.xml")] == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(
    "kind", ["Tumour", {"name": "Tumour", "colorRGB": -3670016}, {"names": ["Tumour"]}]
)
def test_qupath_classifications(read, kind):
    assert areas(read([feature(shapely.Polygon(SQUARE), classification=kind)])) == {"Tumour": 160e3}


def test_an_export_reads_back_to_the_same_place(tmp_path):
    holed = shapely.Polygon(SQUARE).difference(shapely.box(200, 200, 300, 300))
    groups = [
        Objects("annotation", [holed, shapely.box(200, 200, 200.001, 300)], ["腫瘍", "腫瘍"]),
        Objects("tile", tile_shapes(np.array([[60, 70]]), 10), None, {"p": [0.25], "q": [np.nan]}),
    ]
    path = tmp_path / "out.geojson"
    write_geojson(path, groups, {"腫瘍": "#c80001"}, origin=(50, 60))
    area, tile = json.loads(path.read_bytes())["features"]
    assert area["properties"]["classification"] == {"name": "腫瘍", "color": [200, 0, 1]}
    assert tile["properties"] == {"objectType": "tile", "measurements": {"p": 0.25}}
    assert shapely.geometry.shape(tile["geometry"]).bounds == (10, 10, 20, 20)
    assert read_annotations(path, slide(origin=(50, 60)))[0].shape.equals(holed)


def test_asap_on_a_reduced_grid_with_the_class_in_its_colour(read):
    corners = "".join(
        f'<Coordinate Order="{n}" X="{x}" Y="{y}"/>'
        for n, x, y in [(0, 1, 1), (2, "3,5", 3), (1, "3,5", 1), (3, 1, 3)]
    )
    text = (
        '<ASAP_Annotations><Annotation Type="Polygon" PartOfGroup="None" Color="#8B0000">'
        f"{corners}</Annotation></ASAP_Annotations>"
    )
    assert areas(read(text, "a.xml", scale=64, classes={"#8B0000": "tub1"})) == {"tub1": 5 * 64**2}


def test_imagescope_holes_ellipses_and_rulers(read):
    def region(kind, points, negative=0):
        vertices = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in points)
        return f'<Region Type="{kind}" NegativeROA="{negative}">{vertices}</Region>'

    drawn = region(0, SQUARE) + region(2, [(200, 200), (400, 300)], 1) + region(4, SQUARE[:2])
    text = f'<Annotations><Annotation LineColor="255">{drawn}</Annotation></Annotations>'
    holed, ruler = read(text, "a.xml")
    assert holed.label == "#ff0000"
    assert holed.shape.area == pytest.approx(160e3 - np.pi * 100 * 50, rel=1e-3)
    assert ruler.shape.length == 400


def test_ndpa_is_placed_by_the_scan_offset(read, tmp_path):
    offsets = [(65422, "i", 1, 1_000_000), (65423, "i", 1, -500_000)]
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((2, 2), np.uint8), extratags=offsets)
    text = (
        '<annotations><ndpviewstate><title>EBV</title><annotation type="circle"><x>1100000</x>'
        "<y>-500000</y><radius>50000</radius></annotation></ndpviewstate></annotations>"
    )
    (circle,) = read(text, "a.ndpa", slide(path=tmp_path / "a.tif"))
    assert (circle.label, circle.shape.bounds) == ("EBV", pytest.approx((3300, 1500, 3500, 1700)))


@pytest.mark.parametrize(("shape", "scale"), [((50, 100), 64), ((47, 98), 64), ((320, 640), 10)])
def test_a_mask_of_any_scale_or_a_little_short(read, shape, scale):
    mask = np.zeros((*shape, 3), np.uint8)
    mask[10:40, 20:90] = (139, 0, 0)
    mask[20:30, 30:40] = 0
    (region,) = read(mask, "mask.png")
    assert region.label == "#8b0000"
    assert region.shape.bounds == tuple(scale * np.array([20, 10, 90, 40]))
    assert region.shape.area == 2000 * scale**2


def test_a_compressed_mask_keeps_its_painted_classes(read):
    mask = np.zeros((400, 800, 3), np.uint8)
    mask[21:301, 21:301], mask[21:301, 301:581] = (0, 128, 0), (255, 0, 255)
    found = areas(read(mask, "mask.jpg", classes={"#008000": "a", "#FF00FF": "b"}))
    assert found == pytest.approx(dict.fromkeys("ab", 2240**2), rel=0.03)


@given(arrays(bool, (6, 7)))
def test_outlines_follow_pixels_exactly(mask):
    pixels = shapely.union_all(tile_shapes(np.argwhere(mask)[:, ::-1], 1))
    assert shapely.union_all(outline(mask)).symmetric_difference(pixels).area == 0


def test_a_crossed_outline_keeps_both_lobes_and_an_overhang_is_trimmed(read):
    crossed = shapely.Polygon([(0, 0), (100, 100), (100, 0), (0, 100)])
    drawn = [feature(crossed, name="a"), feature(shapely.box(-10, 0, 90, 100), name="b")]
    assert areas(read(drawn)) == {"a": 5000, "b": 9000}


def test_each_core_of_a_microarray_gets_only_its_own_regions(read):
    drawn = [
        feature(shapely.box(0, 0, 100, 100), name="A-1", objectType="tmaCore"),
        feature(shapely.box(200, 0, 300, 100), name="A-2", objectType="tmaCore"),
        feature(shapely.box(400, 0, 500, 100), name="A-3", classification="Benign"),
        feature(shapely.box(50, 0, 150, 100), classification="Tumour"),
    ]
    assert areas(read(drawn, region="a-1; A-3")) == {"Tumour": 5000, "Benign": 10_000}
    assert areas(read(drawn, region="A-2")) == {"unclassified": 10_000}
    with pytest.raises(InputError, match=r"no region 'B-1'. It has: A-1, A-2"):
        read(drawn, region="B-1")


def test_a_region_inside_another_is_cut_out_of_it():
    regions = [
        Region(shapely.box(0, 0, 4, 8), "a"),
        Region(shapely.box(0, 0, 12, 8), "b"),
        Region(shapely.box(8, 0, 10, 8), "ignore"),
    ]
    shares = class_shares(regions, ["a", "b"], np.array([[0, 0], [8, 0], [99, 0]]), 8)
    assert shares.tolist() == [[0.5, 0.5], [0, 0.25], [0, 0]]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("{", "a.geojson", "cannot be read as annotations"),
        ("[3]", "a.geojson", "cannot be read as annotations"),
        ("<Annotations>", "a.xml", "cannot be read as annotations"),
        ("<svg/>", "a.xml", "is not QuPath GeoJSON"),
        ("[]", "a.geojson", "holds no annotations"),
        ([feature(shapely.box(6000, 0, 9000, 10))], "a.json", "lie outside the slide"),
        ([feature(shapely.box(0, 0, 9, 9), name="Tumuor")], "a.json", "unknown classes: Tumuor"),
        (np.ones((50, 50), np.uint8), "a.png", "not the shape of its slide"),
        (np.arange(200, dtype=np.uint8).reshape(10, 20), "a.png", "not a mask of classes"),
    ],
)
def test_bad_files_are_explained(read, content, name, message):
    with pytest.raises(InputError, match=message):
        read(content, name, classes={"Tumour": "tumour"})


def box(left, side, kind="annotation", label=None, top=0, **more):
    classed = {"classification": {"name": label}} if label else {}
    return feature(
        shapely.box(left, top, left + side, top + side), objectType=kind, **classed, **more
    )


def as_exported(item, version):
    """Where each release of QuPath writes an object's kind."""
    properties = dict(item["properties"])
    kind = properties.pop("objectType")
    if version == "0.2":
        return item | {"id": f"Path{kind.title()}Object", "properties": properties}
    key = "object_type" if version == "0.3" else "objectType"
    return item | {"properties": properties | {key: kind}}


@pytest.mark.parametrize("version", ["0.2", "0.3", "0.5"])
@pytest.mark.parametrize("kind", ["cell", "detection", "tile"])
@pytest.mark.parametrize("label", [None, "Stroma"])
def test_detected_objects_cut_no_holes_in_what_was_drawn(read, version, kind, label):
    objects = [box(0, 400, label="Tumor"), box(10, 20, kind, label), box(50, 200, kind, label)]
    assert areas(read([as_exported(item, version) for item in objects])) == {"Tumor": 160e3}


def test_a_hierarchy_is_read_to_its_leaves_and_each_object_once(read):
    inner = box(10, 100, label="Tumor", childObjects=[box(20, 10, "cell", "Immune")])
    core = box(0, 500, "tmaCore", name="A-1", childObjects=[inner])
    root = {"type": "Feature", "geometry": {}, "properties": {"objectType": "root"}}
    root["properties"]["childObjects"] = [core]
    for content in (root, {"type": "FeatureCollection", "features": [root, inner]}):
        assert areas(read(content)) == areas(read(content, region="A-1")) == {"Tumor": 10_000}


def test_classified_tiles_are_regions_where_nothing_was_classed_by_hand(read):
    parent, nucleus = box(0, 400), box(0, 10, "detection", "Immune")
    tiles = [box(0, 100, "tile", "Tumor"), box(100, 100, "tile"), box(200, 100, "detection", "B")]
    assert areas(read([parent, nucleus, *tiles])) == {"Tumor": 10_000, "B": 10_000}
    assert areas(read([parent, nucleus])) == {"unclassified": 160e3}


def test_nuclei_are_the_cells_nuclei_and_not_the_region_around_them(tmp_path):
    cell = box(10, 30, "cell", "Tumor") | {"nucleusGeometry": box(15, 10, top=5)["geometry"]}
    points = feature(shapely.MultiPoint([(20, 10), (200, 200)]), classification="Immune")
    objects = [box(0, 400, label="Tumor"), cell, box(50, 8, "detection"), box(80, 9, label="B")]
    (path := tmp_path / "a.geojson").write_text(json.dumps([*objects, points]))
    found = [(each.label, each.shape.area) for each in read_nuclei(path, slide())]
    assert found == [("Tumor", 100), ("unclassified", 64), ("B", 81), ("Immune", 0)]


def test_derived_and_ignored_classes(read):
    derived = feature(shapely.box(0, 0, 400, 400), classification={"names": ["Tumor", "1+"]})
    drawn = [derived, box(0, 10, label="Fold*"), box(0, 300, label="Region*")]
    drawn.append(box(500, 20, label="Tumor: Necrosis"))
    assert areas(read(drawn)) == {"Tumor: 1+": 160e3, "ignore": 100, "Tumor: Necrosis": 400}
    classes = {"tumor": "a", "necrosis": "b", "Fold*": "c"}
    assert areas(read(drawn, classes=classes)) == {"a": 160e3, "b": 400, "c": 100}


def test_each_part_of_a_merged_annotation_is_cut_out_of_the_region_around_it(read):
    merged = shapely.MultiPolygon([shapely.box(0, 0, 8, 8), shapely.box(500, 0, 900, 400)])
    regions = read([feature(merged, classification="a"), box(0, 100, label="b")])
    assert class_shares(regions, ["a", "b"], np.zeros((1, 2)), 8).tolist() == [[1, 0]]


def test_cores_are_no_classes_and_missing_ones_are_left_out(read, tmp_path):
    cores = [box(200 * n, 100, "tmaCore", name=f"A-{n}", isMissing=n == 1) for n in (0, 1)]
    with pytest.raises(InputError, match="'region' column"):
        read(cores)
    assert read_core(tmp_path / "drawn.geojson", slide(), "A-0;A-1").area == 10_000
    with pytest.raises(InputError, match="marks 'A-1' as missing"):
        read(cores, region="A-1")


def test_planes_are_used_together_unless_they_disagree(read):
    deeper = box(50, 100, label="b")
    deeper["geometry"]["plane"] = {"c": -1, "z": 2, "t": 0}
    assert areas(read([box(500, 10, label="a"), deeper])) == {"a": 100, "b": 10_000}
    with pytest.raises(InputError, match="different z-slices"):
        read([box(0, 100, label="a"), deeper])


def test_compressed_exports(tmp_path):
    text = json.dumps([box(0, 10, label="a")])
    (tmp_path / "a.geojson.gz").write_bytes(gzip.compress(text.encode()))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.geojson", text)
    for name in ("a.geojson.gz", "a.zip"):
        assert areas(read_annotations(tmp_path / name, slide())) == {"a": 100}


def circle(count, start=0, stop=360):
    angles = np.radians(np.linspace(start, stop, count, endpoint=False))
    return 1000 + 400 * np.column_stack([np.cos(angles), np.sin(angles)])


def imagescope(*layers):
    """Each layer is its attributes and its regions, each of which is attributes and vertices."""

    def region(attributes, points):
        vertices = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in points)
        return f"<Region {attributes}><Vertices>{vertices}</Vertices></Region>"

    body = (
        f"<Annotation {own}>{''.join(region(*r) for r in drawn)}</Annotation>"
        for own, *drawn in layers
    )
    return f"<Annotations>{''.join(body)}</Annotations>"


@pytest.mark.parametrize("kind", "01234")
def test_imagescope_vertices_make_an_area_under_any_type(read, kind):
    text = imagescope(['Name="Layer 1"', (f'Type="{kind}" Text="a"', SQUARE)])
    assert areas(read(text, "a.xml")) == {"a": 160e3}


def test_an_outline_drawn_in_several_strokes_is_one_area(read):
    strokes = circle(90, 0, 120), circle(90, 240, 360), circle(90, 120, 240)[::-1], SQUARE
    text = imagescope(['Name="a"', *(('Type="0"', points) for points in strokes)])
    found = [each.shape.area for each in read(text, "a.xml")]
    assert found == pytest.approx([np.pi * 400**2, 160e3], rel=0.01)


def test_imagescope_counters_results_and_a_negative_pen_in_its_own_layer(read):
    text = imagescope(
        ['Name="a"', ('Type="0"', SQUARE), ('Type="5"', circle(5))],
        ['Name="b"', ('Type="1" NegativeROA="1"', [(200, 200), (210, 210)])],
        ['Name="Positive Pixel Count" Type="3"', ('Type="0" InputRegionId="1"', SQUARE)],
    )
    assert areas(read(text, "a.xml")) == {"a": 160e3, "ignore": 100}


def test_imagescope_outlines_on_a_leica_slide_are_turned_and_shifted(read, tmp_path):
    write_scn(tmp_path / "a.scn", field(640, 384))
    with open_slide(tmp_path / "a.scn") as leica:
        text = imagescope(["", ('Type="1"', [(10, 20), (110, 60)])])
        assert read(text, "a.xml", leica)[0].shape.bounds == (532, 530, 572, 630)
        scripted = imagescope(["", ('Type="1"', [(900, 300), (1000, 400)])])
        assert read(scripted, "a.xml", leica)[0].shape.bounds == (900, 300, 1000, 400)


def test_an_asap_spline_bulges_as_shown_and_a_typed_name_is_a_class(read):
    corners = "".join(f'<Coordinate X="{x}" Y="{y}"/>' for x, y in circle(8))
    text = (
        '<ASAP_Annotations><Annotation Name="por" Type="Spline" PartOfGroup="None" Color="#F4FA58">'
        f"{corners}</Annotation></ASAP_Annotations>"
    )
    assert areas(read(text, "a.xml")) == {"por": pytest.approx(np.pi * 400**2, rel=0.02)}


def test_ndpa_follows_both_of_the_files_scales_and_closes_a_loop(read, tmp_path):
    tifffile.imwrite(
        path := tmp_path / "a.tif",
        np.zeros((2, 2), np.uint8),
        extratags=[(65422, "i", 1, 0), (65423, "i", 1, 0)],
        resolution=(20_000, 20_400),
        resolutionunit="CENTIMETER",
    )
    points = "".join(f"<point><x>{x}</x><y>{y}</y></point>" for x, y in 500 * circle(100))
    text = (
        '<annotations><ndpviewstate><annotation type="freehand"><closed>0</closed>'
        f"<pointlist>{points}</pointlist></annotation></ndpviewstate></annotations>"
    )
    (loop,) = read(text, "a.ndpa", slide(path=path))
    assert loop.shape.area > 0
    assert loop.shape.bounds == pytest.approx((3800, 1600 + 612, 4600, 1600 + 1428))


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (
            '<Annotations><Annotation><Region><V X="1" Y="1"/></Region></Annotation></Annotations>',
            "a.xml",
        ),
        ('<annotations><image><polygon points="1,1;5,5;1,5"/></image></annotations>', "a.xml"),
        ("<Annotations><Annotation><Region/></Annotation></Annotations>", "a.xml"),
        ([box(0, 10, "cell")], "a.geojson"),
        ({"scanner": "x"}, "a.json"),
        ("", "a.geojson"),
        ("", "a.qpdata"),
    ],
)
def test_a_file_that_is_not_understood_is_never_an_empty_one(read, content, name):
    with pytest.raises(InputError) as raised:
        read(content, name)
    assert not isinstance(raised.value, NoAnnotations)
