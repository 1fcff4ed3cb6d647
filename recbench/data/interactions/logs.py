"""`--data` and its flags to a source of user-item pairs."""

from functools import partial
from pathlib import Path

from recbench.data.formats import recbole
from recbench.data.formats.files import open_table, refuse_text_flags
from recbench.data.locate import locate
from recbench.data.sources import (
    LOWEST_LIKED_RATING,
    LogSource,
    allow_flags,
    digests,
    stream_pairs,
)
from recbench.data.spec import DataSpec
from recbench.errors import RecbenchError
from recbench.store.files import digest
from recbench.store.records import DataInfo

FLAGS = ("user", "item", "rating", "min_rating", "sep", "encoding")
# Each layout's files: the training file, then the others, of which one at least must be there.
READY_SPLITS = (
    ("train.csv", "validation_t[re].csv", "test_t[re].csv"),
    ("train.txt", "test.txt"),
    ("*.train.inter", "*.valid.inter", "*.test.inter"),
)


def find_log(spec: DataSpec) -> LogSource:
    if spec.source is None:
        allow_flags(spec, (), "it is for your own file, named with --data FILE")
    found = locate(spec.source, "log")
    if found.dataset is not None:
        allow_flags(spec, (), f"{found.name} is a data set whose columns are known")
        return found.read("log")
    for patterns in READY_SPLITS:
        train, *others = (sorted(found.path.glob(pattern)) for pattern in patterns)
        if train and any(others):
            allow_flags(spec, (), f"{found.path} is a ready split")
            files = [*train, *(file for group in others for file in group)]
            fingerprint = digest([file.name for file in files], digests(*files))
            return LogSource(DataInfo(name=found.name, fingerprint=fingerprint), folder=found.path)
    path = recbole.inter_file(found.path) or found.path
    if path.is_dir() and not any(path.glob("*.parquet")):
        raise RecbenchError(
            f"{path} holds no split in SAFER2's, LightGCN's or RecBole's layout. Name a file with "
            "--data FILE --user COL --item COL."
        )
    return _own_log(found.name, path, spec)


def _own_log(name: str, path: Path, spec: DataSpec) -> LogSource:
    allow_flags(spec, FLAGS, "it is for click logs")
    table = open_table(path, spec.sep, spec.encoding)
    refuse_text_flags([table], spec.sep, spec.encoding)
    user, item, rating = spec.user, spec.item, spec.rating
    if recbole.is_atomic(table):
        user, item = user or "user_id", item or "item_id"
        rating = rating or ("rating" if spec.min_rating is not None else None)
    if user is None or item is None:
        raise RecbenchError(
            f"Name the user and item columns of {path} with --user and --item. "
            + table.columns_found()
        )
    if spec.min_rating is not None and rating is None:
        raise RecbenchError("--min-rating needs the rating column: name it with --rating.")
    columns = [user, item, *filter(None, [rating])]
    if len(set(columns)) < len(columns):
        raise RecbenchError("--user, --item and --rating must name different columns.")
    table.require(*columns)
    lowest = LOWEST_LIKED_RATING if spec.min_rating is None else spec.min_rating
    info = DataInfo(
        name=name,
        fingerprint=digest(digests(table.path), columns, lowest, spec.sep, spec.encoding),
        notes=[f"Rows count if {rating} is {lowest:g} or more (--min-rating)."] if rating else [],
    )
    return LogSource(info, partial(stream_pairs, table, user, item, rating, lowest))
