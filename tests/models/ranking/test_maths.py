"""Each model against its equations, written out row by row in float64."""

import numpy as np
import pytest
import torch
from scipy.optimize import brentq
from scipy.sparse import csr_array
from scipy.stats import norm

from recbench import registry
from recbench.errors import DivergedError, RecbenchError
from recbench.models.ranking import inverse
from recbench.models.ranking.factors import Factors
from recbench.models.ranking.smoothed_cvar import KERNELS, SmoothedCvar
from recbench.models.ranking.solver.exact import ExactSolver
from recbench.runtime import Runtime

X = (np.random.default_rng(0).random((40, 25)) < np.linspace(0.15, 0.6, 40)[:, None]).astype(float)
MATRIX = csr_array(X, dtype=np.float32)
N, M = X.shape
C = X.sum(axis=1)
DIM, EPOCHS, ALPHA, BETA, L2, H, LR = 5, 4, 0.3, 0.02, 0.01, 0.15, 0.4
USER_RIDGE = np.full(N, L2 * (1 + BETA * M))
ITEM_RIDGE = L2 * (X.T @ (1 / C) + ALPHA * BETA * N)

every_solver = pytest.mark.parametrize(
    "solver", ["cg_steps=30", "solver=batched:cg_steps=8", "solver=exact"]
)


def start():
    factors = Factors(MATRIX, DIM, 0, ExactSolver())
    return factors.users[:, :DIM].double().numpy(), factors.items[:, :DIM].double().numpy()


def newton(y, x, w, gramian, a, ridge, block=slice(None)):
    """Each row's exact step in these coordinates; with all of them, its exact solution."""
    for i in range(len(y)):
        hessian = x.T @ (w[i, :, None] * x) + a[i] * gramian + ridge[i] * np.eye(DIM)
        gradient = hessian @ y[i] - x.T @ w[i]
        y[i, block] -= np.linalg.solve(hessian[block, block], gradient[block])
    return y


def weighted_sweep(u, v, z, blocks):
    w = X * (z / C)[:, None]
    for block in blocks:
        newton(u, v, w, v.T @ v, z * BETA, USER_RIDGE, block)
        newton(v, u, w.T, u.T @ (z[:, None] * u), np.full(M, BETA), ITEM_RIDGE, block)


def losses(u, v):
    scores = u @ v.T
    return (X * (scores - 1) ** 2).sum(axis=1) / (2 * C) + BETA / 2 * (scores**2).sum(axis=1)


def quantile(u, v, h):
    return brentq(lambda xi: norm.cdf((losses(u, v) - xi) / h).mean() - ALPHA, -5, 5)


def objective(u, v, h):
    xi = quantile(u, v, h)
    t = (losses(u, v) - xi) / h
    penalty = (USER_RIDGE @ (u**2).sum(axis=1) + ITEM_RIDGE @ (v**2).sum(axis=1)) / 2
    return xi + (h * (t * norm.cdf(t) + norm.pdf(t)).sum() + penalty) / (ALPHA * N)


def fold_in(v):
    return (
        newton(np.zeros((N, DIM)), v, X / C[:, None], v.T @ v, np.full(N, BETA), USER_RIDGE) @ v.T
    )


def fitted(text):
    options = f"dim={DIM}:epochs={EPOCHS}:beta={BETA}:l2={L2}"
    model = registry.create("recommender", f"{text}:{options}").resolved(MATRIX)
    return model, model.fit(MATRIX, 0, Runtime())


def assert_scores(text, expected):
    model, state = fitted(text)
    np.testing.assert_allclose(model.score(state, MATRIX), expected, atol=2e-4)
    return model.diagnostics(state)


WHOLE, IN_THREES = [slice(None)], [slice(0, 3), slice(3, 5)]


@every_solver
@pytest.mark.parametrize(
    ("name", "blocks", "sweeps"),
    [
        ("safer2", WHOLE, 1),
        ("safer2", WHOLE, 2),
        ("safer2pp", WHOLE, 1),
        ("safer2pp:block=3", IN_THREES, 1),
    ],
)
def test_safer2(name, blocks, sweeps, solver):
    u, v = start()
    for _ in range(EPOCHS):
        xi = quantile(u, v, H)
        for _ in range(sweeps):
            weighted_sweep(u, v, norm.cdf((losses(u, v) - xi) / H), blocks)
    found = assert_scores(f"{name}:{solver}:bandwidth={H}:sweeps={sweeps}", fold_in(v))
    expected = {"xi": quantile(u, v, H), "objective": objective(u, v, H), "mean_weight": ALPHA}
    assert found == pytest.approx(expected, abs=1e-5)


@every_solver
def test_safer2_halves_the_step_of_its_weights_when_the_objective_rises(solver):
    (u, v), z, step, earlier, h = start(), 0, 1, np.inf, 0.02
    for _ in range(EPOCHS):
        z += step * (norm.cdf((losses(u, v) - quantile(u, v, h)) / h) - z)
        weighted_sweep(u, v, z, WHOLE)
        last_step, now = step, objective(u, v, h)
        if now > 1.001 * earlier:
            step /= 2
        earlier = now
    assert last_step < 1
    assert_scores(f"safer2:{solver}:bandwidth={h}:newton_steps=20", fold_in(v))


@pytest.mark.parametrize(
    "text",
    [
        "safer2",
        "safer2:alpha=0.1",
        "safer2:bandwidth=0.03",
        "safer2:sweeps=2",
        "safer2:subsample=0.1",
        "safer2pp:block=16",
    ],
)
def test_safer2_converges_on_a_small_sparse_log(text):
    """Here the paper's full steps end at an objective far above that of their second epoch."""
    matrix = csr_array(np.random.default_rng(0).random((300, 1500)) < 0.006, dtype=np.float32)
    model = registry.create("recommender", text).resolved(matrix)
    values = [
        snapshot()["objective"].item() for snapshot in model.fit_by_epoch(matrix, 0, Runtime())
    ]
    assert values[-2:] == pytest.approx([min(values)] * 2, rel=2e-3)


@every_solver
def test_erm_mf(solver):
    u, v = start()
    for _ in range(EPOCHS):
        weighted_sweep(u, v, np.full(N, ALPHA), WHOLE)
    assert_scores(f"erm-mf:{solver}", fold_in(v))


@every_solver
@pytest.mark.parametrize(("name", "blocks"), [("ials", WHOLE), ("ialspp:block=3", IN_THREES)])
def test_ials(name, blocks, solver):
    def step(y, x, w, block):
        ridge = L2 * (w.sum(axis=1) + BETA * len(x)) ** 0.8
        return newton(y, x, w, x.T @ x, np.full(len(y), BETA), ridge, block)

    u, v = start()
    for block in blocks * EPOCHS:
        step(u, v, X, block)
        step(v, u, X.T, block)
    assert_scores(f"{name}:{solver}:nu=0.8", step(u, v, X, slice(None)) @ v.T)


@pytest.mark.parametrize("solver", ["auto", "batched", "exact"])
def test_cvar_mf(solver):
    (u, v), z = start(), np.ones(N)
    for _ in range(EPOCHS):
        scores = u @ v.T
        slopes = z[:, None] * (X * (scores - 1) / C[:, None] + BETA * scores)
        u, v = (
            u - LR * (slopes @ v + USER_RIDGE[:, None] * u),
            v - LR * (slopes.T @ u + ITEM_RIDGE[:, None] * v),
        )
        z = losses(u, v) >= np.sort(losses(u, v))[::-1][12]
    assert_scores(f"cvar-mf:solver={solver}:lr={LR}", fold_in(v))


def test_ease_is_a_ridge_regression_of_each_item_on_the_others():
    weights = registry.create("recommender", "ease:l2=7").fit(MATRIX, 0, Runtime())["weights"]
    for item in range(M):
        others = X * (np.arange(M) != item)
        expected = np.linalg.solve(others.T @ others + 7 * np.eye(M), others.T @ X[:, item])
        np.testing.assert_allclose(weights[:, item], expected, atol=1e-5)


@pytest.mark.parametrize("size", [1, 4, 13, 25])
@pytest.mark.parametrize("shape", [(4, 8, 16), (3, 7, 5), (64, 4, 4)])
def test_the_inverse_by_blocks_is_the_plain_one(monkeypatch, size, shape):
    names = "PIVOTS_PER_BLOCK", "ROWS_PER_TILE", "COLUMNS_PER_TILE"
    for name, value in zip(names, shape, strict=True):
        monkeypatch.setattr(inverse, name, value)
    matrix = torch.from_numpy(X.T @ X + 0.1 * np.eye(M))[:size, :size]
    found = matrix.float()
    inverse.invert(found)
    np.testing.assert_allclose(found, inverse.plain_inverse(matrix), atol=1e-5)


def test_ease_names_a_penalty_too_small_for_items_that_always_come_together():
    with pytest.raises(DivergedError, match="singular at l2=1e-20"):
        registry.create("recommender", "ease:l2=1e-20").fit(
            csr_array(np.ones((4, 3), np.float32)), 0, Runtime()
        )


def test_ease_refuses_a_catalogue_that_would_not_fit():
    wide = csr_array(([1.0], ([0], [0])), shape=(1, 3_000_000), dtype=np.float32)
    with pytest.raises(RecbenchError, match=r"3,000,000 by 3,000,000 items.*36,0\d\d.\d GB"):
        registry.create("recommender", "ease:l2=1").fit(wide, 0, Runtime())


@pytest.mark.parametrize(
    ("kernel", "value"), [("gaussian", 0.0881354), ("epanechnikov", 0.0592593)]
)
def test_kernels(kernel, value):
    t = torch.linspace(-3, 3, 6001, dtype=torch.float64)
    ramp, cdf, density = (term.numpy() for term in KERNELS[kernel](t))
    np.testing.assert_allclose(np.gradient(ramp, t), cdf, atol=1e-3)
    np.testing.assert_allclose(np.gradient(cdf, t), density, atol=1e-3)
    np.testing.assert_allclose(ramp[[0, -1]], [0, 3], atol=1e-3)
    assert 0.15 * KERNELS[kernel](torch.tensor(0.05 / 0.15))[0] == pytest.approx(value, abs=1e-7)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("bandwidth", [1e-3, 0.15, 10])
@pytest.mark.parametrize("xi", [-50, 0.5, 1.7, 50])
def test_newton_steps_make_the_mean_weight_alpha_from_any_start(kernel, bandwidth, xi):
    values = torch.tensor(np.random.default_rng(0).beta(2, 5, 5000))
    point = SmoothedCvar(0.3, bandwidth, kernel).minimised(values, xi, steps=8)
    assert float(point.weights.mean()) == pytest.approx(0.3, abs=1e-5)


def test_sampled_steps_come_near():
    values, cvar = (
        torch.tensor(np.random.default_rng(0).beta(2, 5, 50_000)),
        SmoothedCvar(0.3, 0.15),
    )
    sampled = cvar.minimised_on_samples(values, 0.5, 5, 0.1, np.random.default_rng(0))
    assert 0 < abs(sampled.xi - cvar.minimised(values, 0.5, 5).xi) < 0.01
    assert len(sampled.weights) == len(values)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cvar-mf:lr=1e4", r"CvarMf diverged in epoch \d. Try a smaller lr"),
        ("ials:l2=1e-30:beta=0:solver=exact", r"Ials diverged in epoch \d. Try a larger l2"),
    ],
)
def test_divergence_names_the_model_the_epoch_and_a_remedy(text, message):
    with pytest.raises(DivergedError, match=message):
        registry.create("recommender", f"{text}:dim=5").resolved(MATRIX).fit(MATRIX, 0, Runtime())
