from collections import Counter

import cv2
import numpy as np
import pytest
import shapely
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from slides.slide_files import corrupt, difference, field, shrunk, write_scn, write_svs

from pylorus.core.errors import InputError
from pylorus.core.recipe import Tiling
from pylorus.slides import pyramid
from pylorus.slides.reader import open_slide
from pylorus.slides.stream import stream_tiles
from pylorus.slides.tiling import TileGrid, covered_share, plan_tiles
from pylorus.slides.tissue import find_tissue

FIELD = field(1536, 1024)
STORED_TILE = Tiling(size_um=64, size_px=128)


def read_all(path, tiling=STORED_TILE):
    with open_slide(path) as slide:
        grid = plan_tiles(slide, find_tissue(slide), tiling)
        return slide, grid, list(stream_tiles(slide, grid))


@pytest.mark.parametrize(
    ("mpp", "factors"), [(0.25, (4, 16)), (0.2527, (2, 4)), (0.31, (4,)), (0.59, (4, 16))]
)
def test_every_scale_gives_the_same_field_of_view(tmp_path, mpp, factors):
    truth = cv2.GaussianBlur(FIELD[:512, :512], (0, 0), 1.5)
    scanned = cv2.resize(truth, None, fx=0.5 / mpp, fy=0.5 / mpp, interpolation=cv2.INTER_CUBIC)
    path = write_svs(tmp_path / "a.svs", scanned, f"MPP = {mpp}", factors)
    for size in 224, 64:
        _, grid, tiles = read_all(path, Tiling(size_um=128, size_px=size))
        assert grid.span * mpp == pytest.approx(128, abs=0.3)
        assert len(tiles) == 4
        expected = cv2.resize(truth[256:, 256:], (size, size), interpolation=cv2.INTER_AREA)
        assert difference(tiles[3].pixels, expected) < 8 < difference(tiles[2].pixels, expected) / 2


@pytest.mark.parametrize("workers", [1, 4])
def test_overlapping_tiles_decode_each_stored_tile_once(tmp_path, monkeypatch, workers):
    decoded = []
    decode = pyramid.View.decode

    def counted(view, column, row):
        decoded.append((view.reduction, column, row))
        return decode(view, column, row)

    with open_slide(write_svs(tmp_path / "a.svs", FIELD, factors=[4])) as slide:
        grid = plan_tiles(slide, find_tissue(slide), Tiling(size_um=100, size_px=100, overlap=0.5))
        expected = [slide.read(x, y, 200, 100) for x, y in grid.coords]
        monkeypatch.setattr(pyramid.View, "decode", counted)
        tiles = list(stream_tiles(slide, grid, workers=workers))
    assert Counter(decoded) == {(2, column, row): 1 for column in range(12) for row in range(8)}
    assert [tile.index for tile in tiles] == list(range(15 * 10))
    assert np.array_equal([tile.pixels for tile in tiles], expected)


def test_any_order_and_a_transform_that_writes_in_place(tmp_path):
    def stamp(pixels, x, y):
        pixels[0, 0] = x // 64, y // 64, 0
        return pixels

    with open_slide(write_svs(tmp_path / "a.svs", FIELD, compression="zlib")) as slide:
        grid = plan_tiles(slide, find_tissue(slide), Tiling(size_um=64, size_px=128, overlap=0.5))
        grid = grid.select(np.random.default_rng(0).permutation(len(grid)))
        for index, x, y, pixels in stream_tiles(slide, grid, stamp):
            assert [x, y] == grid.coords[index].tolist()
            assert np.array_equal(pixels, stamp(FIELD[y : y + 128, x : x + 128].copy(), x, y))
        assert not list(stream_tiles(slide, grid.select(slice(0))))


def test_a_corrupt_stored_tile_is_dropped_and_counted(tmp_path):
    slide, grid, tiles = read_all(corrupt(write_svs(tmp_path / "a.svs", FIELD, factors=[4]), [14]))
    assert slide.corrupt == {(256, 128, 384, 256)}
    assert (len(grid), [tile.index for tile in tiles]) == (96, [i for i in range(96) if i != 14])


def test_openslide_reads_on_after_a_corrupt_tile(tmp_path):
    slide, _, tiles = read_all(corrupt(write_scn(tmp_path / "a.scn", FIELD), [0], kept=0))
    assert len(slide.corrupt) == 1
    assert len(tiles) == 96 - 8
    assert difference(tiles[-2].pixels, FIELD[-128:, -256:-128]) < 4


@pytest.mark.parametrize("factors", [(), (4,)])
@pytest.mark.parametrize("count", [8, 96])
def test_many_corrupt_tiles_fail_the_slide(tmp_path, factors, count):
    path = corrupt(write_svs(tmp_path / "a.svs", FIELD, factors=factors), range(count))
    with pytest.raises(InputError, match=f"{count} corrupt stored tiles, over 5%"):
        read_all(path)


def test_a_sample_is_not_blamed_for_all_of_the_stored_tiles_that_it_grazes(tmp_path):
    with open_slide(corrupt(write_svs(tmp_path / "a.svs", FIELD), [1, 14, 27])) as slide:
        corners = [(x, y) for y in range(8, 896, 256) for x in range(8, 1408, 256)]
        assert 0 < len(list(stream_tiles(slide, TileGrid(np.array(corners), 128, 128, 128)))) < 24
        assert len(slide.corrupt) == 3


def test_a_corrupt_coarse_tile_loses_no_tissue(tmp_path):
    path = corrupt(write_svs(tmp_path / "a.svs", FIELD, factors=[4]), [0], page=2)
    slide, _, tiles = read_all(path)
    assert (len(tiles), slide.corrupt) == (96, set())


def test_missing_stored_tiles_are_background_and_never_tissue(tmp_path):
    path = write_svs(tmp_path / "a.svs", FIELD, factors=[4])
    with tifffile.TiffFile(path, mode="r+") as tiff:
        lengths = tiff.pages[0].tags["TileByteCounts"]
        lengths.overwrite([0 if at in (14, 15) else n for at, n in enumerate(lengths.value)])
    slide, grid, _ = read_all(path)
    assert len(grid) == 94 and [256, 128] not in grid.coords.tolist() and not slide.corrupt
    with open_slide(path) as slide:
        assert (slide.read(256, 128, 128, 128) == 255).all()


def test_a_slide_that_changes_while_it_is_read_fails(tmp_path):
    with open_slide(write_svs(tmp_path / "a.svs", FIELD[:256, :256])) as slide:
        grid = plan_tiles(slide, find_tissue(slide), STORED_TILE)
        with slide.path.open("ab") as file:
            file.write(b"more")
        with pytest.raises(InputError, match="still being copied"):
            list(stream_tiles(slide, grid))


def test_a_thumbnail_has_no_seams_between_its_blocks(tmp_path):
    wide = field(4800, 1200)
    with open_slide(write_svs(tmp_path / "a.svs", wide, compression=None)) as slide:
        assert np.array_equal(slide.thumbnail(3), shrunk(wide, 6))


def test_impossible_plans_say_why(tmp_path):
    with open_slide(write_svs(tmp_path / "a.svs", FIELD), mpp=20) as slide:
        tissue = find_tissue(slide)
    with open_slide(slide.path) as slide, pytest.raises(InputError, match="smaller --tile-um"):
        plan_tiles(slide, tissue, Tiling(size_um=5000))


@given(st.integers(0, 95), st.integers(0, 65), st.integers(1, 60))
def test_covered_share_is_the_exact_area(x, y, span):
    mask = np.random.default_rng(0).random((7, 10)) < 0.5
    rows, columns = np.nonzero(mask)
    pixels = shapely.box(columns * 10, rows * 10, columns * 10 + 10, rows * 10 + 10)
    area = shapely.area(shapely.intersection(pixels, shapely.box(x, y, x + span, y + span))).sum()
    share = covered_share(mask, (100, 70), np.array([x]), np.array([y]), span)
    assert share.item() == pytest.approx(area / span**2, abs=1e-6)
