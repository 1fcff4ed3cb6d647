"""When can a click model be trusted, and how do the worst-served users fare?

The names in `__all__` are the public API; everything else is private. Each is imported on first
use, so that `import recbench` loads no torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from recbench.version import VERSION as __version__

if TYPE_CHECKING:
    from recbench.api.benchmarks import active, ood, safer, selective
    from recbench.api.wrapping import Wrapped, wrap
    from recbench.errors import RecbenchError
    from recbench.models.click.backbone import Backbone, Recipe
    from recbench.models.ranking.base import Recommender
    from recbench.options import Span
    from recbench.plugins import register
    from recbench.runtime import Runtime
    from recbench.uncertainty.base import Evidence, Method, Scores

_HOMES = {
    "api.benchmarks": ("active", "ood", "safer", "selective"),
    "api.wrapping": ("Wrapped", "wrap"),
    "models.click.backbone": ("Backbone", "Recipe"),
    "errors": ("RecbenchError",),
    "options": ("Span",),
    "plugins": ("register",),
    "models.ranking.base": ("Recommender",),
    "api.owner": ("drift", "slices"),
    "serving.loading": ("load",),
    "runtime": ("Runtime",),
    "uncertainty.base": ("Evidence", "Method", "Scores"),
}
__all__ = [
    "Backbone",
    "Evidence",
    "Method",
    "RecbenchError",
    "Recipe",
    "Recommender",
    "Runtime",
    "Scores",
    "Span",
    "Wrapped",
    "__version__",
    "active",
    "ood",
    "register",
    "safer",
    "selective",
    "wrap",
]


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"recbench.{home}"), name)
    raise AttributeError(f"module 'recbench' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
