import os

import pandas as pd
import pytest
import shapely
from tiny_encoders import save_tiny_encoder

import pylorus
from pylorus.learn.tiles import slide_map
from pylorus.synthetic.slide import Region, draw_slide

pytestmark = pytest.mark.usefixtures("no_figures_in_module")


def test_predict_goes_on_from_the_last_slide_that_it_mapped(tmp_path, monkeypatch):
    tissue, kinds = shapely.box(64, 64, 320, 320), ["tumour", "lymphoid"] * 2
    slides = [
        draw_slide(tmp_path / f"s{n}.svs", (384, 384), 1, [Region(kind, tissue)], seed=n)
        for n, kind in enumerate(kinds)
    ]
    cohort = pd.DataFrame({"patient": list("abcd"), "slide": slides, "ebv": ["no", "yes"] * 2})
    small = {"encoder": str(save_tiny_encoder(tmp_path / "tiny")), "tile_um": 64, "tile_px": 32}
    run = pylorus.train(cohort, "ebv", tmp_path / "run", method="tiles", folds=2, **small)
    calm, output = pylorus.predict(run, slides, tmp_path / "calm"), tmp_path / "out"
    mapped, real = [], slide_map.classify_slide

    def slides_mapped(before_ctrl_c=None):
        def counted(*arguments):
            if len(mapped) == before_ctrl_c:
                raise KeyboardInterrupt
            mapped.append(1)
            return real(*arguments)

        mapped.clear()
        monkeypatch.setattr(slide_map, "classify_slide", counted)
        try:
            pd.testing.assert_frame_equal(
                pylorus.predict(run, slides, output, encoder=small["encoder"]).predictions,
                calm.predictions,
            )
        except KeyboardInterrupt:
            assert not (output / "predictions.csv").exists()
        return len(mapped)

    monkeypatch.setenv("PYLORUS_CACHE", str(tmp_path / "empty"))
    assert [slides_mapped(3), slides_mapped()] == [3, 1]
    files = [{p.relative_to(top) for p in top.rglob("*")} for top in (output, calm.output)]
    assert files[0] == files[1] and not list(output.rglob(".finished*"))
    assert not list(output.glob(".unfinished*"))
    os.utime(slides[0])  # A slide that has changed is mapped again.
    assert slides_mapped() == 1
