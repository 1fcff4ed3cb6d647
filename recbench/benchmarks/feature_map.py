"""The points of the t-SNE figures: a fixed sample of the scored rows."""

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from recbench.data.clicks.encoder import Rows
from recbench.models.click.base import Fitted
from recbench.models.click.neural.network import Network

POINTS = 800
FEWEST_POINTS = 10


def sample_of(rows: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).choice(rows, min(rows, POINTS), replace=False))


def feature_map(network: Fitted, rows: Rows, device: str) -> dict[str, list[float]]:
    """Empty for a model without hidden features, or with too few distinct ones."""
    from sklearn.manifold import TSNE

    if not isinstance(network, Network):
        return {}
    sample = sample_of(len(rows))
    ids = torch.from_numpy(rows.encoder.encode(rows.index[sample])).to(device)
    with torch.no_grad():
        features = network.body(network.embedding(ids).joined).cpu().numpy()
    if len(np.unique(features, axis=0)) < FEWEST_POINTS or features.shape[1] < 2:
        return {}
    tsne = TSNE(perplexity=min(30, len(sample) / 4), max_iter=500, random_state=0)
    with threadpool_limits(1):  # the import may have loaded pools that no limit has reached
        x, y = tsne.fit_transform(features).astype(float).round(2).T
    return {"x": x.tolist(), "y": y.tolist(), "label": rows.labels[sample].tolist()}


def unsure_at_points(uncertainty: np.ndarray) -> dict[str, list[float]]:
    """Each point's percentile of uncertainty."""
    sampled = uncertainty[sample_of(len(uncertainty))]
    shuffled = np.random.default_rng(0).permutation(len(sampled))
    ranks = np.empty(len(sampled))
    ranks[shuffled[np.argsort(sampled[shuffled], kind="stable")]] = np.arange(len(sampled))
    return {"unsure": (ranks / len(sampled)).round(3).tolist()}
