"""The kinds of target. All that the learning code knows about a kind is in its `Outcome`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np
import pandas as pd
from scipy.special import expit, logit, logsumexp, softmax

from pylorus.core.settings import Frozen
from pylorus.engine.measures import Arrays
from pylorus.stats.survival import cumulative_hazard
from pylorus.stats.thresholds import rule_out_threshold, youden_threshold

if TYPE_CHECKING:
    from torch import Tensor

    from pylorus.learn.decision import Decision

_NEARLY_NONE = 1e-3  # No tile in a slide, or no vote, is not certainty.


class Target(Frozen):
    """Two classes come with the positive one last."""

    name: str
    kind: Literal["classes", "survival", "regions"] = "classes"
    classes: tuple[str, ...] = ()

    @property
    def outcome(self) -> Outcome:
        return _OUTCOMES[self.kind](self.classes)

    @property
    def score_columns(self) -> list[str]:
        return self.outcome.score_columns


@dataclass(frozen=True)
class Outcome:
    """`observed` is what `observe` gave. `linear` scores are those that models add and calibrate."""

    classes: tuple[str, ...]
    #: What the report leads with. None where cases get no score.
    statistic: ClassVar[str | None] = None
    gives_probabilities: ClassVar[bool] = False
    #: Strata that folds balance, but that a model can be fitted without.
    optional_strata: ClassVar[tuple[str, ...]] = ()

    @property
    def score_columns(self) -> list[str]:
        return []

    def strata(self, table: pd.DataFrame) -> pd.Series:
        """The groups that each fold should have its share of."""
        return pd.Series("any", table.index)

    def observe(self, table: pd.DataFrame) -> np.ndarray:
        """A row for each case. Its first columns, one for each score, are the response."""
        raise NotImplementedError

    def expected(self, linear: np.ndarray, observed: np.ndarray) -> np.ndarray:
        """The response that these scores predict."""
        raise NotImplementedError

    def baseline(self, observed: np.ndarray) -> np.ndarray:
        """The response that a model with no inputs predicts."""
        return observed.mean(axis=0)

    def losses(self, linear: np.ndarray, observed: np.ndarray) -> np.ndarray:
        """Each case's negative log-likelihood."""
        raise NotImplementedError

    def network_loss(self, linear: Tensor, observed: Tensor) -> Tensor:
        """The mean of `losses`, with gradients."""
        raise NotImplementedError

    def softened(self, observed: np.ndarray) -> np.ndarray:
        """What a calibration is fitted to."""
        return observed

    def reported(self, linear: np.ndarray) -> np.ndarray:
        return linear

    def linear(self, reported: np.ndarray) -> np.ndarray:
        return reported

    def reach(self, reported: np.ndarray, others: np.ndarray, factor: float) -> np.ndarray:
        """How far from one case's scores `factor` times the deviation of `others` would lie."""
        return factor * np.sqrt(np.mean((others - reported) ** 2, axis=0))

    def cut_points(self, reported: np.ndarray, observed: np.ndarray) -> dict[str, float]:
        """Fields of a `Decision`, from held-out scores."""
        return {}

    def calls(self, reported: np.ndarray, decision: Decision, usual: np.ndarray) -> Arrays:
        """Columns of predictions.csv, the main call first."""
        return {}

    def contrast(self, reported: np.ndarray) -> tuple[str, np.ndarray]:
        """What one case's map shows: a name, and the weight of each linear score in it."""
        return self.score_columns[0], np.ones(1)

    def suspicion(self, linear: np.ndarray) -> np.ndarray:
        """Of one slide's tiles: how much each deserves a closer look."""
        return linear[:, 0]


class Classes(Outcome):
    """Linear scores are logits."""

    statistic = "AUC"
    gives_probabilities = True

    @property
    def score_columns(self) -> list[str]:
        return [f"prob_{name}" for name in self.classes]

    def strata(self, table: pd.DataFrame) -> pd.Series:
        return table["truth"]

    def observe(self, table: pd.DataFrame) -> np.ndarray:
        return np.eye(len(self.classes))[pd.Index(self.classes).get_indexer(table["truth"])]

    def expected(self, linear: np.ndarray, observed: np.ndarray) -> np.ndarray:
        return softmax(linear, axis=1)

    def losses(self, linear: np.ndarray, observed: np.ndarray) -> np.ndarray:
        return logsumexp(linear, axis=1) - (observed * linear).sum(axis=1)

    def network_loss(self, linear: Tensor, observed: Tensor) -> Tensor:
        return -(linear.log_softmax(1) * observed).sum(1).mean()

    def softened(self, observed: np.ndarray) -> np.ndarray:
        """Platt's targets: a few perfectly ranked cases must not yield certainty."""
        size = (observed @ observed.sum(axis=0))[:, None]
        return (observed * size + 1) / (size + observed.shape[1])

    def reported(self, linear: np.ndarray) -> np.ndarray:
        return softmax(linear, axis=1)

    def linear(self, reported: np.ndarray) -> np.ndarray:
        logs = np.log(reported + _NEARLY_NONE)
        return logs - logs.mean(axis=1, keepdims=True)

    def reach(self, reported: np.ndarray, others: np.ndarray, factor: float) -> np.ndarray:
        """Near 0 or 1 a probability's error is lopsided, and its logit's is not."""
        own, rest = (logit(each.clip(1e-9, 1 - 1e-9)) for each in (reported, others))
        return np.abs(expit(own + [[-1], [1]] * super().reach(own, rest, factor)) - expit(own))

    def cut_points(self, reported: np.ndarray, observed: np.ndarray) -> dict[str, float]:
        if len(self.classes) > 2:
            return {}
        rules = {"youden": youden_threshold, "rule_out": rule_out_threshold}
        positive, score = observed[:, 1] == 1, reported[:, 1]
        return {name: float(np.clip(rule(positive, score), 0, 1)) for name, rule in rules.items()}

    def calls(self, reported: np.ndarray, decision: Decision, usual: np.ndarray) -> Arrays:
        names = np.array(self.classes)
        if len(names) > 2:
            return {"predicted": names[reported.argmax(axis=1)]}
        score = reported[:, 1]
        return {
            "predicted": names[(score >= decision.youden).astype(int)],
            "ruled_out": usual & (score < min(decision.rule_out, decision.youden)),
        }

    def contrast(self, reported: np.ndarray) -> tuple[str, np.ndarray]:
        """The positive class, or the likeliest of several, against the mean of the others."""
        count = len(self.classes)
        shown = 1 if count == 2 else int(reported.argmax())
        return f"'{self.classes[shown]}'", np.where(np.arange(count) == shown, 1, -1 / (count - 1))

    def suspicion(self, linear: np.ndarray) -> np.ndarray:
        """Of several classes, whichever a tile suggests more than the rest of its slide does."""
        if len(self.classes) == 2:
            return linear[:, 1] - linear[:, 0]
        unusual = linear - linear.mean(axis=0)
        return unusual.max(axis=1) - unusual.mean(axis=1)


class Survival(Outcome):
    """The score is a log hazard ratio, under Cox's model in its Poisson form."""

    statistic = "concordance"
    optional_strata = ("censored",)

    @property
    def score_columns(self) -> list[str]:
        return ["risk"]

    def strata(self, table: pd.DataFrame) -> pd.Series:
        return table["event"].map(lambda event: "event" if event else "censored")

    def observe(self, table: pd.DataFrame) -> np.ndarray:
        """The event, and the cohort's cumulative hazard at the case's time."""
        time, event = (table[name].to_numpy(float) for name in ("time", "event"))
        return np.c_[event, cumulative_hazard(time, event == 1)]

    def expected(self, linear: np.ndarray, observed: np.ndarray) -> np.ndarray:
        return observed[:, 1:] * np.exp(linear)

    def baseline(self, observed: np.ndarray) -> np.ndarray:
        return observed[:, 1:]

    def losses(self, linear: np.ndarray, observed: np.ndarray) -> np.ndarray:
        return (self.expected(linear, observed) - observed[:, :1] * linear)[:, 0]

    def network_loss(self, linear: Tensor, observed: Tensor) -> Tensor:
        return (observed[:, 1:] * linear.exp() - observed[:, :1] * linear).mean()

    def cut_points(self, reported: np.ndarray, observed: np.ndarray) -> dict[str, float]:
        return {"risk_cut": float(np.median(reported))}

    def calls(self, reported: np.ndarray, decision: Decision, usual: np.ndarray) -> Arrays:
        return {"risk_group": np.where(reported[:, 0] > decision.risk_cut, "high", "low")}


class Regions(Outcome):
    """Pixels or nuclei, which their method counts against what was annotated."""


_OUTCOMES = {"classes": Classes, "survival": Survival, "regions": Regions}
