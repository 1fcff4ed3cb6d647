"""Atomic writes, digests and room on disk."""

import hashlib
import json
import os
import shutil
import tempfile
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.filesize import decimal

from recbench.errors import RecbenchError, printable

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa


def open_bytes(path: Path, mode: str = "rb") -> "pa.NativeFile":
    """The one way to give pyarrow a file.

    Given a name as text, it takes `run-10:30` for a URI and rejects what is not UTF-8. Given a
    Python file, its threads may still hold some of the bytes as Python exits, which aborts.
    """
    import pyarrow as pa

    return pa.OSFile(os.fsencode(path), mode)


def digest(*parts: Any) -> str:
    """A short, stable name for JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]


def checksum(content: bytes) -> int:
    return zlib.crc32(content)


def array_digest(array: "np.ndarray") -> str:
    return hashlib.sha256(array.tobytes()).hexdigest()[:20]


def expand_home(path: os.PathLike[str] | str) -> Path:
    """Unlike `Path.expanduser`, it lets a name such as `~$log.csv` stand."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def real(path: Path) -> Path:
    """Absolute, with links followed. Unlike `Path.resolve`, it leaves a loop of links to `open`."""
    return Path(os.path.realpath(path))


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` once the block has written it whole.

    A link stays a link, and a file keeps its permissions. The scratch path is absolute, since
    pyarrow takes a relative one with a colon for a URI.
    """
    target = real(path)
    if target.exists() and not target.is_file():
        raise RecbenchError(f"{path} is a folder or a device, where a file must go.")
    target.parent.mkdir(parents=True, exist_ok=True)
    # The leading dot hides a killed run's leftovers from readers of Parquet folders.
    scratch = target.with_name(f".{uuid.uuid4().hex[:8]}.{path.name[-60:]}")
    try:
        if target.exists():
            scratch.touch(0o600)
        yield scratch
        sync(scratch)
        if target.exists():
            copy_access(target, scratch)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, printable(text).encode())


def sync(path: Path) -> None:
    with path.open("rb+") as written:
        os.fsync(written.fileno())


def copy_access(old: Path, new: Path) -> None:
    """Give `new` the permissions of `old` and, as far as this user may, its group and owner."""
    status = old.stat()
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(new, -1, status.st_gid)
            os.chown(new, status.st_uid, -1)
    shutil.copymode(old, new)


def require_writable(folder: Path, subject: str, remedy: str = "Choose another --out.") -> None:
    """Refuse a folder that cannot be made or written, leaving no trace of the attempt."""
    nearest = next(path for path in (real(folder), *real(folder).parents) if os.path.lexists(path))
    if nearest == real(folder) and nearest.is_file():
        raise RecbenchError(f"{subject} is a file. Name a folder.")
    if os.path.lexists(folder) and not folder.exists():
        raise RecbenchError(f"{subject} is a link to nothing. {remedy}")
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise RecbenchError(
            f"{subject} cannot be written: {nearest}: {error.strerror}. {remedy}"
        ) from None


def require_disk(folder: Path, needed_bytes: float, job: str, remedy: str) -> None:
    """Refuse, before it starts, a job whose files would not fit under `folder`."""
    folder = folder.absolute()
    free = shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.exists())).free
    if needed_bytes > free:
        raise RecbenchError(
            f"{job} needs about {decimal(int(needed_bytes))} of disk in {folder}, and "
            f"{decimal(free)} is free. {remedy}"
        )
