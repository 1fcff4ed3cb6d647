"""`--data` and its flags to Interactions, split once and then opened from the cache."""

from pathlib import Path

from recbench import progress
from recbench.data.interactions.logs import find_log
from recbench.data.interactions.ready import read_ready_split
from recbench.data.interactions.split_log import Interactions
from recbench.data.spec import DataSpec
from recbench.splits.users import MILLION_SONG, MOVIELENS, split_by_user
from recbench.store import cache
from recbench.store.files import digest
from recbench.version import VERSION


def load_interactions(spec: DataSpec) -> Interactions:
    log = find_log(spec)
    minimum = MILLION_SONG if log.info.name == "msd" else MOVIELENS
    info = log.info.model_copy(update={"fingerprint": digest(log.info.fingerprint, minimum)})

    def build(folder: Path) -> None:
        with progress.task(f"Splitting {info.name}"):
            split = (
                read_ready_split(log.folder) if log.folder else split_by_user(*log.pairs(), minimum)
            )
            split.save(folder, info)

    key = digest(VERSION, info.model_dump())
    return Interactions(cache.entry("interactions", key, build))
