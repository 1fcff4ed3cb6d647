"""Names to components. Classes are named by path, so that listing them imports no torch."""

import inspect
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Literal

from recbench.errors import RecbenchError, unknown
from recbench.options import Component
from recbench.store.files import digest

Kind = Literal["backbone", "method", "recommender"]
Family = Literal["paper", "control", "beyond", "plugin"]


@dataclass(frozen=True)
class Entry:
    name: str
    target: str | type[Component]
    summary: str
    family: Family = "paper"

    def load(self) -> type[Component]:
        return resolve_name(self.target) if isinstance(self.target, str) else self.target


def _built_in(package: str, *rows: tuple[str, str, Family, str]) -> dict[str, Entry]:
    return {
        name: Entry(name, f"recbench.{package}.{target}", summary, family)
        for name, target, family, summary in rows
    }


_ENTRIES: dict[Kind, dict[str, Entry]] = {
    "backbone": _built_in(
        "ctr",
        ("deepfm", "deepfm:DeepFM", "paper", "Linear term, pairwise FM term and an MLP"),
        ("widedeep", "widedeep:WideDeep", "paper", "Linear term and an MLP"),
    ),
    "method": _built_in(
        "uncertainty",
        ("mc-dropout", "mc_dropout:McDropout", "paper", "Variance over passes with dropout on"),
        ("ensemble", "ensemble:Ensemble", "paper", "Variance over differently seeded networks"),
        ("ddu", "ddu:Ddu", "paper", "Feature density, a Gaussian per class"),
        ("sngp", "sngp:Sngp", "paper", "Posterior variance of a Gaussian-process head"),
        ("pru", "pru:Pru", "paper", "Feature density of the training rows with the lowest loss"),
        ("laplace", "laplace:Laplace", "beyond", "Logit variance under a Laplace posterior"),
        ("badge", "badge:Badge", "beyond", "Uncertain and diverse rows; active learning only"),
        ("random", "controls:Random", "control", "Seeded noise"),
        ("entropy", "controls:Entropy", "control", "Entropy of the probability"),
        ("margin", "controls:Margin", "control", "Nearness of the score to the click rate"),
        ("count", "controls:Count", "control", "Rarity of the row's rarest id"),
    ),
    "recommender": _built_in(
        "recommenders",
        ("safer2", "safer2:Safer2", "paper", "Smoothed CVaR matrix factorisation"),
        ("safer2pp", "safer2:Safer2pp", "paper", "SAFER2, a block of coordinates at a time"),
        ("ials", "ials:Ials", "paper", "Implicit alternating least squares"),
        ("ialspp", "ials:Ialspp", "paper", "iALS, a block of coordinates at a time"),
        ("erm-mf", "erm_mf:ErmMf", "paper", "SAFER2's loss, averaged over all users"),
        ("cvar-mf", "cvar_mf:CvarMf", "paper", "Unsmoothed CVaR by sub-gradient descent"),
        ("ease", "ease:Ease", "control", "Closed-form item-to-item regression"),
        ("popularity", "popularity:Popularity", "control", "The same popular items for everyone"),
    ),
}


def entries(kind: Kind) -> dict[str, Entry]:
    return _ENTRIES[kind]


def entry(kind: Kind, text: str) -> Entry:
    """The entry that an option string such as `pru:m=5` names."""
    name = text.partition(":")[0]
    if name not in entries(kind):
        raise unknown(kind, name, entries(kind))
    return entries(kind)[name]


def create(kind: Kind, text: str) -> Any:
    """The component that an option string such as `pru:m=5:ridge=1e-4` describes."""
    component = entry(kind, text).load()
    name, *pairs = text.split(":")
    values: dict[str, str] = {}
    for pair in pairs:
        key, _, value = pair.partition("=")
        key = key.replace("-", "_")
        if not value:
            raise RecbenchError(f"{text}: write each option as name=value, after a colon.")
        if key in values:
            raise RecbenchError(f"{text}: the option {key!r} is given twice.")
        values[key] = value
    return component.checked(name, values)


def identity(component: Component) -> dict[str, Any]:
    """What decides a component's results, for cache keys. A plug-in's source is part of it."""
    kind = type(component)
    described = {"class": kind.__qualname__, **component.model_dump(mode="json")}
    if not kind.__module__.startswith("recbench."):
        described["source"] = digest(Path(inspect.getfile(kind)).read_bytes().hex())
    return described
