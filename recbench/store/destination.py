"""Writing to `--out` without losing anything: not a user's file, an input, or another study."""

import itertools
import json
import os
import re
import shutil
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from recbench import progress
from recbench.errors import RecbenchError, printable
from recbench.store import ownership
from recbench.store.files import real, require_writable, write_bytes, write_text
from recbench.store.openings import begins_as_output
from recbench.store.ownership import CELL_FOLDERS, LOCK, MANIFEST, STUDY_FILE, Study

Inputs = Iterable[Path | str | None]
"""What a command reads. None, and a name that is no path, are passed over."""

REPORT = (*ownership.TABLES, *ownership.FIGURES)
RUN = (*REPORT, *ownership.RECORDS, ownership.JOURNAL, *CELL_FOLDERS)
EVERYTHING = (*RUN, *ownership.COMMAND_OF, "tuning.json", "moons.png")


def check_folder(
    out: Path, inputs: Inputs = (), names: Sequence[str] = EVERYTHING, study: Study | None = None
) -> None:
    """Refuse, before any work, a folder where writing `names` would fail or lose something.

    A name may hold `*`. Nothing is changed.
    """
    require_writable(out, f"--out {out}")
    own, users = _still_ours(out, ownership.own_files(out)), []
    for name in (*names, LOCK, MANIFEST):
        users += [path for path in _named(out, name) if path.relative_to(out).as_posix() not in own]
    at_risk = [*users, *(out / name for name in own)]
    for source in _existing(inputs):
        if _is_among(source, at_risk) or any(_is_within(source, out / f) for f in CELL_FOLDERS):
            raise RecbenchError(
                f"Results in {out} would overwrite the input {source}. Choose another --out."
            )
        if _is_among(source, [out]) and _other_study(out, study):
            raise RecbenchError(
                f"Results in {out} would take the place of the input {source}. "
                "Choose another --out."
            )
        if _is_within(out, source) and _is_table(source):
            raise _inside(out, source)
    if users:
        raise _not_ours(users[0])


def check_file(out: Path, inputs: Inputs = ()) -> None:
    """A file that `--out` names may be replaced, unless it is an input or cannot be written."""
    if out.exists() and not out.is_file():
        raise RecbenchError(f"--out {out} is a folder or a device. Name a file.")
    for source in _existing(inputs):
        # The files of a folder may be links to files elsewhere.
        parts = source.rglob("*") if source.is_dir() else [source]
        if out.exists() and _is_among(out, parts):
            raise RecbenchError(
                f"--out {out} would overwrite the input {source}. Choose another name."
            )
        if _is_within(out, source) or _is_within(out.parent, source):
            raise _inside(out, source)
    if out.exists() and not os.access(out, os.W_OK):
        raise RecbenchError(f"--out {out} is read-only. Choose another name.")
    require_writable(real(out).parent, f"The folder of --out {out}")


@contextmanager
def claim(
    out: Path,
    study: Study | None = None,
    inputs: Inputs = (),
    overwrite: bool = False,
    names: Sequence[str] = EVERYTHING,
) -> Iterator[None]:
    """Check the folder and hold its lock. Another study in it is set aside, or deleted."""
    check_folder(out, inputs, names, study)
    out.mkdir(parents=True, exist_ok=True)
    with locked(out / LOCK, out):
        if other := _other_study(out, study):
            _clear(out, other, overwrite)
        if study is not None:
            # By this, a study that is killed before it has a run.json is still told from another.
            write_text(out / STUDY_FILE, json.dumps({"benchmark": study[0], "data": study[1]}))
        yield


@contextmanager
def locked(lock_file: Path, out: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout

    with ExitStack() as held:
        try:
            held.enter_context(FileLock(lock_file, timeout=0))
        except Timeout:
            raise RecbenchError(
                f"Another run is writing to {out}. Wait for it, or choose another --out."
            ) from None
        yield


def publish(folder: Path, files: Mapping[str, bytes], source: str = "") -> None:
    """Make these the folder's outputs, in place of earlier ones. `source` is for `is_current`."""
    own = _still_ours(folder, ownership.own_files(folder))
    for name in (*files, MANIFEST):
        if os.path.lexists(folder / name) and name not in own:
            raise _not_ours(folder / name)
    before = {n: crc for n, crc in ownership.read_manifest(folder)[1].items() if n in own}
    # Until every file is in place the manifest names the old and the new, and vouches for none.
    write_text(folder / MANIFEST, json.dumps(["", dict.fromkeys(files, 0) | before]))
    for name, content in files.items():
        write_bytes(folder / name, content)
    for name in before.keys() - files.keys():
        if _checksum(folder / name) == before[name]:  # otherwise someone has edited it
            (folder / name).unlink()
    checksums = {name: zlib.crc32(content) for name, content in files.items()}
    write_text(folder / MANIFEST, json.dumps([source, checksums]))


def is_current(folder: Path, source: str) -> bool:
    """Whether the folder's outputs were published from `source`, and are all whole."""
    made_from, checksums = ownership.read_manifest(folder)
    return bool(source) and (
        made_from == source and all(_checksum(folder / n) == c for n, c in checksums.items())
    )


def _still_ours(folder: Path, names: set[str]) -> set[str]:
    """Those of the folder's outputs that no file of the user's has been saved over."""
    checksums = ownership.read_manifest(folder)[1]
    return {
        name
        for name in names
        if begins_as_output(folder / name) or _checksum(folder / name) == checksums.get(name)
    }


def _other_study(out: Path, study: Study | None) -> Study | None:
    if study is None or (held := ownership.study_in(out)) is None:
        return None
    # run.json holds a name that is not UTF-8 in its printable form.
    return None if list(map(printable, held)) == list(map(printable, study)) else held


def _clear(out: Path, study: Study, overwrite: bool) -> None:
    # The files that name the study go last, so that what a killed command leaves is still known.
    own = _still_ours(out, ownership.study_files(out))
    names = sorted(own, key=lambda name: name in ("run.json", STUDY_FILE))
    what = " on ".join(filter(None, study))
    if overwrite or names == [STUDY_FILE]:
        for name in names:
            (out / name).unlink()
        if overwrite:
            progress.notice(f"Deleted the earlier study in {out}, {what}.")
    else:
        place = _fresh_place(out, study)
        _move(names, out, place)
        progress.warn(f"{out} held another study, {what}. It is now in {place}")
    for inner in CELL_FOLDERS:
        with suppress(OSError):  # the user's own files are in it
            (out / inner).rmdir()


def _fresh_place(out: Path, study: Study) -> Path:
    folder = real(out) if out.is_symlink() or out.name in ("", "..") else out
    label = re.sub(r"[^\w.-]+", "-", "-".join(filter(None, study)))[:40]
    stem = folder.parent / f"{folder.name[:40]}.{label}"
    # What lies beside a container's mounted folder vanishes with the container.
    if folder.is_mount() or not os.access(folder.parent, os.W_OK):
        stem = folder / f"earlier.{label}"
    places = (Path(f"{stem}.{number}") if number > 1 else stem for number in itertools.count(1))
    place = next(place for place in places if not os.path.lexists(place))
    place.mkdir()
    shutil.copymode(folder, place)
    return place


def _move(names: Sequence[str], old: Path, new: Path) -> None:
    """All of the files or, after an error or Ctrl-C, none."""
    with ExitStack() as undo:
        for name in names:
            if not (new / name).parent.exists():
                (new / name).parent.mkdir()
                shutil.copymode((old / name).parent, (new / name).parent)
            shutil.move(old / name, new / name)
            undo.callback(shutil.move, new / name, old / name)
        undo.pop_all()


def _named(out: Path, name: str) -> list[Path]:
    """What is in the folder under a name that a command writes."""
    if name in CELL_FOLDERS and (out / name).is_dir():
        require_writable(out / name, str(out / name))
        return [path for path in (out / name).iterdir() if ownership.CELL_FILE.fullmatch(path.name)]
    if "*" in name:
        return sorted(out.glob(name))
    return [out / name] if os.path.lexists(out / name) else []


def _existing(inputs: Inputs) -> list[Path]:
    return [Path(source) for source in inputs if source and Path(source).exists()]


def _is_among(path: Path, others: Iterable[Path]) -> bool:
    return any(other.exists() and path.samefile(other) for other in others)


def _is_within(path: Path, folder: Path) -> bool:
    return folder.is_dir() and _is_among(folder, (real(path), *real(path).parents))


def _is_table(folder: Path) -> bool:
    """Every file in a folder of parts is read as data. Not so in a run, or in a ready split."""
    names = "train", "train.*", "*.train", "*.train.*", "*.inter"
    named_files = itertools.chain.from_iterable(map(folder.glob, names))
    return not (ownership.holds_run(folder) or any(named_files))


def _inside(out: Path, source: Path) -> RecbenchError:
    return RecbenchError(
        f"--out {out} is inside the input {source}, and would overwrite it or become part of it. "
        "Choose another place."
    )


def _not_ours(path: Path) -> RecbenchError:
    return RecbenchError(
        f"recbench did not write {path}, and would overwrite it. Move it, or choose another --out."
    )


def _checksum(path: Path) -> int | None:
    return zlib.crc32(path.read_bytes()) if path.is_file() else None
