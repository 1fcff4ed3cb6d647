"""Adam on only the embedding rows that a batch touches, so that a step's cost ignores the rest.

The L2 penalty is that of the whole table, l2/2 · ‖table‖² beside the mean loss. An id that occurs
c times in training bears 1/c of its penalty at each occurrence, so an epoch applies all of it once.
"""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from recbench.kernels import embeddings
from recbench.kernels.embeddings import BETA1, BETA2, EPSILON, as_array
from recbench.models.click.neural.embedding import Embedded, Embedding


class LazyAdam:
    """In plain torch: the twin of `FusedLazyAdam`, and what CUDA runs.

    No shape depends on the ids, so the host never waits for the device.
    """

    def __init__(self, embedding: Embedding, l2: float, counts: np.ndarray, rows: int) -> None:
        self.embedding, self.steps = embedding, 0
        device = embedding.vectors.device
        self.decay = torch.from_numpy(l2 * rows / np.maximum(counts, 1)).to(device)
        # An id's first and second moments lie together, to be fetched together.
        self.moments = torch.zeros(len(counts), 2 * embedding.dim + 2, device=device)
        self._touched: list[Tensor] = []

    @cached_property
    def _sums(self) -> Tensor:
        """For each id, the gradients in its vector and its weight, and its occurrences."""
        return self.moments.new_zeros(len(self.moments), self.embedding.dim + 2)

    def add(self, ids: Tensor, embedded: Embedded, gradients: tuple[Tensor, Tensor]) -> None:
        """Take in the gradients of `joined` and `shallow` for a piece of the batch."""
        vectors = self.embedding.vectors[ids].requires_grad_()
        weights = self.embedding.weights[ids].requires_grad_()
        joined, _, shallow = self.embedding.pool(ids, vectors, weights)
        for_vectors, for_weights = torch.autograd.grad(
            (joined, shallow), (vectors, weights), [gradient.float() for gradient in gradients]
        )
        is_present = ids >= 0
        by_id = torch.cat([for_vectors, for_weights[..., None], is_present[..., None].float()], 2)
        # Padding adds its zeros to the row's first id.
        self._touched.append(ids.where(is_present, ids[:, :1]).flatten().long())
        # Unlike index_add_, this adds in a fixed order on CUDA.
        self._sums.index_put_((self._touched[-1],), by_id.flatten(0, 1), accumulate=True)

    def step(self, lr: float, batch: int) -> None:
        self.steps += 1
        self._update(lr * (1 - BETA2**self.steps) ** 0.5 / (1 - BETA1**self.steps), batch)

    def _update(self, step_size: float, batch: int) -> None:
        """An id is updated once for each occurrence, but from the same values to the same."""
        ids, embedding = torch.cat(self._touched), self.embedding
        self._touched.clear()
        for_vectors, for_weights, occurrences = self._sums[ids].split([embedding.dim, 1, 1], 1)
        self._sums.index_fill_(0, ids, 0)
        penalty = self.decay[ids, None] * occurrences / batch
        moments = self.moments.split([embedding.dim, embedding.dim, 1, 1], 1)
        for table, gradient, (means, squares) in (
            (embedding.vectors, for_vectors, moments[:2]),
            (embedding.weights[:, None], for_weights, moments[2:]),
        ):
            values = table[ids]
            gradient = gradient + penalty * values
            means[ids] = mean = BETA1 * means[ids] + (1 - BETA1) * gradient
            squares[ids] = square = BETA2 * squares[ids] + (1 - BETA2) * gradient.square()
            table[ids] = values - step_size * mean / (square.sqrt() + EPSILON)


class FusedLazyAdam(LazyAdam):
    def __init__(
        self, embedding: Embedding, l2: float, counts: np.ndarray, rows: int, batch: int
    ) -> None:
        super().__init__(embedding, l2, counts, rows)
        layout = embedding.layout
        room = np.minimum(np.diff(layout.offsets), batch * np.diff(layout.columns))
        first_slot = np.cumsum(room) - room
        self._slots = (
            np.full(layout.size, -1, np.int32),
            first_slot,
            np.repeat(first_slot[:, None], 8, axis=1),  # a cache line for each field's counter
            np.zeros(room.sum(), np.int32),
            torch.zeros(room.sum(), embedding.dim).numpy(),  # torch starts it on a cache line
            np.zeros((room.sum(), 2), np.float32),
        )
        # Fields are dealt out to the threads, costliest first; -1 pads the last hands.
        threads, by_cost = torch.get_num_threads(), np.argsort(-room, kind="stable")
        dealt = np.append(by_cost, np.full(-len(room) % threads, -1))
        self._fields_of = dealt.reshape(-1, threads).T.copy()
        tables = embedding.vectors, embedding.weights, self.moments, self.decay
        self._tables = tuple(map(as_array, tables))

    def add(self, ids: Tensor, embedded: Embedded, gradients: tuple[Tensor, Tensor]) -> None:
        arrays = (as_array(t.contiguous()) for t in (embedded.joined, embedded.sums, *gradients))
        columns, has_fm = self.embedding.columns, np.float32(self.embedding.has_fm)
        embeddings.gather_gradients(
            as_array(ids), columns, self._fields_of, has_fm, *arrays, *self._slots
        )

    def _update(self, step_size: float, batch: int) -> None:
        arrays = self._fields_of, *self._slots, *self._tables
        embeddings.update_touched(*arrays, 1 / batch, step_size)
