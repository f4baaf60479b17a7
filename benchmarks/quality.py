"""What quality control leaves out of real pictures: python benchmarks/quality.py DATA [all]

DATA holds HistoQC's `thumbnails` with their masks, `slides`, `ebhi`, and the fields of `crc-tiles`,
`consep/images` and `brca-m2c/images`. Each figure is given for every tissue rule, oldest first.
Only the pictures that were set aside while the newest rule was developed are used, unless `all`.
"""

import sys
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import tifffile

from pylorus.core.errors import InputError
from pylorus.core.recipe import TISSUE_RULES
from pylorus.slides.images import read_image, resize
from pylorus.slides.quality.colour import mark_colours
from pylorus.slides.quality.marks import Mark
from pylorus.slides.reader import open_slide
from pylorus.slides.tissue import find_tissue

FIELDS = {"crc-tiles": 0.5, "consep/images": 0.25, "brca-m2c/images": 0.5}
DEVELOPED_ON = "pen_red", "pen_black", "cmu-1-small-region"
SIDE = 1024  # at 1 um per pixel
INKS = {"thin black": (105, 80, 100), "purple": (120, 40, 160), "red": (220, 40, 70)}


def fields(data: Path, everything: bool) -> Iterator[tuple[str, list[np.ndarray]]]:
    """At 1 um per pixel. Half are set aside, by patient where that is known."""

    def used(name: object) -> bool:
        return everything or zlib.crc32(str(name).encode()) % 2 == 1

    for folder, mpp in FIELDS.items():
        paths = sorted((data / folder).iterdir())
        paths = [path for path in paths if used(path.name[: 12 if "brca" in folder else None])]
        pictures = map(read_image, paths)
        yield (
            folder,
            [resize(p, (round(p.shape[1] * mpp), round(p.shape[0] * mpp))) for p in pictures],
        )
    cohort = pd.read_csv(data / "ebhi" / "cohort.csv").drop_duplicates("patient")
    names = cohort["image"][cohort["patient"].map(used)]
    yield "ebhi (scale unknown)", [read_image(data / "ebhi" / name) for name in names]


def mirrored(field: np.ndarray, side: int) -> np.ndarray:
    return np.pad(field, ((0, side), (0, side), (0, 0)), "symmetric")[:side, :side]


def kept_of_field(field: np.ndarray, scratch: Path, blur_um: float = 0) -> list[float]:
    """A field is mirrored out to a millimetre, because the rules overlook anything smaller."""
    field = mirrored(field, SIDE)
    tifffile.imwrite(scratch, cv2.GaussianBlur(field, (0, 0), blur_um) if blur_um else field)
    kept = []
    with open_slide(scratch, mpp=1) as slide:
        for rule in TISSUE_RULES:
            try:
                kept.append(float(find_tissue(slide, rule=rule).mask.mean()))
            except InputError:
                kept.append(0)
    return kept


def section(field: np.ndarray) -> np.ndarray:
    """At 8 um per pixel: glass, with the field repeated over the lower part."""
    picture = np.full((400, 400, 3), 243, np.uint8)
    picture[140:] = mirrored(resize(field, (field.shape[1] // 8, field.shape[0] // 8)), 400)[140:]
    return picture


def share_of(picture: np.ndarray, where: np.ndarray, mark: Mark, mpp: float = 8) -> list[float]:
    return [(mark_colours(picture, mpp, rule=rule)[where] == mark).mean() for rule in TISSUE_RULES]


def show(title: str, shares: list[list[float]]) -> None:
    print(
        f"{title}:", " then ".join(f"{share:.1%}" for share in np.mean(shares, axis=0)), flush=True
    )


def drawn_marks(sections: list[np.ndarray]) -> None:
    line = cv2.line(np.zeros((400, 400), np.uint8), (120, 40), (270, 350), 1, 50) > 0
    ring = cv2.circle(np.zeros((400, 400), np.uint8), (200, 270), 80, 1, 44) > 0
    for name, colour in INKS.items():
        for shape, where in ("line from glass", line), ("ring over tissue", ring):
            cover = cv2.GaussianBlur(where.astype(np.float32), (0, 0), 2)[..., None]
            inked = [(p * (np.array(colour) / 255) ** cover).astype(np.uint8) for p in sections]
            show(f"Drawn {name} {shape}, kept", [share_of(p, where, Mark.TISSUE) for p in inked])
    others = sections[len(sections) // 2 :] + sections[: len(sections) // 2]
    pairs = [np.where(ring[..., None], *pair) for pair in zip(sections, others, strict=True)]
    show("A ring of one tissue in another, as pen", [share_of(p, ring, Mark.PEN) for p in pairs])
    deep = [(243 * (p / 243) ** 1.7).clip(0, 255).astype(np.uint8) for p in sections]
    show("Tissue stained 1.7 times as deep, as pen", [share_of(p, ring, Mark.PEN) for p in deep])


def main(data: Path, scratch: Path, everything: bool) -> None:
    for name in "pen_green", "pen_red", "pen_black", "coverslip_edge":
        if everything or name not in DEVELOPED_ON:
            picture = read_image(data / "thumbnails" / f"{name}.png")
            masked = read_image(data / "thumbnails" / f"{name}_mask.png")[..., 0] > 127
            for mpp in 8, 16, 32:  # These pictures record no scale.
                for part, where in ("its mask", masked), ("the rest", ~masked):
                    shares = share_of(picture, where, Mark.TISSUE, mpp)
                    show(f"{name} at {mpp} um per pixel, kept of {part}", [shares])
    for path in sorted((data / "slides").glob("*.svs")):
        if everything or path.stem not in DEVELOPED_ON:
            with open_slide(path, fallback_mpp=0.5) as slide:
                found = [find_tissue(slide, rule=rule) for rule in TISSUE_RULES]
            show(f"{path.name}, kept", [[1 - sum(each.shares.values()) for each in found]])
    sections = []
    for name, pictures in fields(data, everything):
        show(f"{name}, {len(pictures)} fields, kept", [kept_of_field(p, scratch) for p in pictures])
        for blur in 1, 2, 8:
            shares = [kept_of_field(picture, scratch, blur) for picture in pictures[::8]]
            show(f"  every eighth, blurred by {blur} um", shares)
        sections += [section(picture) for picture in pictures[::5]]
    print(f"Over every fifth field ({len(sections)}):")
    drawn_marks(sections)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder) / "field.tif", sys.argv[2:] == ["all"])
