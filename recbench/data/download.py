"""Fetching, checking and unpacking a named data set."""

import hashlib
import shutil
import zipfile
import zlib
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path, PurePosixPath

import pooch

from recbench import progress
from recbench.data.catalogue import DataSet, Download
from recbench.errors import RecbenchError
from recbench.store.files import require_disk

TIMEOUT_SECONDS = 30
MORE_DISK = "Free some space, or set RECBENCH_CACHE to a folder on a larger disk."


class _Bar(ExitStack):
    """recbench's progress bar, with the interface that pooch expects."""

    def __init__(self, name: str, folder: Path) -> None:
        super().__init__()
        self.total, self._name, self._folder = 0, name, folder
        self._advance: Callable[[float], None] | None = None

    def __bool__(self) -> bool:
        return True

    def update(self, amount: int) -> None:
        if self._advance is None:
            job = f"Downloading {self._name}"
            require_disk(self._folder, self.total, job, MORE_DISK)
            self._advance = self.enter_context(progress.task(job, self.total or None))
        self._advance(amount)

    def reset(self) -> None:
        self._advance = lambda amount: None


def download(dataset: DataSet, folder: Path) -> None:
    """Put the data set's files in `folder`, only once all of them are whole."""
    scratch = folder.with_name(f".{folder.name}")
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    try:
        for source in dataset.downloads:
            fetched = _retrieve(source, scratch)
            if fetched.name not in source.files:
                _unzip(fetched, source, scratch)
            for name, md5 in source.files.items():
                _verify(scratch / name, "md5", md5)
        folder.mkdir(exist_ok=True)
        # Last the files that a partial copy also has, so that a killed run never looks like one.
        for name in [name for source in dataset.downloads for name in source.files]:
            (scratch / name).replace(folder / name)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _retrieve(source: Download, folder: Path) -> Path:
    path = folder / PurePosixPath(source.url).name
    with _Bar(path.name, folder) as bar:
        downloader = pooch.HTTPDownloader(bar, chunk_size=2**20, timeout=TIMEOUT_SECONDS)
        try:
            downloader(source.url, str(path), None)
        except OSError as error:
            if error.errno:  # the disk's fault, not the network's
                raise
            answer = getattr(error, "response", None)
            reason = type(error).__name__ if answer is None else f"HTTP {answer.status_code}"
            raise RecbenchError(f"Could not download {source.url} ({reason}).") from None
    _verify(path, "sha256", source.sha256)
    return path


def _unzip(archive: Path, source: Download, folder: Path) -> None:
    """Only the expected files come out, under our own names, so no member can choose its path."""
    try:
        with zipfile.ZipFile(archive) as opened:
            members = {PurePosixPath(member.filename).name: member for member in opened.infolist()}
            if absent := [name for name in source.files if name not in members]:
                raise RecbenchError(f"{archive.name} does not hold {', '.join(absent)}.")
            needed = sum(members[name].file_size for name in source.files)
            require_disk(folder, needed, f"Unpacking {archive.name}", MORE_DISK)
            for name in progress.track(source.files, "Unpacking", len(source.files)):
                with opened.open(members[name]) as packed, (folder / name).open("wb") as file:
                    shutil.copyfileobj(packed, file)
    except (zipfile.BadZipFile, zlib.error, EOFError):
        raise RecbenchError(f"The download {archive.name} is not a whole zip archive.") from None


def _verify(path: Path, algorithm: str, expected: str | None) -> None:
    if expected is None:
        return
    with progress.task(f"Checking {path.name}"), path.open("rb") as file:
        found = hashlib.file_digest(file, algorithm).hexdigest()
    if found != expected:
        raise RecbenchError(
            f"The download's {path.name} has the wrong checksum ({algorithm} {found}, not "
            f"{expected}), so it was discarded."
        )
