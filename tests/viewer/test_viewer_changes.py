"""The two things that the viewer writes: where files have gone, and a specimen's layout."""

import shutil

import pandas as pd
import pytest

import pylorus
from pylorus.core.files import write_csv
from pylorus.results.inputs import write_inputs
from pylorus.synthetic.slide import draw_slide

pytestmark = pytest.mark.usefixtures("no_figures")


def locate(api, path, source=0, role="slide"):
    answer = api(f"sources/{source}/locate", {"role": role, "path": str(path)})
    return answer.get("message") or answer["error"]


def test_one_moved_slide_leads_to_the_rest_and_is_remembered(results, serve, tmp_path):
    inputs = (results / "inputs.csv").read_bytes()
    new = (tmp_path / "data").rename(tmp_path / "新しい place")
    api = serve(results)
    assert [file["role"] for file in api("sources/0")["missing"]] == ["slide", "annotation"]
    assert "file missing" in api("cases/0")["cases"][0]["flags"]
    (tmp_path / "other").mkdir()
    (tmp_path / "other/a.svs").write_bytes((new / "slides/a.svs").read_bytes() + b"\0")
    assert "its size differs" in locate(api, tmp_path / "other")
    assert "does not hold a.svs" in locate(api, new / "drawn")
    assert "There is no" in locate(api, tmp_path / "nowhere")
    assert "whole path" in locate(api, "a.svs")
    assert not (results / "moved.json").exists()

    assert locate(api, f' "{new}" ') == "Found a.svs and 5 more that moved with it."
    for each in (api, serve(results)):
        assert [each(f"sources/{number}")["missing"] for number in range(5)] == [[]] * 5
        assert each("sources/0/annotations")["classes"][0]["name"] == "drawn"
    assert (results / "inputs.csv").read_bytes() == inputs


@pytest.mark.parametrize("pasted", ["'{place}'", "{address}", "{parent}"])
def test_a_moved_slide_is_found_however_its_place_is_pasted(results, serve, tmp_path, pasted):
    new = (tmp_path / "data").rename(tmp_path / "new place")
    text = pasted.format(place=new, address=new.as_uri(), parent=tmp_path)
    assert locate(serve(results), text).startswith("Found a.svs and 5 more")


def test_another_slide_at_the_old_path_does_not_displace_the_one_that_moved(
    results, serve, tmp_path
):
    new = (tmp_path / "data").rename(tmp_path / "new")
    locate(serve(results), new)
    before = serve(results)("sources/0")
    draw_slide(tmp_path / "data/slides/a.svs", (900, 700))
    assert serve(results)("sources/0") == before


def test_a_namesake_is_never_taken_for_another_patients_file(tmp_path, serve):
    files = [tmp_path / "old" / patient / "ct.nii" for patient in ("1", "2", "3")]
    for path in files:
        path.parent.mkdir(parents=True)
        path.write_text(path.parent.name)
    write_inputs(tmp_path / "run", pd.DataFrame({"id": ["1", "2", "3"], "ct": files}), {})
    write_csv(tmp_path / "run/predictions.csv", pd.DataFrame({"id": ["1", "2", "3"]}))
    new = (tmp_path / "old").rename(tmp_path / "new")
    shutil.rmtree(new / "3")
    assert "and 1 more" in locate(serve(tmp_path / "run"), new / "1/ct.nii", role="ct")
    moved = pd.read_json(tmp_path / "run/moved.json")["files"]
    assert moved.to_dict() == {str(files[n]): str(new / f"{n + 1}" / "ct.nii") for n in range(2)}


def test_a_slide_replaced_in_place_is_shown_with_a_warning(results, serve, tmp_path):
    with (tmp_path / "data/slides/b.svs").open("ab") as file:
        file.write(b"\0")
    (tmp_path / "data/slides/c.svs").write_text("not a slide")
    api = serve(results)
    assert api("sources/0")["slide"]["warning"] == ""
    assert "b.svs has changed" in api("sources/2")["slide"]["warning"]
    assert "not a supported slide" in api("sources/3")["problem"]


def test_a_correction_measures_as_map_then_does_and_keeps_the_old_table(mapped, maps, serve):
    with (maps / "layout.csv").open("a") as file:
        file.write("ESD-1,,debris that the user set aside,,,,\n")
    old, api = (maps / "layout.csv").read_bytes(), serve(maps)
    before = api("specimen?name=ESD-1")["layout"]
    layout = [dict(row) for row in before]
    layout[0]["strip"], layout[1]["strip"] = 2, 1
    layout[2] |= {"reverse": True, "offset_mm": 1.5}
    preview = api("specimen/preview", {"name": "ESD-1", "layout": layout})
    assert (maps / "layout.csv").read_bytes() == old
    assert (
        "Saved"
        in api("specimen/save", {"name": "ESD-1", "layout": layout, "before": before})["message"]
    )
    assert (maps / "earlier/layout-1.csv").read_bytes() == old

    again = pylorus.map(mapped[0].cohort, maps)
    assert preview["headline"] in again.summary
    assert again.measurements["width_mm"][0] == mapped[1].measurements["width_mm"][0] + 2
    drawn = again.segments.query("is_tumour and strip == 3")
    runs = [[round(at, 2) for at in run[1:]] for run in preview["lanes"][2]["tumour"]]
    assert drawn[["start_mm", "end_mm"]].to_numpy().tolist() == runs


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda rows: rows[1:], "lose or repeat"),
        (lambda rows: [*rows, rows[0]], "twice"),
        (lambda rows: [rows[0] | {"offset_mm": 1e9}, *rows[1:]], "offset_mm"),
        (lambda rows: [rows[0] | {"slide": "x"}, *rows[1:]], "names the slide"),
    ],
)
def test_a_faulty_layout_is_not_saved(maps, serve, change, reason):
    old, api = (maps / "layout.csv").read_bytes(), serve(maps)
    rows = api("specimen?name=ESD-1")["layout"]
    answer = api("specimen/save", {"name": "ESD-1", "layout": change(rows), "before": rows})
    assert reason in answer["error"]
    assert (maps / "layout.csv").read_bytes() == old


def test_a_correction_made_elsewhere_is_not_overwritten(maps, serve):
    api = serve(maps)
    rows = api("specimen?name=ESD-1")["layout"]
    table = pd.read_csv(maps / "layout.csv", dtype=str)
    other = table[:1].assign(specimen="other")
    pd.concat([table.assign(offset_mm=1), other]).to_csv(maps / "layout.csv", index=False)
    answer = api("specimen/save", {"name": "ESD-1", "layout": rows, "before": rows})
    assert "changed elsewhere" in answer["error"]
    theirs = api("specimen?name=ESD-1")["layout"]
    assert [row["offset_mm"] for row in theirs] == [1] * 4
    api("specimen/save", {"name": "ESD-1", "layout": rows, "before": theirs})
    assert pd.read_csv(maps / "layout.csv")["specimen"].tolist() == ["ESD-1"] * 4 + ["other"]


def save(api, layout, before, name="ESD-1"):
    return api("specimen/save", {"name": name, "layout": layout, "before": before})


def test_saving_redraws_as_map_was_asked_to_and_keeps_all_else_in_the_table(
    mapped, serve, tmp_path
):
    rows = pd.read_csv(mapped[0].cohort).assign(specimen=["A", "B"], strip=1)
    rows.loc[2] = "other", "C", 1, "gone.svs", "gone.geojson"
    options = {"files": mapped[0].cohort.parent, "interval": 3, "tumour": "tub1,metaplasia"}
    first = pylorus.map(rows.drop(columns="annotation"), maps := tmp_path / "maps", **options)
    table = pd.read_csv(maps / "layout.csv", dtype=str).assign(note=list("wxyz"))
    table.loc[3, "strip"] = None
    table.to_csv(maps / "layout.csv", index=False)
    api = serve(maps)
    before = api("specimen?name=A")["layout"]
    swapped = [before[1] | {"strip": 1}, before[0] | {"strip": 2}]
    assert save(api, swapped, before, "A")["redrawn"]

    after = pd.read_csv(maps / "layout.csv", dtype=str).fillna("-")
    assert (after["strip"] + after["note"]).tolist() == ["1x", "2w", "1y", "-z"]
    measured = pd.read_csv(maps / "measurements.csv")
    assert measured["area_mm2"][0] == first.measurements["area_mm2"][0]
    lengths = pd.read_csv(maps / "strips.csv")["strip_length_mm"].tolist()
    assert lengths == first.strips["strip_length_mm"][[1, 0, 2]].tolist()
    assert set(pd.read_csv(maps / "excluded.csv")["id"]) == {item.id for item in first.excluded}
    assert "Add piece" in api("cases/0")["cases"][1]["flags"]["check"]


def test_a_gap_can_be_moved_but_not_lost(mapped, serve, tmp_path):
    rows = pd.read_csv(mapped[0].cohort).assign(strip=[1, 4]).drop(columns="annotation")
    pylorus.map(rows, tmp_path, files=mapped[0].cohort.parent)
    api = serve(tmp_path)
    before = api("specimen?name=ESD-1")["layout"]
    layout = [row | {"strip": n} for row, n in zip(before, [1, 2, 5, 3, 4], strict=True)]
    assert "lose or repeat" in save(api, [r for r in layout if r["pieces"]], before)["error"]
    assert save(api, layout, before)["redrawn"]
    assert "No tissue was found for strip 5" in api("specimen?name=ESD-1")["checks"][0]


def test_results_are_not_replaced_while_another_specimens_slide_is_away(mapped, serve, tmp_path):
    slides = shutil.copytree(mapped[0].cohort.parent, tmp_path / "slides")
    rows = pd.read_csv(mapped[0].cohort).assign(specimen=["A", "B"], strip=1)
    pylorus.map(rows, maps := tmp_path / "maps", files=slides)
    (slides / "ESD-1-2.svs").unlink()
    old, api = (maps / "measurements.csv").read_bytes(), serve(maps)
    before = api("specimen?name=A")["layout"]
    answer = save(api, [row | {"reverse": True} for row in before], before, "A")
    assert "still shows the old layout. ESD-1-2" in answer["message"]
    assert (maps / "measurements.csv").read_bytes() == old


def test_a_specimen_whose_slide_has_gone_cannot_be_corrected(maps, serve):
    text = (maps / "inputs.csv").read_text()
    (maps / "inputs.csv").write_text(text.replace("ESD-1-2.svs", "gone.svs"))
    assert "ESD-1-2 are found" in serve(maps)("specimen?name=ESD-1")["error"]
