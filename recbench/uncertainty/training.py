"""From rows to a fitted method, with networks from the backbone cache."""

import torch

from recbench.data.clicks.encoder import Rows
from recbench.models.click.backbone import Backbone
from recbench.models.click.neural.examples import EncodedExamples
from recbench.models.click.neural.saving import trained_network
from recbench.models.click.neural.trainer import History
from recbench.runtime import Runtime
from recbench.uncertainty.base import Evidence, Method, Predictor


def evidence_of(backbone: Backbone, train: Rows, valid: Rows, seed: int, device: str) -> Evidence:
    return Evidence(
        EncodedExamples(train, device),
        EncodedExamples(valid, device),
        seed,
        counts=torch.from_numpy(train.counts).to(device),
        prior_precision=(backbone.l2 or 0) * len(train),
    )


def train_predictor(
    method: Method, backbone: Backbone, train: Rows, valid: Rows, seed: int, runtime: Runtime
) -> tuple[Predictor, list[History], list[str]]:
    """The predictor, each network's history and the method's notes. `backbone` is resolved."""
    trained = [trained_network(backbone, r, train, valid, seed, runtime) for r in method.recipes()]
    networks, histories = map(list, zip(*trained, strict=True))
    evidence = evidence_of(backbone, train, valid, seed, runtime.device)
    return Predictor.fit(method, networks, evidence), histories, evidence.notes
