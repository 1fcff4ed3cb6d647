"""Fetching, checking and unpacking a named data set."""

import hashlib
import os
import re
import shutil
import zipfile
import zlib
from http import HTTPStatus
from pathlib import Path, PurePosixPath

import requests
from urllib3.util import Retry

from recbench import progress
from recbench.data.catalogue import DataSet, Download
from recbench.errors import RecbenchError
from recbench.store.files import require_disk

TIMEOUT_SECONDS = 30
CHUNK_BYTES = 2**16
RETRY = Retry(total=5, backoff_factor=0.25, status_forcelist=(408, 429, 500, 502, 503, 504))
MORE_DISK = "Free some space, or set RECBENCH_CACHE to a folder on a larger disk."


class _DamagedError(RecbenchError):
    """What arrived is not the data set, so there is nothing to go on from."""


def download(dataset: DataSet, folder: Path) -> None:
    """Put the data set's files in `folder`, only once all of them are whole.

    If the network fails, what has arrived stays beside `folder` for the next attempt to go on from.
    """
    scratch = folder.with_name(f".{folder.name}")
    scratch.mkdir(parents=True, exist_ok=True)
    for source in dataset.downloads:
        fetched = scratch / PurePosixPath(source.url).name
        url = _address(dataset, source)
        try:
            _retrieve(url, fetched)
        except RecbenchError:
            if not any(scratch.iterdir()):
                scratch.rmdir()
            raise
        try:
            _verify(fetched, "sha256", source.sha256)
            if fetched.name not in source.files:
                _unzip(fetched, source, scratch)
            for name, md5 in source.files.items():
                _verify(scratch / name, "md5", md5)
        except _DamagedError:
            shutil.rmtree(scratch)
            raise
    folder.mkdir(exist_ok=True)
    # Last the files that a partial copy also has, so that a killed run never looks like one.
    for name in [name for source in dataset.downloads for name in source.files]:
        (scratch / name).replace(folder / name)
    shutil.rmtree(scratch)


def _address(dataset: DataSet, source: Download) -> str:
    mirror = os.environ.get("RECBENCH_MIRROR")
    if not mirror:
        return source.url
    if not re.match("https?://", mirror):
        raise RecbenchError(
            "RECBENCH_MIRROR must begin with https:// or http://. For a folder, set RECBENCH_DATA."
        )
    return f"{mirror.rstrip('/')}/{dataset.name}/{PurePosixPath(source.url).name}"


def _retrieve(url: str, path: Path) -> None:
    """The count of attempts starts again whenever one has brought the file further."""
    retry, furthest = RETRY, _size(path)
    while True:
        try:
            return _append(url, path)
        except requests.RequestException as error:
            answer = error.response
            if _size(path) > furthest:
                retry, furthest = RETRY, _size(path)
            if retry.total and (answer is None or retry.is_retry("GET", answer.status_code)):
                retry = retry.increment("GET")
                retry.sleep()
                continue
            reason = type(error).__name__ if answer is None else f"HTTP {answer.status_code}"
            kept = " What has arrived is kept for the next try." if _size(path) else ""
            without_password = re.sub("//[^/]*@", "//", url)
            raise RecbenchError(
                f"Could not download {without_password} ({reason}).{kept}"
            ) from None


def _append(url: str, path: Path) -> None:
    """Ask for the bytes that `path` lacks."""
    start = _size(path)
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-"} if start else {})
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as answer:
        if start and answer.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # there are none
        answer.raise_for_status()
        # A server that cannot resume sends the whole file.
        start *= answer.status_code == HTTPStatus.PARTIAL_CONTENT
        job, rest = f"Downloading {path.name}", answer.raw.length_remaining or 0
        require_disk(path.parent, rest, job, MORE_DISK)
        with (
            progress.task(job, start + rest if rest else None) as advance,
            path.open("ab" if start else "wb") as file,
        ):
            advance(start)
            for chunk in answer.iter_content(CHUNK_BYTES):
                advance(file.write(chunk))


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _unzip(archive: Path, source: Download, folder: Path) -> None:
    """Only the expected files come out, under our own names, so no member can choose its path."""
    try:
        with zipfile.ZipFile(archive) as opened:
            members = {PurePosixPath(member.filename).name: member for member in opened.infolist()}
            if absent := [name for name in source.files if name not in members]:
                raise _DamagedError(f"{archive.name} does not hold {', '.join(absent)}.")
            needed = sum(members[name].file_size for name in source.files)
            require_disk(folder, needed, f"Unpacking {archive.name}", MORE_DISK)
            for name in progress.track(source.files, "Unpacking", len(source.files)):
                with opened.open(members[name]) as packed, (folder / name).open("wb") as file:
                    shutil.copyfileobj(packed, file)
    except (zipfile.BadZipFile, zlib.error, EOFError):
        raise _DamagedError(f"The download {archive.name} is not a whole zip archive.") from None


def _verify(path: Path, algorithm: str, expected: str | None) -> None:
    if expected is None:
        return
    with progress.task(f"Checking {path.name}"), path.open("rb") as file:
        found = hashlib.file_digest(file, algorithm).hexdigest()
    if found != expected:
        raise _DamagedError(
            f"The download's {path.name} has the wrong checksum ({algorithm} {found}, not "
            f"{expected}), so it was discarded."
        )
