"""review.csv: what is written there, and which results it is shown with."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from pylorus.core.files import write_csv, write_json
from pylorus.core.output import results_folder
from pylorus.results.inputs import write_inputs


def keys(api):
    return {case["id"]: case["result"] for case in api("cases/0")["cases"]}


def review(api, name, **change):
    return api("review", {"result": keys(api)[name], **change})


def shown(api):
    """The reviews that the page would put beside its cases."""
    rows = {row["result"]: (row["verdict"], row["note"]) for row in api("reviews")["rows"]}
    return {name: rows[key] for name, key in keys(api).items() if key in rows}


def table(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def test_a_review_says_what_it_was_of_and_goes_when_it_is_withdrawn(results, serve):
    api = serve(results)
    review(api, "NA", verdict="disagree")
    review(api, "NA", note="Crushed")
    review(api, "e", verdict="agree")
    rows = table(results / "review.csv").drop(columns=["reviewed", "result"])
    assert rows.to_numpy().tolist() == [
        ["NA", "ebv · tiles", "disagree", "Crushed", "0.7", "pos", "neg"],
        ["e", "ebv · tiles", "agree", "", "", "", ""],
    ]
    review(api, "e", verdict="")
    assert shown(serve(results)) == {"NA": ("disagree", "Crushed")}


def test_a_note_stays_text_and_comes_back_as_it_was_written(results, serve):
    api = serve(results)
    notes = ["=1+1", 'a, "b"; c\n\n胃 ', "patient", "'@x", r"C:\udce9"]
    for name, note in zip(keys(api), notes, strict=True):
        review(api, name, note=note)
    assert [note for _, note in shown(serve(results)).values()] == notes
    assert table(results / "review.csv")["note"][0] == "'=1+1"


def test_a_faulty_or_long_review_is_refused(results, serve):
    api = serve(results)
    assert "up to 2,000 characters" in review(api, "NA", note="x" * 2001)["error"]
    assert "verdict" in review(api, "NA", verdict="perhaps")["error"]
    assert "no longer in this folder" in api("review", {"result": "r0", "note": "x"})["error"]
    assert not (results / "review.csv").exists()


def test_two_viewers_lose_nothing_of_each_other(results, serve):
    apis = serve(results), serve(results)
    names = list(keys(apis[0]))
    with ThreadPoolExecutor(5) as pool:
        list(pool.map(lambda n: review(apis[n % 2], names[n], verdict="agree"), range(5)))
    assert shown(apis[1]) == dict.fromkeys(names, ("agree", ""))
    review(apis[0], "NA", note="Ink")
    assert review(apis[1], "NA", note="Folded", before="")["note"] == "Ink\nFolded"
    assert review(apis[1], "NA", note="Fold", before="Ink\nFolded")["note"] == "Fold"


def test_tables_saved_from_a_spreadsheet_keep_their_reviews(results, serve):
    api, path = serve(results), results / "review.csv"
    review(api, "007", verdict="agree", note="Typical")
    table(path).rename(columns={"note": "Note "}).assign(id="7", reader="AB").to_csv(
        path, sep=";", index=False
    )
    scores = pd.read_csv(results / "predictions.csv", dtype={"id": str}, keep_default_na=False)
    scores.to_csv(
        results / "predictions.csv", sep=";", decimal=",", float_format="%.9g", index=False
    )
    review(api := serve(results), "NA", verdict="disagree")
    assert shown(api) == {"007": ("agree", "Typical"), "NA": ("disagree", "")}
    assert table(path)["reader"].tolist() == ["AB", ""]


@pytest.mark.parametrize("content", [b"case,opinion\n007,good\n", "id,né".encode("cp1252")])
def test_a_table_that_cannot_be_read_is_not_written_over(results, serve, content):
    (results / "review.csv").write_bytes(content)
    assert "left as it is" in review(serve(results), "NA", verdict="agree")["error"]
    assert (results / "review.csv").read_bytes() == content


@pytest.mark.parametrize("change", [{"risk": 0.7}, {"seed": 2}, {"slide": b"another"}])
def test_a_new_run_neither_takes_over_a_review_nor_loses_it(tmp_path, serve, change):
    folder, path = tmp_path / "run", tmp_path / "a.svs"

    def run(risk=0.5, seed=1, slide=b"one"):
        path.write_bytes(slide)
        model = {"target": "os", "method": "auto", "stain": "none"}
        card = model | {"target": {"name": "os", "kind": "survival"}, "seed": seed}
        with results_folder(folder, ["predictions.csv", "inputs.csv", "models.json"]) as staging:
            write_csv(
                staging / "predictions.csv", pd.DataFrame([model | {"id": "a", "risk": risk}])
            )
            write_inputs(staging, pd.DataFrame({"id": ["a"], "slide": [path]}), {})
            write_json(staging / "models.json", {"models": {"m": card}})

    run()
    review(left_open := serve(folder), "a", verdict="agree")
    run(**change)
    review(left_open, "a", note="Of the first run")
    api = serve(folder)
    assert shown(api) == {}
    review(api, "a", verdict="disagree")
    assert table(folder / "review.csv")["verdict"].tolist() == ["agree", "disagree"]
    shutil.copy(folder / "review.csv", folder / "earlier/1")
    assert shown(serve(folder / "earlier/1")) == {"a": ("agree", "Of the first run")}


def test_a_specimen_that_is_redrawn_as_it_was_keeps_its_review(maps, serve, no_figures):
    review(api := serve(maps), "ESD-1", verdict="agree")
    rows = api("specimen?name=ESD-1")["layout"]
    assert api("specimen/save", {"name": "ESD-1", "layout": rows, "before": rows})["redrawn"]
    assert shown(api) == {"ESD-1": ("agree", "")}
