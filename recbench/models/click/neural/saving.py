"""Networks to and from safetensors files, and the cache that trains each network once."""

import json
from dataclasses import asdict
from pathlib import Path

from safetensors.torch import load_file, save

from recbench import registry
from recbench.data.clicks.encoder import Layout, Rows
from recbench.models.click.backbone import Backbone, Recipe
from recbench.models.click.neural.examples import seeded
from recbench.models.click.neural.network import Network
from recbench.models.click.neural.trainer import History, Trainer, initial_network
from recbench.runtime import Runtime
from recbench.store import cache
from recbench.store.files import digest
from recbench.version import VERSION


def save_network(network: Network, file: Path) -> None:
    # Written by Python, so that a full disk is an ordinary OSError.
    file.write_bytes(save({k: v.contiguous().cpu() for k, v in network.state_dict().items()}))


def load_network(
    file: Path, backbone: Backbone, recipe: Recipe, layout: Layout, device: str
) -> Network:
    with seeded(0):  # only so that building leaves the caller's random state alone
        network = backbone.build(layout, recipe)
    network.load_state_dict(load_file(file))
    return network.to(device)


def trained_network(
    backbone: Backbone, recipe: Recipe, train: Rows, valid: Rows, seed: int, runtime: Runtime
) -> tuple[Network, History]:
    """From the cache, or trained into it. `backbone` must be resolved."""

    def build(folder: Path) -> None:
        network = initial_network(backbone, recipe, train, seed)
        history = Trainer(network, backbone, recipe, train, runtime).fit(valid, seed)
        save_network(network, folder / "network.safetensors")
        (folder / "history.json").write_text(json.dumps(asdict(history)))

    setup = registry.identity(backbone.following(recipe)), asdict(recipe), asdict(runtime)
    folder = cache.entry("backbones", digest(VERSION, train.key, valid.key, seed, setup), build)
    file, layout = folder / "network.safetensors", train.encoder.layout
    history = History(**json.loads((folder / "history.json").read_text()))
    return load_network(file, backbone, recipe, layout, runtime.device), history
