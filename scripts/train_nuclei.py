"""Train the nucleus model that comes with Pylorus. An interrupted run resumes.

    python scripts/train_nuclei.py DATA src/pylorus/learn/nuclei/shipped

DATA holds consep/{images,instances,types} and brca-m2c/{images,points}. The CoNSeP test fields are
never read here; benchmarks/nuclei.py scores them.
"""

import argparse
from pathlib import Path

from pylorus.learn.decision import Decision
from pylorus.learn.model_folder import ModelCard
from pylorus.learn.nuclei.fields import Field
from pylorus.learn.nuclei.labels import read_labelled
from pylorus.learn.nuclei.scoring import calibrated
from pylorus.learn.nuclei.settings import NucleiSettings
from pylorus.learn.nuclei.training import train_finder
from pylorus.learn.outcomes import Target
from pylorus.slides.reader import open_slide

CLASSES = ("other", "inflammatory", "epithelial", "spindle")
# A long stretch at a high rate, then a fall to almost none with a fresh optimiser.
FIRST = NucleiSettings(start="imagenet", epochs=34, rate=1.5e-3, floor=0.85)
SECOND = NucleiSettings(epochs=40, rate=1e-3)
CONSEP_TRAINING = range(1, 28)
HELD_OUT = (3, 10, 16)  # these choose the centre threshold, and nothing is learnt from them


def consep_field(folder: Path, name: str) -> Field:
    names = {str(code): name for code, name in enumerate(CLASSES, 1)}
    instances, types = (folder / kind / f"{name}.png" for kind in ("instances", "types"))
    with open_slide(folder / "images" / f"{name}.jpg", 0.25) as image:
        return read_labelled(image, instances, names, types).among(CLASSES)


def brca_field(path: Path) -> Field:
    names = NucleiSettings(classes="brca-m2c").renames
    with open_slide(path, 0.5) as image:
        points = path.parents[1] / "points" / f"{path.stem}.txt"
        return read_labelled(image, points, names).among(CLASSES)


def main(data: Path, output: Path) -> None:
    consep = {n: consep_field(data / "consep", f"train_{n}") for n in CONSEP_TRAINING}
    held_out = [consep.pop(number) for number in HELD_OUT]
    brca = [brca_field(path) for path in sorted((data / "brca-m2c" / "images").glob("*.jpg"))]
    fields = [*consep.values(), *brca]
    finder = train_finder(fields, CLASSES, FIRST, seed=0, options={})
    finder = train_finder(fields, CLASSES, SECOND, seed=1, options={}, start=finder)
    finder = calibrated(finder, held_out, options={})
    ModelCard(
        method="nuclei",
        target=Target(name="nuclei", kind="regions", classes=CLASSES),
        settings=SECOND.model_dump(mode="json"),
        decision=Decision(),
        holds_patient_data=False,
        state=finder.save(output),
    ).write(output)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    main(**vars(parser.parse_args()))
