"""Train a network, with early stopping on validation AUC."""

import math
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils import parametrize

from recbench import progress
from recbench.data.clicks.encoder import Rows
from recbench.errors import DivergedError
from recbench.evaluation.metrics.clicks import auc, log_loss
from recbench.models.click.backbone import Backbone, Recipe
from recbench.models.click.neural.examples import id_batches, seeded
from recbench.models.click.neural.lazy_adam import FusedLazyAdam, LazyAdam
from recbench.models.click.neural.network import Network
from recbench.models.click.neural.products import HAS_AVX512
from recbench.models.click.neural.regularisers import capped, features_and_penalty
from recbench.runtime import Runtime

INITIAL_SPREAD = 1e-2
SMALLEST_GAIN = 3e-4
# A CPU takes a large batch in pieces whose activations stay in cache. The step is the same.
PIECE_ROWS = 8192 if HAS_AVX512 else 4096


@dataclass
class History:
    valid_scores: list[float] = field(default_factory=list)
    rows: int = 0
    seconds: float = 0.0
    """Spent on `rows`: training steps after the first, which warms up, and no validation."""


def initial_network(backbone: Backbone, recipe: Recipe, train: Rows, seed: int) -> Network:
    with seeded(seed, recipe.member):
        network = backbone.build(train.encoder.layout, recipe)
        vectors = network.embedding.vectors.normal_(std=INITIAL_SPREAD)
    # Ids without a training row, the reserved ones among them, stay at the prior's mean.
    vectors[torch.from_numpy(train.counts == 0)] = 0
    rate = (train.labels.sum() + 0.5) / (len(train) + 1)
    torch.nn.init.constant_(network.head.bias, math.log(rate / (1 - rate)))
    return network


class Trainer:
    """`backbone` must be resolved."""

    def __init__(
        self, network: Network, backbone: Backbone, recipe: Recipe, train: Rows, runtime: Runtime
    ) -> None:
        assert backbone.batch and backbone.lr and backbone.l2 is not None
        self.network = network.to(runtime.device)
        self.backbone, self.recipe, self.train, self.runtime = backbone, recipe, train, runtime
        self.lr, self.batch = backbone.lr, min(backbone.batch, len(train))
        self.dtype = torch.bfloat16 if backbone.precision == "bf16" else torch.float32
        self.history = History()
        self.dense = torch.optim.Adam(network.parameters(), self.lr, fused=True)
        table = network.embedding, backbone.l2, train.counts, len(train)
        on_cpu = runtime.device == "cpu"
        self.sparse = FusedLazyAdam(*table, self.batch) if on_cpu else LazyAdam(*table)
        in_pieces = on_cpu and not backbone.following(recipe).batch_norm
        piece_rows = PIECE_ROWS // 2 if recipe.random_features else PIECE_ROWS  # those are wide
        self.piece_rows = piece_rows if in_pieces else self.batch

    def fit(self, valid: Rows, *seeds: int) -> History:
        """When validation stalls, go on from the best epoch at a tenth of the rate; when it
        stalls again, stop. Leaves the network at its best epoch."""
        rng = np.random.default_rng([*seeds, self.recipe.member])
        best_score, best_state, stalls = -math.inf, {}, 0
        with seeded(*seeds, self.recipe.member, 1), capped(self.network.body, self.recipe.cap):
            for epoch in range(1, self.backbone.epochs + 1):
                self.run_epoch(epoch, rng)
                score = self.validate(valid, epoch)
                self.history.valid_scores.append(score)
                stalls = 0 if score > best_score + SMALLEST_GAIN else stalls + 1
                is_cut = self.lr != self.backbone.lr
                has_stalled = stalls >= (1 if is_cut else self.backbone.patience or 1)
                is_last = epoch == self.backbone.epochs or (is_cut and has_stalled)
                if score > best_score and not is_last:
                    best_score = score
                    best_state = {k: v.clone() for k, v in self.network.state_dict().items()}
                elif score <= best_score and (has_stalled or is_last):
                    self.network.load_state_dict(best_state)
                if is_last:
                    break
                if has_stalled:
                    self.lr, stalls = self.lr / 10, 0
        return self.history

    def run_epoch(self, epoch: int, rng: np.random.Generator) -> None:
        self.network.train()
        self.dense.param_groups[0]["lr"] = self.lr
        device, started = self.runtime.device, self.runtime.clock()
        with progress.task(f"Epoch {epoch}", len(self.train)) as advance:
            for ids, labels in self.train.shuffled(rng, self.batch):
                clicks = torch.from_numpy(labels).to(device, torch.float32)
                if not self.step(torch.from_numpy(ids).to(device), clicks).isfinite():
                    raise self._diverged(epoch)
                if self.sparse.steps == 1:
                    started = self.runtime.clock()
                else:
                    self.history.rows += len(ids)
                advance(len(ids))
        self.history.seconds += self.runtime.clock() - started
        self.network.eval()

    def step(self, ids: Tensor, labels: Tensor) -> Tensor:
        pieces = math.ceil(len(ids) / self.piece_rows)
        losses = [
            self._backward(*piece, len(piece[0]) / len(ids))
            for piece in zip(ids.tensor_split(pieces), labels.tensor_split(pieces), strict=True)
        ]
        self.dense.step()
        self.dense.zero_grad()
        self.sparse.step(self.lr, len(ids))
        return torch.stack(losses).sum()

    def _backward(self, ids: Tensor, labels: Tensor, share: float) -> Tensor:
        network, penalty = self.network, self.recipe.penalty
        embedded = network.embedding(ids, self.dtype)
        joined, shallow = embedded.joined.requires_grad_(), embedded.shallow.requires_grad_()
        with self._autocast(), parametrize.cached():
            if penalty:
                hidden, deviation = features_and_penalty(network.body, joined)
            else:
                hidden = network.body(joined)
            logit = network.read_out(hidden, shallow).logit
        loss = functional.binary_cross_entropy_with_logits(logit, labels)
        loss = share * (loss + penalty * deviation if penalty else loss)
        loss.backward()
        assert joined.grad is not None and shallow.grad is not None
        self.sparse.add(ids, embedded, (joined.grad, shallow.grad))
        return loss.detach()

    @torch.no_grad()
    def validate(self, valid: Rows, epoch: int) -> float:
        """AUC; or, where validation rows hold one class, minus the log loss."""
        with self._autocast(), parametrize.cached():
            batches = id_batches(valid, self.runtime.device)
            embedded = (self.network.embedding(ids, self.dtype) for ids in batches)
            logits = torch.cat([self.network(batch).logit for batch in embedded]).cpu()
        if not logits.isfinite().all():
            raise self._diverged(epoch)
        score = auc(valid.labels, logits.numpy())
        return -log_loss(valid.labels, logits.sigmoid().numpy()) if math.isnan(score) else score

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.runtime.device, torch.bfloat16, self.dtype == torch.bfloat16)

    def _diverged(self, epoch: int) -> DivergedError:
        name = type(self.backbone).__name__
        return DivergedError(
            f"The loss of {name} stopped being finite in epoch {epoch}. "
            f"Try a learning rate below {self.backbone.lr:g}, such as {name.lower()}:lr=0.001."
        )
