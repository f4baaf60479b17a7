"""`demo`: the main job, on a small synthetic cohort."""

from dataclasses import dataclass
from pathlib import Path

from pylorus.cohort.table import read_table
from pylorus.core.errors import PylorusError
from pylorus.core.files import write_csv
from pylorus.core.options import Options, PathArg
from pylorus.core.progress import note
from pylorus.core.result import Result
from pylorus.synthetic.cohort import draw_cohort
from pylorus.workflows.predict import Predicted, predict
from pylorus.workflows.train import Trained, train

_TRAINING, _NEW = 24, 4


@dataclass(frozen=True, kw_only=True, repr=False)
class Demo(Result):
    trained: Trained
    predicted: Predicted


def demo(output: PathArg = "pylorus-demo", encoder: str | None = None) -> Demo:
    """Draw slides from two scanners, train on most of them, and predict the rest."""
    options = Options(
        encoder=encoder or "efficientnet_b0"
    )  # Drawings need no better, and it is quick.
    output = Path(output).expanduser()
    folder = output / "synthetic"
    if folder.exists() and not any(folder.glob("slides/synthetic-*")):
        raise PylorusError(f"{folder} is not an earlier demo's. Choose another folder with -o.")
    # With two sites to each scanner, a held-out site has a scanner that the model has met.
    everyone = read_table(draw_cohort(folder, _TRAINING + _NEW, sites=4))
    cohort, new = folder / "training.csv", folder / "new.csv"
    write_csv(cohort, everyone[:_TRAINING])
    write_csv(new, everyone[_TRAINING:])

    note(f"Running: pylorus train {cohort} --target ebv -o {output / 'run'}")
    trained = train(cohort, "ebv", output / "run", **options)
    note(f"Running: pylorus predict {output / 'run'} {new} -o {output / 'predictions'}")
    predicted = predict(trained, new, output / "predictions", **options)
    right = (predicted.predictions["predicted"].to_numpy() == everyone["ebv"][_TRAINING:]).sum()
    summary = (
        f"{trained.summary}\n\nOf {_NEW} new slides, {right} were called as they were drawn.\n"
        f"Their heat maps: {predicted.report}"
    )
    return Demo(summary=summary, output=output, trained=trained, predicted=predicted)
