"""Gowalla, Yelp2018 and Amazon-Book, which come as ready splits."""

from pathlib import Path

from recbench.data.catalogue import DataSet
from recbench.data.sets.completeness import log_info
from recbench.data.sources import LogSource


def log(dataset: DataSet, folder: Path) -> LogSource:
    files = [folder / "train.txt", folder / "test.txt"]
    return LogSource(log_info(dataset, files, "The split is LightGCN's."), folder=folder)
