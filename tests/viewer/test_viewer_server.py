import gc
import io
import json
import shutil
import weakref
from urllib.parse import urlsplit

import h5py
import numpy as np
import openslide
import pandas as pd
import psutil
import pytest
import tifffile
from PIL import Image
from tiny_encoders import save_tiny_encoder

import pylorus
from pylorus.core.files import write_csv, write_json
from pylorus.results.inputs import write_inputs
from pylorus.slides.reader import open_slide
from pylorus.synthetic.cohort import draw_cohort
from pylorus.viewer.folder import Folder
from pylorus.viewer.session import Session
from pylorus.viewer.slide_tiles import SlideTiles, Square


def picture(response):
    assert response.status == 200, response.content
    return np.array(Image.open(io.BytesIO(response.content)))


def extent(mask):
    rows, columns = np.nonzero(mask)
    return np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])


def layer(api, name, source=0):
    names = [each["name"] for each in api(f"sources/{source}")["slide"]["layers"]]
    return f"sources/{source}/layers/{names.index(name)}"


def test_every_request_needs_the_token_and_a_loopback_name(results, serve):
    api, other = serve(results), serve(results)
    for path in ("", "main.js", "leaflet/leaflet.js", "folder", "sources/0/tiles/3/0/0"):
        answer = api.fetch(path)
        assert answer.status == 200
        assert "default-src 'none'" in answer.getheader("content-security-policy")
        assert answer.getheader("referrer-policy") == "no-referrer"
        assert answer.getheader("set-cookie") is None
        for token in ("/", "/%C3%A9/", urlsplit(other.url).path):
            assert api.fetch(token + path).status == 403
    hosts = "localhost:9000", "[::1]:80", "example.test", "127.0.0.1.example.test"
    assert [api.fetch("folder", host=host).status for host in hosts] == [200, 200, 403, 403]
    assert api.fetch("specimen/save", {"a": 1}, **{"content-type": "text/plain"}).status == 400
    listening = [each for each in psutil.Process().net_connections() if each.status == "LISTEN"]
    assert {each.laddr.ip for each in listening if each.laddr.port == api.viewer.port} == {
        "127.0.0.1"
    }


def test_the_browser_is_given_an_address_that_works_once(results, monkeypatch, serve):
    opened = []
    monkeypatch.setattr("webbrowser.open", opened.append)
    with pylorus.view(results) as viewer:
        api, path = type(serve(results))(viewer), urlsplit(opened[0]).path
        assert urlsplit(viewer.url).path.strip("/") not in path
        assert viewer.url.endswith(api.fetch(path).getheader("location"))
        assert api.fetch(path).status == 403
        assert viewer.url in viewer._repr_html_()


def test_nothing_outside_the_folder_is_served(results, serve, tmp_path):
    (tmp_path / "private.html").write_text("private")
    (results / "report.html").symlink_to(tmp_path / "private.html")
    shutil.move(results / "a", tmp_path / "outside")
    table = pd.read_csv(results / "inputs.csv", dtype=str, keep_default_na=False)
    table.replace({"id": {"a": "../outside"}}).to_csv(results / "inputs.csv", index=False)
    api = serve(results)
    assert [each["group"] for each in api("sources/0")["slide"]["layers"]] == ["tissue"]
    for path in ("report", "predictions.csv", "../routes.py", "%2e%2e/routes.py"):
        assert api.fetch(path).status == 404
    for path in ("sources/9", "sources/0/tiles/x/0/0", "sources/0/layers/7", "cases/3"):
        assert "could not be read" in api(path)["error"]
    private = {"role": "slide", "path": str(tmp_path / "private.html")}
    assert "not missing" in api("sources/0/locate", private)["error"]


def test_a_label_image_is_never_shown_at_any_zoom(tmp_path, serve):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(np.full((1024, 1024, 3), 200, np.uint8), tile=(256, 256), subifds=1)
        label = np.zeros((256, 256, 3), np.uint8)
        file.write(label, tile=(256, 256), subfiletype=1, description="label", metadata=None)
    write_inputs(tmp_path, pd.DataFrame({"id": ["a"], "slide": [tmp_path / "a.tif"]}), {"mpp": 0.5})
    write_csv(tmp_path / "summary.csv", pd.DataFrame({"id": ["a"]}))
    api = serve(tmp_path)
    assert api("sources/0")["slide"]["mpp"] == 0.5
    for level in range(7):
        assert 180 < picture(api.fetch(f"sources/0/tiles/{level}/0/0")).min() < 210


def test_the_command_explains_a_wrong_folder_or_port(results, cli, serve, tmp_path):
    assert f"Did you mean {results}?" in cli("view", tmp_path, "--no-browser").text
    taken = cli("view", results, "--no-browser", "--port", serve(results).viewer.port)
    assert taken.status == 2 and "cannot be used" in taken.text
    write_json(results / "models.json", {"format_version": 2})
    assert "newer Pylorus" in cli("view", results, "--no-browser").text


def test_the_command_prints_its_address_and_stops_at_ctrl_c(results, cli, monkeypatch):
    def interrupt(self):
        raise KeyboardInterrupt

    monkeypatch.setattr("pylorus.viewer.server.Server.wait", interrupt)
    done = cli("view", results, "--no-browser")
    assert done.status == 0 and "http://127.0.0.1:" in done.text


def test_cases_keep_their_ids_and_gather_their_slides_and_flags(results, serve, marks):
    listed = serve(results)("cases/0")
    cases = {case["id"]: case for case in listed["cases"]}
    assert list(cases) == ["007", "NA", marks.odd_id, "1e5", "e"]
    assert (listed["score"], listed["warning"]) == ("P(pos)", "")
    assert [case["sources"] for case in cases.values()] == [[0, 1], [2], [3], [4], []]
    assert [case["error"] for case in cases.values()] == pytest.approx([0.1, 0.7, 0.6, 0.2, None])
    flags = [list(case["flags"]) for case in cases.values()]
    assert flags == [[], ["blur"], [], ["unusual"], ["left out"]]


def test_scores_survive_a_spreadsheet_that_writes_decimal_commas(results, serve):
    table = pd.read_csv(results / "predictions.csv", dtype={"id": str}, keep_default_na=False)
    table.to_csv(results / "predictions.csv", sep=";", decimal=",", index=False)
    scores = [case["score"] for case in serve(results)("cases/0")["cases"]]
    assert scores == [0.9, 0.7, 0.4, 0.2, None]


@pytest.mark.parametrize("square", [Square(0, 5, 2), Square(1, 2, 1), Square(2, 1, 0)])
def test_squares_are_the_pixels_that_openslide_reads(slide, square):
    corner, side = tuple(map(int, square.box[:2])), int(512 * square.step)
    with openslide.OpenSlide(slide) as theirs, open_slide(slide) as ours:
        expected = theirs.read_region(corner, 0, (side, side)).convert("RGB").reduce(side // 512)
        found = SlideTiles(ours).pixels(square)
    assert np.abs(found - np.array(expected, float)).mean() < 1
    assert (extent(found[..., 0] < 100) == extent(np.array(expected)[..., 0] < 100)).all()


def test_a_file_with_no_pyramid_is_shrunk_in_steps(tmp_path):
    pixels = np.full((4500, 4200), 200, np.uint8)
    pixels[1600:3200, 800:2400] = 0
    tifffile.imwrite(tmp_path / "flat.tif", pixels, tile=(256, 256))
    with open_slide(tmp_path / "flat.tif", 0.5) as flat:
        assert extent(SlideTiles(flat).pixels(Square(4, 0, 0))[..., 0] < 100).tolist() == [
            50,
            100,
            150,
            200,
        ]


@pytest.mark.parametrize("level", [-1, 0, 1, 2, 4])
def test_the_class_map_covers_exactly_its_tile(results, serve, marks, level):
    api, step = serve(results), 2.0**level
    column, row = (int(at // (512 * step)) for at in marks.square[:2])
    painted = picture(api.fetch(f"{layer(api, 'Classes')}/{level}/{column}/{row}"))
    expected = (np.divide(marks.square, step) - np.tile([column, row], 2) * 512).clip(0, 512)
    assert extent(painted == 2) == pytest.approx(expected, abs=0.5)


def test_overlapping_tiles_are_averaged_and_the_gallery_keeps_them_apart(results, serve):
    tiles = {"x_um": [0, 25, 200], "y_um": 0, "span_um": 50, "attention": [4.0, 2.0, 1.0]}
    write_csv(results / "a/tiles.csv", pd.DataFrame(tiles))
    api = serve(results)
    heat = layer(api, "Attention (1 is average)")
    assert api(f"{heat}/probe?x=190&y=10")["values"] == [["Attention (1 is average)", 3]]
    assert api(f"{heat}/probe?x=500&y=10") is None
    legend = api(heat)
    assert [tile["box"] for tile in legend["gallery"][0]["tiles"]] == [[0, 0, 200], [800, 0, 200]]
    colours = Image.open(io.BytesIO(api.fetch(f"{heat}/1/0/0").content)).convert("RGBA")
    assert [colours.getpixel((x, 5)) for x in (10, 200)] == [(253, 231, 37, 255), (0, 0, 0, 0)]


def test_each_of_several_models_has_its_maps_in_its_reports_colours(results, serve):
    card = {"method": "m", "stain": "none", "target": {"name": "ebv", "kind": "classes"}}
    write_json(results / "models.json", {"models": {"one": card, "two": card}})
    (results / "one").mkdir()
    (results / "a").rename(results / "one/a")
    tiles = {"x": [0, 100, 200], "y": 0, "span": 100, "region": ["tumour", "", "normal"]}
    write_csv(results / "two/a/tiles.csv", pd.DataFrame(tiles | {"score": [0.9, None, 0.1]}))
    legend = {"colours": {"tumour": "#0072b2"}, "titles": {"score": "Tile score"}}
    write_json(results / "two/a/legend.json", legend)
    api = serve(results)
    models = [each["model"] for each in api("sources/0")["slide"]["layers"]]
    assert models == ["one", "one", "one", "two", "two", "one", ""]
    keys = {key["name"]: key["colour"] for key in api("sources/0/layers/3")["classes"]}
    assert keys == {"normal": "#d55e00", "tumour": "#0072b2"}
    assert picture(api.fetch("sources/0/layers/3/0/0/0"))[50, [50, 150, 250]].tolist() == [2, 0, 1]
    assert api("sources/0/layers/4/probe?x=5&y=5")["values"] == [
        ["Tile score", 0.9],
        ["region", "tumour"],
    ]


def test_nuclei_have_their_own_outlines_or_else_circles_of_their_area(results, serve):
    def around_the_corner(api):
        nuclei = layer(api, "Nuclei")
        assert [key["amount"] for key in api(nuclei)["classes"]] == ["1", "1"]
        assert extent(picture(api.fetch(f"{nuclei}/4/0/0")) == 1).tolist() == [64, 32, 65, 33]
        rows = [[picture(api.fetch(f"{nuclei}/0/{x}/{y}")) for x in (1, 2)] for y in (0, 1)]
        return extent(np.block(rows)) - 512

    assert around_the_corner(serve(results)) == pytest.approx([-40, -20, 40, 20], abs=2)
    write_csv(results / "a/nuclei.csv", pd.read_csv(results / "a/nuclei.csv")[::-1])
    assert around_the_corner(serve(results)) == pytest.approx([-28, -28, 28, 28], abs=2)
    outlines = results / "a/nuclei.geojson"
    outlines.write_text(json.dumps(json.loads(outlines.read_text()), indent=1))
    assert around_the_corner(serve(results)) == pytest.approx([-28, -28, 28, 28], abs=2)


def test_a_grandqc_mask_is_painted_where_it_lies(results, serve, tmp_path):
    mask = np.ones((72, 120), np.uint8)
    mask[18:36, 60:90] = 4
    Image.fromarray(mask).save(tmp_path / "qc.png")
    table = pd.read_csv(results / "inputs.csv", dtype=str, keep_default_na=False)
    table.assign(artefacts=tmp_path / "qc.png").to_csv(results / "inputs.csv", index=False)
    api = serve(results)
    tissue = layer(api, "Tissue")
    assert api(tissue)["classes"][1]["name"] == "Pen or ink"
    pen = picture(api.fetch(f"{tissue}/4/0/0")) == 2
    assert extent(pen) == pytest.approx([150, 45, 225, 90], abs=1)


def test_a_segmentation_is_exact_close_by_and_in_place_from_afar(results, serve, marks):
    mask = np.full(marks.size[::-1], 255, np.uint8)
    mask[1301:1499, 2701:3001] = 1
    classes = {"classes": {0: "normal", 1: "tumour", 255: "not assessed"}}
    tifffile.imwrite(
        results / "a/mask.tif", mask, tile=(512, 512), compression="zlib", metadata=classes
    )
    api = serve(results)
    path = layer(api, "Segmentation")
    assert extent(picture(api.fetch(f"{path}/0/5/2")) == 2).tolist() == [141, 277, 441, 475]
    assert extent(picture(api.fetch(f"{path}/3/0/0"))) == pytest.approx([338, 163, 375, 187], abs=1)


def test_a_run_shows_the_map_that_predict_draws(tmp_path, serve, no_figures):
    random = np.random.default_rng(0)
    for number in range(12):
        with h5py.File(tmp_path / f"p{number}.h5", "w") as file:
            file["features"] = random.normal(number % 2, 1, (9, 4)).astype("float32")
            file["coords"] = np.argwhere(np.ones((3, 3))) * 256
    cohort = pd.DataFrame({"patient": [f"p{n}" for n in range(12)], "ebv": ["no", "yes"] * 6})
    cohort["features"] = [str(tmp_path / f"{name}.h5") for name in cohort["patient"]]
    quick = {"folds": 2, "config": {"auto": {"use_attention": False}}}
    run = pylorus.train(cohort, "ebv", tmp_path / "run", **quick)
    predicted = pylorus.predict(run, cohort[:1], tmp_path / "new")
    tile = pd.read_csv(tmp_path / "new/p0/tiles.csv").query("x == 256 and y == 512")
    for result in (run, predicted):
        api = serve(result)
        found = api("sources/0/layers/0/probe?x=300&y=600")
        assert found["values"] == [
            ["Contribution to the 'yes' score", pytest.approx(tile["pull"].item())]
        ]
        first = next(case for case in api("cases/0")["cases"] if case["id"] == "p0")
        assert first["score"] == result.predictions.set_index("id")["prob_yes"]["p0"]
        assert not api("sources/0")["slide"]["pixels"]
    api = serve(run)
    (limits,) = {tuple(api(f"sources/{n}/layers/0")["limits"]) for n in (0, 1, 7)}
    assert limits[0] == -limits[1] < 0
    youden = json.loads((run.models["ebv-auto"] / "model.json").read_text())["decision"]["youden"]
    assert first["cut_off"] == [youden, youden]
    (tmp_path / "p3.h5").unlink()
    assert "p3.h5 is gone" in api("sources/3")["problem"]


def test_a_run_of_sampled_slides_maps_the_tiles_that_were_not_sampled(tmp_path, serve, no_figures):
    small = {"encoder": str(save_tiny_encoder(tmp_path / "tiny")), "tile_px": 32, "tile_um": 64}
    quick = {"tiles": 16, "folds": 2, "config": {"auto": {"use_attention": False}}}
    run = pylorus.train(draw_cohort(tmp_path, 6), "ebv", tmp_path / "run", **small, **quick)
    pylorus.predict(run, tmp_path / "slides/synthetic-01.svs", tmp_path / "new")
    tile = pd.read_csv(tmp_path / "new/synthetic-01/tiles.csv").query("encoded == 0").iloc[0]
    found = serve(run)(f"sources/0/layers/0/probe?x={tile['x'] + 5}&y={tile['y'] + 5}")
    assert found["values"][0][0].endswith("as the scout estimates it")


def test_a_run_on_annotated_tiles_lists_slides_and_maps_held_out_tiles(results, serve):
    tiles = {
        "id": ["a@0,0", "a@400,0"],
        "patient": "007",
        "target": "annotation",
        "method": "tiles",
    }
    tiles |= {"stain": "none", "fold": 2, "truth": "no", "predicted": ["no", "yes"], "input": "a"}
    tiles |= {"prob_no": [0.9, 0.3], "prob_yes": [0.1, 0.7], "x": [0, 400], "y": 0}
    shutil.rmtree(results / "a")
    write_csv(results / "predictions.csv", pd.DataFrame(tiles))
    target = {"name": "annotation", "kind": "classes", "classes": ["no", "yes"]}
    card = {"method": "tiles", "stain": "none", "target": target}
    write_json(results / "models/m/model.json", card | {"state": {"tiling": {"size_um": 100}}})
    api = serve(results)
    first = api("cases/0")["cases"][0]
    assert (first["id"], first["sources"], first["error"]) == ("a", [0], 0.5)
    found = api(f"{layer(api, 'Classes')}/probe?x=799&y=399")
    assert found["values"] == [["P(no)", 0.3], ["P(yes)", 0.7], ["drawn", "no"]]


def test_a_scene_is_freed_as_soon_as_it_is_dropped(results):
    session = Session(Folder(results))
    scene = weakref.ref(session.scene(0))
    tiles = weakref.ref(scene().tiles)
    scene().tile(Square(6, 0, 0), False)
    scene().layer(0).png(Square(0, 0, 0))
    gc.collect()  # A first import may leave garbage that refers to its callers.
    gc.disable()
    try:
        session.forget()
        assert scene() is tiles() is None
    finally:
        gc.enable()
