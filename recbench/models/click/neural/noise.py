"""Gaussian noise on embeddings, for the OOD benchmark's noisy variant."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from torch import Tensor

from recbench.models.click.neural.embedding import Embedded, Embedding
from recbench.models.click.neural.network import Network


@contextmanager
def noisy_embeddings(
    networks: Sequence[Network], scale: float, training_ids: Tensor, seed: int
) -> Iterator[None]:
    """`scale` is relative to the spread of each network's own embeddings on `training_ids`."""
    with ExitStack() as hooks:
        for network in networks:
            spread = float(network.embedding(training_ids).joined.std())
            hook = partial(_add_noise, deviation=scale * spread, seed=seed)
            hooks.enter_context(network.embedding.register_forward_hook(hook))
        yield


def _add_noise(
    embedding: Embedding, inputs: tuple[Tensor], clean: Embedded, deviation: float, seed: int
) -> Embedded:
    (ids,) = inputs
    # Seeded by the batch, so that every pass and every method sees the same draw.
    generator = torch.Generator().manual_seed(seed + int(ids.sum()))
    noise = deviation * torch.randn(clean.joined.shape, generator=generator).to(ids.device)
    linear = (embedding.shares(ids) * embedding.weights[ids]).sum(1)
    return embedding.combine((clean.joined + noise).unflatten(1, (-1, embedding.dim)), linear)
