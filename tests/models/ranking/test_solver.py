"""The solvers against a loop over rows in float64."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array

from recbench.models.ranking.solver.conjugate import ConjugateSolver
from recbench.models.ranking.solver.exact import ExactSolver
from recbench.models.ranking.solver.fast import FastSolver
from recbench.models.ranking.solver.problem import Pattern, RowProblem, padded
from recbench.runtime import Runtime

ROWS, COLUMNS = 51, 50


def example(dim):
    """Row i has i entries, so that every remainder of the kernel's loops occurs."""
    generator = np.random.default_rng(dim)
    mask = generator.permuted(np.tri(ROWS, COLUMNS, -1, bool), axis=1)

    def positive(length):
        return torch.tensor(generator.uniform(0.1, 1, length), dtype=torch.float32)

    def factors(rows):
        values = torch.zeros(rows, padded(dim))
        values[:, :dim] = torch.tensor(generator.normal(size=(rows, dim)) / dim**0.5)
        return values

    weights = map(positive, (ROWS, ROWS, COLUMNS, ROWS))
    problem = RowProblem(Pattern(csr_array(mask)), *weights)
    return mask, problem, factors(ROWS), factors(COLUMNS), positive(padded(dim))


def systems(mask, problem, x, spectrum, targets):
    """Each row's (a G + Σ w x xᵀ + μ I, Σ w t x)."""
    x = x.double().numpy()
    for row in range(ROWS):
        w = (problem.row_weight[row] * problem.column_weight).numpy() * mask[row]
        diagonal = (problem.gram_weight[row] * spectrum + problem.ridge[row]).numpy()
        yield np.diag(diagonal) + x.T @ (w[:, None] * x), x.T @ (w * targets[row])


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-4, rtol=1e-4)


@pytest.fixture(params=["fast", "fast, in 3 shares", "exact", "conjugate", "row by row"])
def solver(request, monkeypatch):
    if request.param == "row by row":
        monkeypatch.setattr("recbench.models.ranking.solver.conjugate.FLOATS_PER_BATCH", 1)
    if request.param in ("conjugate", "row by row"):
        return ConjugateSolver(steps=25)
    if request.param == "exact":
        return ExactSolver()
    solver = FastSolver(steps=100)
    solver.threads = 1 if request.param == "fast" else 3
    return solver


every_dim = pytest.mark.parametrize("dim", [1, 32, 83])


@every_dim
def test_rows_are_solved(solver, dim):
    mask, problem, y, x, spectrum = example(dim)
    sums = torch.empty(COLUMNS)
    solver.solve(problem, y, x, spectrum, column_errors=sums)
    close(y, [np.linalg.solve(*system) for system in systems(mask, problem, x, spectrum, mask)])
    close(sums, ((1 - y @ x.T).numpy() ** 2 * mask).sum(axis=0))
    assert not y[0].any() and not y[:, dim:].any()


@every_dim
def test_rows_are_solved_with_targets_and_a_shift(solver, dim):
    mask, problem, y, x, spectrum = example(dim)
    targets, shift = np.random.default_rng(0).normal(size=mask.shape), y.flip(0)
    errors = solver.tensor(targets[mask])
    solver.solve(problem, y, x, spectrum, shift=shift.clone(), errors=errors)
    sides = zip(systems(mask, problem, x, spectrum, targets), shift.numpy(), strict=True)
    close(y, [np.linalg.solve(left, right + extra) for (left, right), extra in sides])
    close(errors, (targets - (y @ x.T).numpy())[mask])


@every_dim
def test_errors_and_residuals_leave_the_factors_alone(solver, dim):
    mask, problem, y, x, spectrum = example(dim)
    before, errors = y.clone(), (1 - y @ x.T).numpy() * mask
    close(solver.errors(problem.pattern, y, x), errors[mask])
    close(solver.column_errors(problem.pattern, y, x), (errors**2).sum(axis=0))
    sides = zip(systems(mask, problem, x, 0 * spectrum, mask), y.numpy(), strict=True)
    close(solver.pull(problem, y, x), [right - left @ row for (left, right), row in sides])
    assert torch.equal(y, before)


@every_dim
def test_rotation_makes_the_gramian_diagonal_and_keeps_scores(solver, dim):
    _, problem, y, x, _ = example(dim)
    gramian, scores = solver.gramian(x, problem.column_weight), y @ x.T
    close(gramian, x.T @ (problem.column_weight[:, None] * x))
    energy = ((y @ gramian) * y).sum(dim=1)
    spectrum, basis = solver.eigenbasis(gramian, dim)
    close(solver.rotate(y, x, basis, spectrum), energy)
    close(y @ x.T, scores)
    close(solver.gramian(x, problem.column_weight), torch.diag(spectrum))


def test_a_long_gramian_is_right_and_the_same_on_any_threads():
    generator = torch.Generator().manual_seed(0)
    x, weights = torch.randn(2_500, 32, generator=generator), torch.rand(2_500, generator=generator)
    gramians = []
    for threads in (1, 2):
        with Runtime("cpu", threads).applied():
            gramians.append(FastSolver(steps=3).gramian(x, weights))
    close(gramians[0] / len(x), x.T @ (weights[:, None] * x) / len(x))
    assert torch.equal(*gramians)


@pytest.mark.parametrize("kind", [FastSolver, ConjugateSolver])
def test_three_steps_are_those_of_the_textbook(kind):
    mask, problem, y, x, spectrum = example(32)
    expected = y.double().numpy()
    for row, (left, right) in enumerate(systems(mask, problem, x, spectrum, mask)):
        diagonal = (problem.gram_weight[row] * spectrum + problem.ridge[row]).numpy()
        r = right - left @ expected[row]
        p = s = r / diagonal
        for _ in range(min(3, row + 1)):
            q, size = left @ p, r @ s
            expected[row] += size / (p @ q) * p
            r = r - size / (p @ q) * q
            s = r / diagonal
            p = s + r @ s / size * p
    kind(steps=3).solve(problem, y, x, spectrum)
    close(y, expected)


@pytest.mark.parametrize("dim", [32, 83])
def test_long_rows_among_many_columns_are_solved(dim):
    """Only at such sizes does the kernel fetch ahead."""
    generator = np.random.default_rng(0)
    mask = generator.random((8, 9_000)) < np.array([[0, 1e-3, 0.5, 0.01, 0, 0.3, 1e-3, 0.01]]).T
    x = torch.tensor(generator.normal(size=(9_000, padded(dim))) / 30, dtype=torch.float32)
    rows, columns, width = torch.ones(8), torch.ones(9_000), x.shape[1]
    problem, found = RowProblem(Pattern(csr_array(mask)), rows, rows, columns, rows), []
    for solver in FastSolver(steps=30), ExactSolver():
        found.append(torch.zeros(8, width))
        solver.solve(problem, found[-1], x, torch.ones(width))
    close(*found)


def test_the_solver_for_cuda_never_waits_for_a_value():
    """torch's meta device has shapes and no values, so whatever would wait for one raises."""
    _, problem, *tensors = example(32)
    y, x, spectrum = (tensor.to("meta") for tensor in tensors)
    pattern, *weights = vars(problem).values()
    problem = RowProblem(pattern, *(weight.to("meta") for weight in weights))
    solver = ConjugateSolver(steps=2, device="meta")
    errors, sums = solver.errors(pattern, y, x), solver.column_errors(pattern, y, x)
    solver.solve(problem, y, x, spectrum, shift=y.clone(), errors=errors, column_errors=sums)
    assert solver.pull(problem, y, x).is_meta
    assert solver.rotate(y, x, solver.gramian(x, problem.column_weight), spectrum).is_meta
    with pytest.raises(RuntimeError, match="meta"):
        bool(sums.sum() > 0)


def test_factors_of_the_wrong_shape_never_reach_the_kernel():
    _, problem, y, x, spectrum = example(32)
    with pytest.raises(ValueError, match="do not fit"):
        FastSolver(steps=3).solve(problem, y, x[:-1], spectrum)


def test_the_kernels_are_right_on_a_cpu_without_wide_vectors():
    tests = ["-q", "-p", "no:cacheprovider", __file__, "-k", "shares-32"]
    plain = os.environ | {"NUMBA_CPU_NAME": "generic"}
    done = subprocess.run([sys.executable, "-m", "pytest", *tests], env=plain, capture_output=True)
    assert b"4 passed" in done.stdout, done.stdout.decode()
