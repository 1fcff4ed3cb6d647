"""Gowalla, Yelp2018 and Amazon-Book, which come as ready splits."""

from pathlib import Path

from recbench.data.catalogue import DataSet
from recbench.data.interactions.ready import ReadySplit
from recbench.data.interactions.source import LogSource
from recbench.data.sets.completeness import log_info


def log(dataset: DataSet, folder: Path) -> LogSource:
    files = [folder / "train.txt", folder / "test.txt"]
    return ReadySplit("lightgcn", files).source(
        log_info(dataset, files, "The split is LightGCN's.")
    )
