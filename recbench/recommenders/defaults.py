"""Settings for the options that the user leaves open."""

from typing import Any, NamedTuple

from scipy.sparse import csr_array


class Published(NamedTuple):
    users: int
    items: int
    pairs: int
    dim: int
    models: dict[str, dict[str, Any]]


# The SAFER2 authors' settings. EASE's are Steck's, but for ML-1M, which he did not use.
PUBLISHED = {
    "ml-1m": Published(4_034, 3_468, 388_246, dim=32, models={
        "safer2": {"beta": 0.004, "l2": 0.004, "bandwidth": 0.15, "subsample": 1.0},
        "ials": {"beta": 0.2, "l2": 0.006},
        "erm-mf": {"beta": 0.004, "l2": 0.005},
        "cvar-mf": {"beta": 0.008, "l2": 0.002, "lr": 0.4, "epochs": 300},
        "ease": {"l2": 800.0},
    }),
    "ml-20m": Published(116_677, 20_108, 8_500_000, dim=256, models={
        "safer2": {"beta": 0.002, "l2": 0.002, "bandwidth": 0.18, "subsample": 0.1},
        "ials": {"beta": 0.1, "l2": 0.003},
        "erm-mf": {"beta": 0.002, "l2": 0.003},
        "cvar-mf": {"beta": 0.0009, "l2": 0.0004, "lr": 0.4, "epochs": 1000},
        "ease": {"l2": 500.0},
    }),
    "msd": Published(471_355, 41_140, 27_700_000, dim=512, models={
        "safer2": {"beta": 0.0004, "l2": 0.0012, "bandwidth": 0.1, "subsample": 0.1},
        "ials": {"beta": 0.05, "l2": 0.002},
        "erm-mf": {"beta": 0.0004, "l2": 0.0012},
        "cvar-mf": {"beta": 0.004, "l2": 0.0004, "lr": 0.4, "epochs": 1000},
        "ease": {"l2": 200.0},
    }),
}  # fmt: skip
SAME_SIZE = 0.03
EPOCHS = 50


def defaults(model: str, matrix: csr_array) -> dict[str, Any]:
    """The published settings if this is a published training set, or else scaled ones.

    A set is known by its size, so that another split of it, or a renamed copy, is known too.
    """
    size = (*matrix.shape, matrix.nnz)
    for known in PUBLISHED.values():
        if all(abs(ours / its - 1) < SAME_SIZE for ours, its in zip(size, known[:3], strict=True)):
            dim, settings = known.dim, known.models[model]
            break
    else:
        dim, settings = 32, PUBLISHED["ml-1m"].models[model]
    return dict(settings) if model == "ease" else {"dim": dim, "epochs": EPOCHS, **settings}
