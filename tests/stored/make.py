"""Freeze a small model of each kind, from synthetic data: python tests/stored/make.py

Only what is absent is made. Once a release has shipped, never replace a file here: if a test of
it fails, users' models have stopped working. A new format gets a new name in KINDS.
"""

import os
import shutil
import sys
import tempfile
import zipfile
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import cv2
import h5py
import numpy as np
import pandas as pd
import shapely

import pylorus
from pylorus.learn.bags.classifiers import CLASSIFIERS
from pylorus.learn.loop.training import seeded
from pylorus.learn.model_folder import ModelCard, read_arrays, write_arrays
from pylorus.learn.nuclei.detector import NucleusRules
from pylorus.learn.nuclei.model import NucleusFinder
from pylorus.learn.nuclei.network import NucleusNetwork
from pylorus.slides.embedding.writer import copy_features
from pylorus.slides.features import read_header
from pylorus.slides.geojson import Objects, write_geojson
from pylorus.slides.images import read_image, write_image
from pylorus.slides.reader import open_slide
from pylorus.slides.stain import fit_stain, normalise
from pylorus.synthetic.histology import HISTOLOGIES
from pylorus.synthetic.slide import Region, Scanner, draw_slide

HERE = Path(__file__).resolve().parent
INPUTS = HERE / "inputs"
NEW = {"slide": "new.svs", "features": "new.h5", "ct": "ct.nii.gz", "mask": "mask.nii.gz"}
NEW |= {"image": "tile.png", "mpp": 0.5, "age": 61, "sex": "f"}
BOXES = {"normal gland": (0, 0, 230, 230), "tub1": (230, 0, 460, 115), "tub2": (230, 115, 460, 230)}

PIXELS = {"encoder": str(INPUTS / "encoder"), "tile_um": 57.5, "tile_px": 32}
TUNED = {"train": "all", "epochs": 3, "rate": 0.01, "batch": 16}
TWO = {"annotations": {"classes": {"normal gland": "normal", "tub1": "tumour", "tub2": "tumour"}}}
COUNTED = {"nuclei_model": "nuclei"}
VIT = {"cube": {"size": 8}, "patch": 4, "width": 16, "depth": 1, "heads": 2, "epochs": 5}
NUCLEI = {"classes": {"1": "lymphocyte", "2": "other"}, "crop_px": 64, "batch": 4, "rate": 0.02}


def kind(method, reads, settings=(), labels="", **arguments):
    """`reads` are the columns that it predicts from, and `labels` those only for training."""
    config = {method: dict(settings)} | arguments.pop("config", {})
    return reads.split(), labels.split(), {"method": method, "config": config, **arguments}


KINDS = {
    "auto": kind("auto", "features age sex", target="grade", covariates="age,sex"),
    "auto-survival": kind("auto", "features", time="days", event="died"),
    "auto-macenko": kind("auto", "slide", target="ebv", stain="macenko", **PIXELS),
    "auto-format-2": kind("auto", "slide age", target="ebv", covariates="age", **PIXELS),
    "attention": kind("attention", "features", {"hidden": 8}, target="ebv"),
    "oncomet": kind("oncomet", "slide", {"classifiers": ["logistic"]}, target="ebv", **PIXELS),
    **{
        f"oncomet-{name}": kind("oncomet", "features", {"classifiers": [name]}, target="grade")
        for name in CLASSIFIERS
        if name != "logistic"
    },
    "tiles": kind("tiles", "slide", {}, "annotation", **PIXELS),
    "tiles-tuned": kind("tiles", "slide", TUNED, "annotation", **PIXELS),
    "esd": kind("esd", "slide", {}, "annotation", **PIXELS),
    "segment": kind(
        "segment",
        "slide",
        TWO | {"epochs": 1, "tiles_per_epoch": 320, "batch": 4, "rate": 0.01},
        "annotation",
        **PIXELS | {"tile_um": 128, "tile_px": 64},
    ),
    "ct": kind("ct-hybrid", "ct mask", target="t_stage", config={"ct-vit": VIT}),
    "ct-lasso": kind(
        "ct-radiomics",
        "ct mask features age",
        {"model": "lasso", "slides": True},
        target="ebv",
        covariates="age",
    ),
    "nuclei": kind("nuclei", "image mpp", NUCLEI | {"epochs": 3}, "instances typemap"),
    "ebv-tracer": kind(
        "ebv-tracer", "slide", TUNED | TWO | COUNTED, "annotation", target="ebv", **PIXELS
    ),
    "ebv-regions": kind(
        "ebv-regions", "slide", COUNTED | {"gate": TWO}, "annotation", target="ebv", **PIXELS
    ),
}
KINDS["ct"][2]["method"] += ",ct-radiomics,ct-vit"


def draw_patient(folder, number, richness):
    """A slide, a field with its nuclei, and a CT, all of which `richness` shows in."""
    from ct_files import phantom, save

    folder.mkdir(exist_ok=True)
    looks = (HISTOLOGIES[name] for name in ("normal", "tumour", "lymphoid tumour"))
    regions = [
        Region(replace(look, lymphocytes=200 + 4000 * richness), shapely.box(*box))
        for look, box in zip(looks, BOXES.values(), strict=True)
    ]
    slide = draw_slide(folder / f"s{number}.svs", (920, 460), 0.5, regions, seed=number)
    with open_slide(slide) as opened:
        write_image(image := folder / f"f{number}.png", field := opened.read(364, 134, 192, 192))
    dark = cv2.morphologyEx((field[..., 0] < 140).view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3)))
    instances = cv2.connectedComponents(dark)[1]
    reds = np.bincount(instances.ravel(), field[..., 0].ravel()) / np.bincount(instances.ravel())
    cv2.imwrite(folder / f"i{number}.png", instances.astype(np.uint16))
    cv2.imwrite(folder / f"t{number}.png", dark * (reds[instances] > 100).astype(np.uint8) + dark)
    voxels, mask = phantom(6 + number % 4 + richness, number, int(40 + 60 * richness + number))
    return {
        "slide": slide,
        "image": image,
        "instances": folder / f"i{number}.png",
        "typemap": folder / f"t{number}.png",
        "ct": save(folder / f"c{number}.nii.gz", voxels),
        "mask": save(folder / f"m{number}.nii.gz", mask),
    }


def embedded(slides, folder):
    pylorus.embed(slides, folder, precision="float32", **PIXELS)
    return [folder / f"{Path(slide).stem}.h5" for slide in slides]


def make_inputs(work):
    from tiny_encoders import save_tiny_encoder

    save_tiny_encoder(INPUTS / "encoder")
    drawn = draw_patient(work / "new", 99, 0.5)
    for column in ("slide", "image", "ct", "mask"):
        shutil.copy(drawn[column], INPUTS / NEW[column])
    (features,) = embedded([INPUTS / NEW["slide"]], work / "new-features")
    recipe, source = read_header(features)
    pathless = source.model_copy(update={"path": NEW["slide"]})
    copy_features(features, work / "pathless.h5", recipe, pathless)
    repack(work / "pathless.h5", INPUTS / NEW["features"])


def repack(source, path):
    """HDF5 keeps the bytes of a replaced attribute, and with them the machine's path."""
    with h5py.File(source) as old, h5py.File(path, "w") as new:
        new.attrs.update(old.attrs)
        for name, data in old.items():
            new.create_dataset(name, data=data, chunks=data.chunks).attrs.update(data.attrs)


def draw_cohort(work):
    random, numbers = np.random.default_rng(0), np.arange(24)
    richness = numbers % 2 + random.uniform(0, 0.6, 24)
    rows = pd.DataFrame(draw_patient(work / "cohort", n, richness[n]) for n in numbers.tolist())
    shapes = [shapely.box(*np.multiply(box, 2)) for box in BOXES.values()]
    drawn = [Objects("annotation", shapes, list(BOXES))]
    write_geojson(work / "drawn.geojson", drawn, dict.fromkeys(BOXES, "#000000"))
    grades = pd.qcut(richness, 3, labels=False)
    return rows.assign(
        patient=[f"patient-{number}" for number in numbers],
        features=embedded(list(rows["slide"]), work / "features"),
        annotation=work / "drawn.geojson",
        mpp=0.5,
        ebv=np.take(["negative", "positive"], numbers % 2),
        grade=np.take(["G1", "G2", "G3"], grades),
        t_stage=np.take(["T1", "T3", "T4a"], grades),
        age=random.normal(50 + 10 * richness, 5).round(),
        sex=random.choice(["f", "m"], 24),
        days=random.exponential(1000 * np.exp(-2 * richness)).round() + 1,
        died=(numbers % 5 > 0).astype(int),
    )


def thin_start():
    """The nucleus network has one size. With all but 8 channels of each layer at zero, where no
    gradient reaches them, it still learns, and its 7 MB compress to a few percent."""
    with seeded(0):
        network = NucleusNetwork(2)
    for name, weights in network.named_parameters():
        if not name.startswith("head"):
            weights.data[8:] = 0
        if weights.ndim == 4:
            weights.data[:, 8:] = 0
    names = {"classes": ("lymphocyte", "other"), "lymphocytes": ("lymphocyte",)}
    return NucleusFinder.of(network, NucleusRules(mpp=0.5, threshold=0.35, outlined=True, **names))


def freeze(name, cohort, work):
    reads, labels, arguments = KINDS[name]
    outcomes = [arguments[key] for key in ("target", "time", "event") if key in arguments]
    rows = cohort[["patient", *reads, *labels, *outcomes]].rename(columns={"instances": "mask"})
    rows = rows[: 14 if "slide" in reads else None]
    design = {"test_where": "patient=patient-0,patient-1", "cross_validate": False, "folds": 3}
    folder, exact = work / name, {"precision": "float32"}
    run = pylorus.train(rows, output=work / f"{name}-run", **design, **exact, **arguments)
    shutil.copytree(run.output / "models", folder / "models")
    if name == "segment":  # Its decoder has one width too. Rounded, it compresses to a quarter.
        (model,) = (folder / "models").iterdir()
        card, arrays = ModelCard.read(model), read_arrays(model)
        write_arrays(
            model, arrays | {k: (v * 64).round() / 64 for k, v in arrays.items() if v.ndim == 4}
        )
        card.write(model)
    new = pd.DataFrame([{"patient": "new"} | {column: NEW[column] for column in reads}])
    new.to_csv(folder / "cohort.csv", index=False)
    for column in set(new) & {"slide", "features", "image", "ct", "mask"}:
        new[column] = INPUTS / NEW[column]
    found = pylorus.predict(folder, new, work / f"{name}-new", encoder=PIXELS["encoder"], **exact)
    for table in ("predictions.csv", "tiles.csv"):
        for path in found.output.rglob(table):
            kept = folder / "expected" / path.relative_to(found.output)
            kept.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, kept)
    pack(folder)


def freeze_stain(cohort, work):
    pale = draw_slide(work / "pale.svs", (920, 460), scanner=Scanner(density=(1.3, 1.5, 1.2)))
    sizes = {"steps": 60, "tile_px": 32, "tile_um": 32}
    trained, folder = pylorus.stain(pale, cohort["slide"][0], work / "s", **sizes), work / "stain"
    folder.mkdir()
    for method in ("staingan", "stainnet"):
        shutil.copy(trained.output / f"{method}.json", folder)
        tile = read_image(INPUTS / NEW["image"])[:48, :48]
        write_image(folder / f"{method}.png", normalise(tile, fit_stain(method, reference=folder)))
    pack(folder)


def pack(folder):
    with zipfile.ZipFile(HERE / f"{folder.name}.zip", "w", zipfile.ZIP_LZMA) as archive:
        for path in sorted(path for path in folder.rglob("*") if path.is_file()):
            archive.write(path, path.relative_to(folder))


def main(work, names):
    if not INPUTS.exists():
        make_inputs(work)
    cohort = draw_cohort(work)
    for name in names or [*KINDS, "stain"]:
        if (HERE / f"{name}.zip").exists():
            continue
        if name == "stain":
            freeze_stain(cohort, work)
        elif name == "nuclei":
            with patch.object(NucleusFinder, "find", thin_start):
                freeze(name, cohort, work)
        else:
            if name.startswith("ebv"):  # They count with our frozen model, not the shipped one.
                shutil.unpack_archive(HERE / "nuclei.zip", work / COUNTED["nuclei_model"])
            freeze(name, cohort, work)


if __name__ == "__main__":
    sys.path.append(str(HERE.parent))
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {"PYLORUS_CACHE": f"{scratch}/cache", "PYLORUS_WORKERS": "0"}
        os.chdir(scratch)
        main(Path(scratch), sys.argv[1:])
        os.chdir(HERE)
