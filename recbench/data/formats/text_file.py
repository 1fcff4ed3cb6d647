"""A file's bytes and its text, whatever its name, compression and encoding."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from recbench.errors import RecbenchError
from recbench.store.files import open_bytes

SAMPLE_BYTES = 2**22
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
SIGNATURES = {"gzip": rb"\x1f\x8b", "bz2": rb"BZh\d1AY", "zstd": rb"\x28\xb5\x2f\xfd"}


def first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(16)


class TextFile:
    """A text file, compressed or not."""

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        self.path = path
        try:
            "".encode(encoding or "utf-8")
        except LookupError:
            raise RecbenchError(
                f"--encoding {encoding} is not a text encoding. Try latin-1, cp1252 or utf-16."
            ) from None
        self.encoding = codecs.lookup(encoding or "utf-8").name.removesuffix("-sig")
        # BigQuery compresses a file without saying so in its name.
        start = first_bytes(path)
        signed = (name for name, signature in SIGNATURES.items() if re.match(signature, start))
        self._compression = next(signed, COMPRESSIONS.get(path.suffix.lower()))

    @contextmanager
    def stream(self, raw: pa.NativeFile | None = None) -> Iterator[pa.NativeFile]:
        compression = self._compression
        stream = pa.input_stream(raw or open_bytes(self.path), compression)
        try:
            yield stream
        except UnicodeError:
            raise self.not_text() from None
        except OSError as error:
            if error.errno or not compression:
                raise
            raise RecbenchError(
                f"{self.path} is cut short, or is not a {compression} file ({error}). "
                "Copy or download it again."
            ) from None

    @contextmanager
    def text(self) -> Iterator[io.TextIOWrapper]:
        with self.stream() as stream:
            encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
            yield io.TextIOWrapper(stream, encoding, newline="")

    def lines(self) -> Iterator[str]:
        with self.text() as text:
            yield from text

    def first_line(self) -> str:
        line = next((line for line in self.lines() if line.strip()), "").strip("\r\n")
        if not line:
            raise RecbenchError(f"{self.path} is empty.")
        if "\0" in line:
            raise self.not_text()
        return line

    def estimated_lines(self) -> int:
        raw = open_bytes(self.path)
        with self.stream(raw) as stream:
            sample = stream.read(SAMPLE_BYTES)
            return round(max(sample.count(b"\n"), 1) * raw.size() / max(raw.tell(), 1))

    def not_text(self) -> RecbenchError:
        return RecbenchError(
            f"{self.path} is not {self.encoding.upper()} text. Name its encoding with --encoding, "
            "such as --encoding cp1252 or --encoding utf-16, or save it as UTF-8 CSV."
        )
