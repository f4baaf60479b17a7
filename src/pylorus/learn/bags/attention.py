"""Gated attention over a bag of tiles (Ilse et al. 2018), as an ensemble of the inner folds."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import cycle
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from pylorus.engine.measures import Arrays
from pylorus.learn.bags.attention_settings import AttentionSettings
from pylorus.learn.calibration import Observed
from pylorus.learn.ensemble.evidence import Evidence, Head, Problem, Stored
from pylorus.learn.folds import held_out_sites
from pylorus.learn.linear import Scaler
from pylorus.learn.loop.batches import balanced_rows, in_batches
from pylorus.learn.loop.schedule import Schedule
from pylorus.learn.loop.training import fit_network, seeded
from pylorus.learn.model import cross_fit
from pylorus.learn.site_shifts import Restaining

_FEWEST_STEPS = 4  # per epoch, so that a small cohort is still learnt


class AttentionNetwork(nn.Module):
    centre: Tensor
    scale: Tensor

    def __init__(self, width: int, hidden: int, covariates: int, outputs: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))
        self.embed = nn.Linear(width, hidden)
        self.gate = nn.Linear(hidden, 2 * (hidden // 2))
        self.weigh = nn.Linear(hidden // 2, 1, bias=False)
        self.drop = nn.Dropout(0)
        self.classify = nn.Linear(hidden + covariates, outputs)

    def attend(
        self, tiles: Tensor, room: Tensor | None = None, shift: Tensor | float = 0
    ) -> tuple[Tensor, Tensor]:
        """Each tile's hidden vector, and the logarithm of its claim on the attention."""
        # Fresh memory for a batch of wide tiles costs more than its arithmetic, so `room` is reused.
        room = torch.empty(0) if room is None else room
        centred = room.resize_(tiles.shape).copy_(tiles).sub_(self.centre - shift)
        hidden = nn.functional.linear(
            centred, self.embed.weight * self.scale, self.embed.bias
        ).relu()
        content, gate = self.gate(hidden).chunk(2, dim=-1)
        return hidden, self.weigh(content.tanh() * gate.sigmoid()).float()

    def votes(self, hidden: Tensor) -> Tensor:
        return hidden @ self.classify.weight[:, : hidden.shape[1]].T

    def forward(
        self,
        tiles: Tensor,
        covariates: Tensor,
        weights: Tensor | None = None,
        room: Tensor | None = None,
        shift: Tensor | float = 0,
    ) -> Tensor:
        hidden, claims = self.attend(tiles, room, shift)
        shares = (claims if weights is None else claims + weights.log()[:, None]).softmax(dim=-2)
        return self.classify(torch.cat([self.drop((hidden * shares).sum(dim=-2)), covariates], -1))


@dataclass(frozen=True)
class AttentionHead(Head):
    kind = "attention"
    members: nn.ModuleList
    shape: tuple[int, ...]

    @property
    def name(self) -> str:
        return self.kind

    @classmethod
    def restore(cls, state: dict[str, Any], arrays: Arrays) -> Self:
        shape = tuple(state["shape"])
        with torch.device("meta"):
            members = nn.ModuleList(AttentionNetwork(*shape) for _ in range(state["members"]))
        members.load_state_dict({k: torch.tensor(v) for k, v in arrays.items()}, assign=True)
        return cls(members.eval(), shape)

    def scores(self, evidence: Evidence) -> np.ndarray:
        pairs = zip(evidence.bags, _covariates(evidence), strict=True)
        return np.stack([_mean_scores(self._networks, b.whole(), x, b.weights) for b, x in pairs])

    @torch.no_grad()
    def influence(self, tiles: np.ndarray) -> np.ndarray:
        pulls = []
        for member in self._networks:
            hidden, claims = member.attend(_tensor(tiles))
            votes, shares = member.votes(hidden), claims.softmax(dim=0)
            pulls.append(len(tiles) * shares * (votes - (shares * votes).sum(dim=0)))
        return torch.stack(pulls).mean(dim=0).numpy()

    @torch.no_grad()
    def tile_scores(self, tiles: np.ndarray) -> np.ndarray:
        each = [member.votes(member.attend(_tensor(tiles))[0]) for member in self._networks]
        return torch.stack(each).mean(dim=0).numpy()

    @torch.no_grad()
    def claims(self, tiles: np.ndarray) -> np.ndarray:
        """Tiles x members. The softmax of a column is that member's attention."""
        return torch.cat([each.attend(_tensor(tiles))[1] for each in self._networks], 1).numpy()

    def stored(self) -> Stored:
        state = {"shape": self.shape, "members": len(self.members)}
        return state, {k: v.numpy() for k, v in self.members.state_dict().items()}

    @property
    def _networks(self) -> list[Any]:
        return list(self.members)


@dataclass(frozen=True)
class GatedAttention:
    settings: AttentionSettings
    seed: int
    #: Whether to train on restained features, wherever the inner folds hold sites out.
    across_sites: bool = False

    def fit(self, problem: Problem) -> tuple[AttentionHead, np.ndarray]:
        """No member stops early, so its held-out scores are a fair guide to its weight."""
        evidence, cases, inner, store = problem
        observed, extra = Observed.of(cases), _covariates(evidence)
        outputs = observed.response.shape[1]
        shape = (evidence.bags[0].width, self.settings.hidden, extra.shape[1], outputs)
        sites = held_out_sites(cases, inner) if self.across_sites else None
        with seeded(self.seed):
            untrained = iter([AttentionNetwork(*shape) for _ in inner])

        def fit(kept: np.ndarray) -> AttentionNetwork:
            member, rows = next(untrained), np.flatnonzero(kept)
            _train(member, self.settings, evidence, observed, rows, sites, self.seed, store.options)
            return member

        def score(member: AttentionNetwork, held: np.ndarray) -> np.ndarray:
            rows = np.flatnonzero(held).tolist()
            return np.array(
                [_mean_scores([member], evidence.bags[n].kept(), extra[n]) for n in rows]
            )

        members, held_out = cross_fit(inner, outputs, fit, score)
        return AttentionHead(nn.ModuleList(members), shape), held_out


def _covariates(evidence: Evidence) -> np.ndarray:
    return evidence.blocks.get("covariates", np.empty((len(evidence.bags), 0)))


def _tensor(values: np.ndarray) -> Tensor:
    return torch.from_numpy(np.asarray(values, np.float32))


@torch.no_grad()
def _mean_scores(members: Sequence[nn.Module], *arrays: np.ndarray) -> np.ndarray:
    inputs = list(map(_tensor, arrays))
    return torch.stack([member(*inputs) for member in members]).mean(dim=0).double().numpy()


def _train(
    network: AttentionNetwork,
    settings: AttentionSettings,
    evidence: Evidence,
    observed: Observed,
    rows: np.ndarray,
    sites: np.ndarray | None,
    seed: int,
    options: Mapping[str, Any],
) -> None:
    means, spreads = (evidence.blocks[name][rows] for name in ("mean", "spread"))
    # Of tiles, whose variance is that between bags plus that within them.
    scaler = Scaler.of(
        means.mean(axis=0), means.var(axis=0) + (spreads**2).mean(axis=0), floor=0.01
    )
    network.centre, network.scale = _tensor(scaler.centre), _tensor(scaler.scale)
    network.drop.p = settings.dropout

    most = settings.tiles_per_step(len(rows), means.shape[1])
    count = min(most, int(np.median([evidence.bags[row].size for row in rows])))
    draws = max(len(rows), _FEWEST_STEPS * min(settings.batch, len(rows)))
    size = min(settings.batch, len(rows))
    given = [_covariates(evidence), observed.values]
    classes = observed.response[rows].argmax(axis=1)
    restaining = None
    if sites is not None:
        restaining = Restaining.fit(means, observed.subset(rows).residuals(), sites[rows])

    # One batch is filled while the other is learnt from.
    drawn = cycle(np.empty((2, size, count, means.shape[1]), np.float16))
    room_on = cache(lambda device: torch.empty(0, device=device))

    def loss(
        network: nn.Module, tiles: Tensor, extra: Tensor, truth: Tensor, shift: Tensor
    ) -> Tensor:
        scores = network(tiles, extra, room=room_on(tiles.device), shift=shift[:, None])
        return observed.outcome.network_loss(scores.float(), truth)

    def batches(random: np.random.Generator) -> Iterator[list[np.ndarray]]:
        for batch in in_batches(rows[balanced_rows(classes, draws, random)], size):
            tiles = next(drawn)[: len(batch)]
            for own, row in zip(tiles, batch, strict=True):
                own[:] = evidence.bags[row].sample(count, random)
            shift = restaining.draw(len(batch), random) if restaining else np.zeros((len(batch), 1))
            rest = [*(values[batch] for values in given), shift]
            yield [tiles, *(values.astype(np.float32) for values in rest)]

    schedule = Schedule(epochs=settings.epochs, rate=settings.rate, decay=settings.decay, clip=5)
    fit_network(
        network,
        batches,
        loss,
        schedule,
        steps=-(-draws // size),
        seed=seed,
        device=options.get("device", "auto"),
        precision=options.get("precision", "auto"),
        label="Attention",
    )
