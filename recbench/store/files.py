"""Atomic writes, digests and room on disk."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.filesize import decimal

from recbench.errors import RecbenchError

if TYPE_CHECKING:
    import numpy as np


def digest(*parts: Any) -> str:
    """A short, stable name for JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]


def array_digest(array: "np.ndarray") -> str:
    return hashlib.sha256(array.tobytes()).hexdigest()[:20]


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` once the block has written it whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # The leading dot hides a killed run's leftovers from readers of Parquet folders.
    scratch = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def require_disk(folder: Path, needed_bytes: float, job: str, remedy: str) -> None:
    """Refuse, before it starts, a job whose files would not fit under `folder`."""
    folder = folder.absolute()
    free = shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.exists())).free
    if needed_bytes > free:
        raise RecbenchError(
            f"{job} needs about {decimal(int(needed_bytes))} of disk in {folder}, and "
            f"{decimal(free)} is free. {remedy}"
        )
