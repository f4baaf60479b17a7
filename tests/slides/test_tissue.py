import cv2
import numpy as np
import pytest
import shapely
from measuring import embedded
from PIL import Image
from slides.slide_files import difference, field, shrunk, write_svs
from tiny_encoder import write_tiny_encoder

from pylorus.core.errors import InputError, PylorusError
from pylorus.core.recipe import FIRST_TISSUE_RULE, Tiling
from pylorus.slides.embedding.recipe import make_recipe
from pylorus.slides.features import read_features
from pylorus.slides.images import read_image
from pylorus.slides.quality.colour import mark_colours
from pylorus.slides.quality.marks import Mark
from pylorus.slides.reader import open_slide
from pylorus.slides.stream import stream_tiles
from pylorus.slides.tiling import plan_tiles
from pylorus.slides.tissue import find_tissue
from pylorus.slides.tissue_picture import draw_tissue
from pylorus.synthetic.slide import Region, Scanner, draw_slide
from pylorus.synthetic.specimen import draw_specimen


def tissue_of(path, **options):
    with open_slide(path, **options) as slide:
        return find_tissue(slide)


def section():
    """A thumbnail at 8 um per pixel: 4 mm of glass with tissue in its lower half."""
    picture = np.full((500, 500, 3), 243, np.uint8)
    picture[250:] = np.tile(shrunk(field(), 16), (6, 12, 1))[:250, :500]
    return picture


def under(picture, shape, colour):
    """The picture seen through a film of this colour."""
    return np.where(shape[..., None], picture * (np.array(colour) / 255), picture).astype(np.uint8)


def stroke(width):
    return cv2.line(np.zeros((500, 500), np.uint8), (200, 100), (300, 400), 1, width) > 0


@pytest.mark.parametrize("strength", [0.2, 1, 1.8])
def test_a_1_mm_biopsy_is_found_however_pale(tmp_path, strength):
    core = shapely.Point(9000, 5000).buffer(500)
    regions, scanner = [Region("normal", core)], Scanner(density=(strength,) * 3)
    tissue = tissue_of(draw_slide(tmp_path / "a.svs", (24_000, 16_000), 0.5, regions, scanner))
    assert tissue.area_mm2 == pytest.approx(core.area / 1e6, rel=0.1)
    assert not any(tissue.shares.values())


def test_a_field_that_is_all_tissue(tmp_path):
    assert tissue_of(write_svs(tmp_path / "a.svs", field())).mask.all()


@pytest.mark.parametrize(
    "glass", [(255, 255, 255), (243, 243, 243), (232, 225, 233), (228, 236, 244)]
)
def test_bare_glass_is_a_reason_not_an_empty_success(tmp_path, glass):
    noise = np.random.default_rng(0).normal(0, 2, (512, 512, 3))
    path = write_svs(tmp_path / "a.svs", (glass + noise).clip(0, 255).astype(np.uint8))
    with pytest.raises(InputError, match=r"No tissue was found on a\.svs:"):
        tissue_of(path)


PURPLE, THIN_BLACK, RED = (120, 40, 160), (105, 80, 100), (220, 40, 70)


@pytest.mark.parametrize(
    "ink",
    [
        (40, 160, 120),
        (40, 70, 200),
        (20, 20, 200),
        (35, 35, 40),
        (0, 0, 0),
        RED,
        PURPLE,
        THIN_BLACK,
    ],
)
def test_pen_on_glass_and_over_tissue(ink):
    marks = mark_colours(under(section(), stroke(50), ink), 8)
    assert (marks[stroke(50)] == Mark.PEN).mean() > 0.97
    assert (marks[250:][~stroke(64)[250:]] == Mark.TISSUE).mean() > 0.99


@pytest.mark.parametrize("ink", [RED, PURPLE, THIN_BLACK])
def test_a_ring_that_lies_wholly_over_tissue(ink):
    ring, wider = (
        cv2.circle(np.zeros((500, 500), np.uint8), (250, 375), 80, 1, width) > 0
        for width in (40, 60)
    )
    marks = mark_colours(under(section(), ring, ink), 8)
    assert (marks[ring] == Mark.PEN).mean() > 0.97
    assert (marks[250:][~wider[250:]] == Mark.TISSUE).mean() > 0.99


def disc(x, y, radius):
    return cv2.circle(np.zeros((500, 500), np.uint8), (x, y), radius, 1, cv2.FILLED) > 0


def test_a_purple_dot_is_pen_and_a_lymph_node_of_its_colour_is_not():
    picture = under(section(), disc(120, 120, 60) | disc(350, 120, 60), PURPLE)
    grain = np.random.default_rng(0).normal(1, 0.06, (500, 500, 1))
    picture[disc(350, 120, 60)] = (243 * (picture / 243) ** grain)[disc(350, 120, 60)]
    marks = mark_colours(picture, 8)
    assert (marks[disc(120, 120, 60)] == Mark.PEN).mean() > 0.97
    assert (marks[disc(350, 120, 58)] == Mark.TISSUE).all()


@pytest.mark.parametrize(
    "where",
    [disc(250, 380, 70), disc(250, 110, 70), disc(250, 600, 400), stroke(40) & disc(250, 500, 240)],
    ids=["pool", "clot-on-glass", "sheet", "vessel"],
)
def test_blood_and_bright_collagen_are_tissue(where):
    grain = np.random.default_rng(0).normal(1, 0.1, (500, 500, 1))
    red = 243 * np.exp(-grain * (0.1, 1.2, 0.95))
    picture = np.where(where[..., None], red, section()).astype(np.uint8)
    assert not (mark_colours(picture, 8) == Mark.PEN).any()
    assert (mark_colours(picture, 8, rule=FIRST_TISSUE_RULE)[where] == Mark.PEN).mean() > 0.9


@pytest.mark.parametrize("compression", ["zlib", "jpeg"])
@pytest.mark.parametrize("shape", ["side", "hole", "corner"])
def test_black_where_nothing_was_scanned_is_background(tmp_path, shape, compression):
    ys, xs = np.indices((1024, 1536))
    hole = (abs(xs - 700) < 300) & (abs(ys - 500) < 220)
    unscanned = {"side": xs > 900, "hole": hole, "corner": xs + 2 * ys < 1100}[shape]
    tiles = []
    for fill in 0, 255:
        pixels = np.where(unscanned[..., None], np.uint8(fill), field(1536, 1024))
        path = write_svs(tmp_path / "a.svs", pixels, "MPP = 1", compression=compression)
        with open_slide(path) as slide:
            tissue = find_tissue(slide)
            grid = plan_tiles(slide, tissue, Tiling(size_um=128, size_px=128))
            tiles.append({(tile.x, tile.y): tile.pixels for tile in stream_tiles(slide, grid)})
        assert not any(tissue.shares.values())
    black, white = tiles
    assert set(black) <= set(white) and len(black) > 0.9 * len(white)
    assert max(difference(black[at], white[at]) for at in black) < 5


def test_a_greyscale_slide_is_named_as_such(tmp_path):
    path = write_svs(tmp_path / "a.svs", field()[..., 1], photometric="minisblack")
    with pytest.raises(InputError, match=r"a\.svs is a greyscale picture.*RGB"):
        tissue_of(path)


def test_a_stored_recipe_keeps_its_rule_and_its_features_still_match(tmp_path):
    path = write_svs(tmp_path / "a.svs", under(section(), stroke(50), PURPLE), "MPP = 8")
    encoder = write_tiny_encoder(tmp_path / "encoder")
    today = make_recipe({"encoder": str(encoder), "tile_um": 256, "tile_px": 32})

    def features(rule):
        return read_features(embedded(path, today.model_copy(update={"tissue_rule": rule}), {}))

    first, now = features(FIRST_TISSUE_RULE), features(today.tissue_rule)
    ink_on_glass = [192, 96]
    assert ink_on_glass in first.coords.tolist() and ink_on_glass not in now.coords.tolist()
    assert first.origin.matches(now.origin)
    with pytest.raises(PylorusError, match="which this Pylorus does not have"):
        features("of the future")


def test_grey_artefacts_are_told_apart_by_shape():
    dirt = np.zeros((500, 500), np.uint8)
    cv2.line(dirt, (30, 0), (45, 500), 1, 8)
    cv2.circle(dirt, (200, 370), 70, 1, 5)
    cv2.circle(dirt, (400, 370), 12, 1, cv2.FILLED)
    marks = mark_colours(under(section(), dirt > 0, (60, 60, 60)), 8)
    assert marks[100, 33] == marks[400, 42] == marks[370, 200] == Mark.BUBBLE_OR_EDGE
    assert marks[370, 400] == Mark.DARK_SPOT
    assert marks[370, 320] == Mark.TISSUE


def test_what_a_pen_encircles_is_kept():
    ring = cv2.circle(np.zeros((500, 500), np.uint8), (250, 370), 100, 1, 40) > 0
    assert mark_colours(under(section(), ring, (35, 35, 40)), 8)[370, 250] == Mark.TISSUE


def test_a_fold_is_left_out_and_a_band_of_lymphocytes_is_not():
    picture = section()
    picture[370:385, 100:400] = picture[370:385, 100:400] / 243 * picture[260:275, 100:400]
    picture[250:340, 440:455] = picture[250:340, 440:455] / 243 * picture[250:340, 40:55]
    picture[420:435, 100:400] = 95, 65, 140
    marks = mark_colours(picture, 8)
    assert (marks[373:382, 100:400] == Mark.FOLD).mean() > 0.6
    assert (marks[255:335, 443:452] == Mark.FOLD).mean() > 0.6  # It crosses the surface layer.
    assert (marks[420:435] == Mark.TISSUE).all()


@pytest.mark.parametrize("sigma_um", [2.5, 8])
def test_real_tissue_out_of_focus(data, tmp_path, sigma_um):
    with open_slide(data / "slides" / "cmu-1-small-region.svs") as slide:
        pixels = slide.read(0, 700, 2200, 2200)
    pixels[1100:] = cv2.GaussianBlur(pixels[1100:], (0, 0), sigma_um / 0.5)
    marks = tissue_of(write_svs(tmp_path / "a.svs", pixels)).marks
    sharp, soft = (np.bincount(half.ravel(), minlength=8) for half in (marks[:62], marks[75:]))
    assert sharp[Mark.BLUR] == 0
    assert soft[Mark.BLUR] > 9 * soft[Mark.TISSUE]


def test_a_slide_that_is_all_blur_says_so(tmp_path):
    with pytest.raises(InputError, match=r"only artefacts \(blur 100%\)"):
        tissue_of(write_svs(tmp_path / "a.svs", cv2.GaussianBlur(field(768, 768), (0, 0), 8)))


@pytest.mark.parametrize("name", ["pen_red", "pen_green", "pen_black", "coverslip_edge"])
def test_real_pen_and_coverslip_are_left_out(data, name):
    marks = mark_colours(read_image(data / "thumbnails" / f"{name}.png"), 25)
    masked = read_image(data / "thumbnails" / f"{name}_mask.png")[..., 0] > 127
    assert (marks[masked] != Mark.TISSUE).mean() >= 0.9
    assert (marks == Mark.TISSUE).mean() > 0.2 or name == "pen_black"


@pytest.mark.parametrize(
    ("name", "covered"), [("cmu-1-small-region.svs", 0.4), ("tcga-cr-7395-01a-01-ts1.svs", 0.63)]
)
def test_real_slides_without_pen_keep_their_tissue(data, name, covered):
    tissue = tissue_of(data / "slides" / name, fallback_mpp=0.5)
    assert sum(tissue.shares.values()) <= 0.05
    assert tissue.mask.mean() == pytest.approx(covered, abs=0.06)


def test_real_tiles_are_all_tissue(data):
    kept = [tissue_of(path, mpp=0.5).mask.mean() for path in (data / "crc-tiles").iterdir()]
    assert len(kept) == 32 and np.mean(kept) >= 0.95


def test_a_grandqc_mask_replaces_the_rules_and_shows_in_the_picture(tmp_path):
    mask = np.repeat([[1, 1, 4, 6, 7, 0]], 4, axis=0).astype(np.uint8).repeat(30, 0).repeat(30, 1)
    Image.fromarray(mask).save(tmp_path / "mask.png")
    with open_slide(write_svs(tmp_path / "a.svs", field(1536, 1024))) as slide:
        tissue = find_tissue(slide, tmp_path / "mask.png")
        grid = plan_tiles(slide, tissue, Tiling())
        picture = draw_tissue(slide, tissue, grid).astype(int)
        assert {name: share for name, share in tissue.shares.items() if share} == {
            "pen": 0.25,
            "blur": 0.25,
        }
        assert (len(grid), set(grid.coords[:, 0])) == (8, {0, 256})
        pen, blur = picture[:600, 350:480].mean((0, 1)), picture[:600, 520:650].mean((0, 1))
        assert pen[0] > pen[2] + 100 and blur[2] > blur[0] + 100
        for wrong, message in (mask.T, "not the shape"), (mask * 30, "not a GrandQC mask"):
            Image.fromarray(wrong).save(tmp_path / "mask.png")
            with pytest.raises(InputError, match=message):
                find_tissue(slide, tmp_path / "mask.png")


def test_a_band_of_tumour_along_a_strip_is_not_a_fold(tmp_path):
    draw_specimen(tmp_path, strips=20, per_slide=4, length_mm=36, mpp=4)
    for path in sorted(tmp_path.rglob("*.svs"))[1:4]:
        with open_slide(path) as slide:
            assert find_tissue(slide).shares["fold"] < 0.002, path.name
