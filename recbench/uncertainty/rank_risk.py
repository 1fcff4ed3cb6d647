"""Rank risk: how much AUC is expected to rise if a row is set aside. See docs/uncertainty.md."""

import numpy as np
import torch
from pydantic import Field
from threadpoolctl import threadpool_limits
from torch import Tensor

from recbench.data.clicks.encoder import IdLayout
from recbench.errors import RecbenchError
from recbench.evaluation.roc import auc
from recbench.models.click.base import Fitted, Footprint, layout_of
from recbench.models.click.neural.network import Network
from recbench.models.click.neural.sensitivity import Sensitivity, add_by_id
from recbench.options import Span
from recbench.uncertainty.base import Evidence, Method, Networks, Scores, State, probability_of
from recbench.uncertainty.laplace import EmbeddingCurvature, Slopes, with_variance, within_float32
from recbench.uncertainty.posterior import curvature

CALIBRATION_ROWS = 200_000
KNOTS = 256
RESIDUAL_DAMPING = 5.0
LOGIT_FREEDOM = 30.0  # scales the logit up, so that shrinkage all but spares its coefficient


class RankRisk(Method):
    needs = ()
    search_space = {"prior": Span(0.01, 1000.0), "shrinkage": Span(1.0, 1e4)}  # noqa: RUF012

    prior: float | None = Field(None, gt=0)
    """Prior precision of an embedding. By default the one that training's L2 amounts to, and on
    trees 5."""
    shrinkage: float = Field(100.0, gt=0)
    """L2 weight on the calibration's corrections. A very large one leaves a score-only rule."""
    slopes: Slopes = "mean"
    """What carries an embedding's variance to the logit, as for laplace."""

    def working_bytes(self, model: Footprint, rows: int) -> int:
        return 3 * model.kept

    def fit(self, networks: Networks, evidence: Evidence) -> State:
        valid = evidence.valid.sample(CALIBRATION_ROWS, evidence.seed)
        if valid.labels.min() == valid.labels.max():
            raise RecbenchError(
                "This method needs clicks and non-clicks among the validation rows."
            )
        state = _tables(networks[0], evidence, self.prior or evidence.prior_precision, self.slopes)
        batches = (ids for ids, _ in valid.batches())
        signals = torch.cat([_signals(networks[0], state, ids, self.slopes) for ids in batches])
        state["centre"] = signals.mean(0)
        known = _with_interaction(signals, state["centre"]).cpu().numpy()
        fitted = self._calibration(known, valid.labels) | costs(known[:, 0], valid.labels)
        return state | {k: torch.tensor(v, device=signals.device) for k, v in fitted.items()}

    def score(self, networks: Networks, state: State, inputs: Tensor) -> Scores:
        logits, truth = self.calibrated(networks, state, inputs)
        if_click, if_not = _interpolate(logits, state["knots"], state["costs"]).T
        return Scores(probability_of(logits), truth * if_click + (1 - truth) * if_not)

    def calibrated(self, networks: Networks, state: State, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The model's logits, and the estimate of each row's true click probability."""
        signals = _signals(networks[0], state, inputs, self.slopes)
        signals = _with_interaction(signals, state["centre"])
        truth = (signals @ state["coefficients"] + state["intercept"]).sigmoid()
        return signals[:, 0].contiguous(), truth

    def _calibration(self, signals: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
        """A logistic regression from the signals to the true click probability."""
        from sklearn.linear_model import LogisticRegression

        scale = signals.std(0) + 1e-9
        scale[0] /= LOGIT_FREEDOM
        model = LogisticRegression(C=1 / self.shrinkage, solver="newton-cholesky")
        with threadpool_limits(1):  # the import may have loaded pools that no limit has reached
            model.fit((signals - signals.mean(0)) / scale, labels)
        coefficients = model.coef_[0] / scale
        intercept = model.intercept_ - coefficients @ signals.mean(0)
        return {"coefficients": coefficients, "intercept": intercept}


def costs(scores: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
    """What a click and a non-click at each knot cost the AUC, times the number of rows."""
    knots = np.quantile(scores, np.linspace(0, 1, KNOTS))
    area, rate = auc(labels, scores), labels.mean()
    below = [np.searchsorted(np.sort(scores[labels == c]), knots, "right") for c in (0, 1)]
    f0, f1 = below[0] / below[0][-1], below[1] / below[1][-1]
    by_label = (area - f0) / rate, (area - 1 + f1) / (1 - rate)
    return {"knots": knots, "costs": np.column_stack(by_label)}


def _tables(model: Fitted, evidence: Evidence, prior: float, slopes: Slopes) -> State:
    """Each id's variances, and the Newton step that its training rows still ask of the logit."""
    assert evidence.counts is not None
    embeddings = EmbeddingCurvature(model) if isinstance(model, Network) else None
    # The extra last entry is where padding points.
    pull, stiffness = evidence.counts.new_zeros(2, len(evidence.counts) + 1)
    for ids, labels in evidence.train.batches():
        if isinstance(model, Network) and embeddings:
            batch = Sensitivity(model, ids)
            embeddings.add(batch)
            logits = batch.logits
        else:
            logits = model(ids).logit
        places = (ids.flatten() % len(pull)).long()
        add_by_id(pull, places, (labels - logits.sigmoid()).repeat_interleave(ids.shape[1]))
        add_by_id(stiffness, places, curvature(logits).repeat_interleave(ids.shape[1]))
    residuals = {"residuals": (pull / (stiffness + RESIDUAL_DAMPING))[:-1]}
    if embeddings:
        return embeddings.variances(prior, slopes) | residuals
    # Without embeddings, the variance that a weight for the id would have, were it added.
    precisions = stiffness[:-1] + within_float32(prior or RESIDUAL_DAMPING)
    return {"weight_variances": 1 / precisions} | residuals


def _signals(model: Fitted, state: State, ids: Tensor, slopes: Slopes) -> Tensor:
    if not isinstance(model, Network):
        shares = _shares(ids, layout_of(model))
        doubt = (shares.square() * state["weight_variances"][ids]).sum(1).log()
        residual = (shares * state["residuals"][ids]).sum(1)
        return torch.stack([model(ids).logit, doubt, residual], dim=1)
    output, shallow, variance = with_variance(model, state, ids, slopes)
    residual = model.embedding.linear_term(ids, state["residuals"])
    return torch.stack([output.logit, variance.log(), shallow, residual], dim=1)


def _shares(ids: Tensor, layout: IdLayout) -> Tensor:
    """Each id's weight in the mean over its field's tokens; 0 for padding."""
    present = (ids >= 0).float()
    by_field = present.tensor_split(layout.columns[1:-1], dim=1)
    return torch.cat([tokens / tokens.sum(1, keepdim=True) for tokens in by_field], dim=1)


def _with_interaction(signals: Tensor, centre: Tensor) -> Tensor:
    """Logit times log variance, by which a doubtful score can be pulled towards the mean."""
    interaction = (signals[:, :2] - centre[:2]).prod(1, keepdim=True)
    return torch.cat([signals, interaction], dim=1).double()


def _interpolate(points: Tensor, knots: Tensor, values: Tensor) -> Tensor:
    upper = torch.searchsorted(knots, points).clamp(1, len(knots) - 1)
    along = (points - knots[upper - 1]) / (knots[upper] - knots[upper - 1]).clamp(min=1e-12)
    return values[upper - 1].lerp(values[upper], along.clamp(0, 1)[:, None])
