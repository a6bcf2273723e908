"""A table that is written in batches, and that a later run can take up where one stopped.

The batches go end to end into a hidden file, and each then gets a line of JSON in a journal. A
batch counts only if its checksum and that of its line hold, so a run may stop anywhere, and
nothing has to be synced before the end. The files are open only while they are written, so that
there can be thousands of tables.
"""

import base64
import errno
import fcntl
import json
import os
import resource
import warnings
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from .._runtime.version import __version__
from .atomic import check_target, naming_errors
from .output_formats import Format, join_parquet

#: Batches that differ in these are never taken up, so the table starts afresh.
VERSIONS = {"the journal's format": 3, "depstat's version": __version__}


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return {"dtype": value.dtype.str, "base64": base64.b64encode(value.tobytes()).decode()}
    return value.item()


def _restored(entry: dict[str, Any]) -> Any:
    if entry.keys() == {"dtype", "base64"}:
        return np.frombuffer(base64.b64decode(entry["base64"]), entry["dtype"])
    return entry


def _with_checksum(text: bytes) -> bytes:
    return b"%08x %b\n" % (zlib.crc32(text), text)


def _stamp(path: Path) -> list[int] | None:
    return [path.stat().st_size, path.stat().st_mtime_ns] if path.exists() else None


def _open(path: Path) -> BinaryIO:
    """To read and write. Its name can be foreseen, so it must not lead elsewhere."""
    return open(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666), "r+b")


def _entries(journal: BinaryIO) -> Iterator[dict[str, Any]]:
    journal.seek(0)
    for line in journal:
        text = line.partition(b" ")[2].removesuffix(b"\n")
        if not text or line != _with_checksum(text):
            return
        yield json.loads(text, object_hook=_restored)


class ResumableTable:
    def __init__(self, path: Path, force: bool, inputs: Iterable[Path]) -> None:
        self._path, self._force, self._inputs = path, force, inputs
        self._format = Format.of(path)
        self._target = target = path.resolve()
        stem = f".{target.name[:40]}.{zlib.crc32(os.fsencode(target.name)):08x}"
        self._journal, self._batches, self._joined = (
            target.parent / f"{stem}.{kind}" for kind in ("journal", "partial", "joined.partial")
        )
        self._sizes: list[int] = []
        #: The lengths that this run last gave its hidden files.
        self._ends = {self._journal: 0, self._batches: 0}
        #: Whether the table has its name, though the run may have more to do.
        self._is_saved = False
        #: Whether the file of that name is from an unfinished run, of any version.
        self.owns_target = False

    def _lock(self, journal: BinaryIO) -> None:
        """The system lifts the lock however the process ends."""
        busy = OSError(f"another run is writing {self._path}")
        try:
            fcntl.flock(journal, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise busy from None
        except OSError as error:
            if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP):
                raise
            doubt = f"the file system has no locks, so let no other run write {self._path}"
            warnings.warn(doubt, stacklevel=2)
        # Its holder may have finished, and removed it, since it was opened here.
        if not os.fstat(journal.fileno()).st_nlink:
            raise busy

    @contextmanager
    def _at_end(self, path: Path) -> Iterator[BinaryIO]:
        """The length shows another run where there is no lock."""
        with naming_errors(self._path), _open(path) as file:
            if file.seek(0, os.SEEK_END) != self._ends[path]:
                raise OSError(f"another program has changed the unfinished {self._path}")
            yield file

    def _extend(self, path: Path, content: bytes) -> None:
        with self._at_end(path) as file:
            self._ends[path] += file.write(content)

    def _log(self, entry: dict[str, Any]) -> None:
        self._extend(self._journal, _with_checksum(json.dumps(entry, default=_plain).encode()))

    def _fits(self, journal: BinaryIO, header: dict[str, Any]) -> bool:
        entries = _entries(journal)
        stored = next(entries, {})
        stored.pop("replaces", None)
        if stored == header or not any(entries) or self._force:
            return stored == header
        if stored.keys() == header.keys() and VERSIONS.items() <= stored.items():
            changed = ", ".join(key for key in header if stored[key] != header[key])
            raise ValueError(
                f"an unfinished run of {self._path} differs from this one in {changed}; "
                "repeat its command to resume it, or pass --force to start afresh"
            )
        warnings.warn(
            f"another version of depstat began {self._path}; starting it afresh", stacklevel=2
        )
        return False

    def _recover(self, journal: BinaryIO, replay: Callable[[Any], None]) -> None:
        """Keeps the batches up to the first that is not whole."""
        entries = _entries(journal)
        next(entries)
        self._ends[self._journal] = journal.tell()
        with _open(self._batches) as batches:
            for entry in entries:
                if "saved" not in entry:
                    if not self._is_saved:
                        batch = batches.read(entry["size"])
                        if (len(batch), zlib.crc32(batch)) != (entry["size"], entry["crc32"]):
                            break
                        self._ends[self._batches] += len(batch)
                    replay(entry["notes"])
                    self._sizes.append(entry["size"])
                elif not self._is_saved:
                    break
                self._ends[self._journal] = journal.tell()

    def _remove(self) -> None:
        for path in (self._joined, self._batches, self._journal):
            path.unlink(missing_ok=True)

    @contextmanager
    def opened(self, made_from: dict[str, Any], replay: Callable[[Any], None]) -> Iterator[None]:
        """Replays the notes of the batches that an earlier run left, if `made_from` is the same."""
        header = made_from | VERSIONS
        if not self._journal.exists():
            check_target(self._path, self._force, self._inputs)
        with naming_errors(self._path):
            journal = _open(self._journal)
        with journal:
            self._lock(journal)
            fits = self._fits(journal, header)
            # An earlier run may have saved the table, and stopped before its plot.
            if stamp := _stamp(self._target):
                saved = any(entry.get("saved") == stamp for entry in _entries(journal))
                self.owns_target = saved or next(_entries(journal), {}).get("replaces") == stamp
                self._is_saved = saved and fits
            check_target(self._path, self._force or self.owns_target, self._inputs)
            keeps = fits
            try:
                with naming_errors(self._path):
                    if fits:
                        self._recover(journal, replay)
                    keeps = bool(self._sizes) or self.owns_target
                    for path, end in self._ends.items():
                        with _open(path) as file:
                            file.truncate(end)
                    if stamp:
                        self._batches.chmod(self._target.stat().st_mode | 0o600)
                if not fits:
                    self._log(header | {"replaces": stamp if self.owns_target else None})
                # Locks may take half of the open files that this process is allowed.
                if 0 < resource.getrlimit(resource.RLIMIT_NOFILE)[0] < 2 * journal.fileno():
                    journal.close()
                yield
            except BaseException as error:
                # Bad input has to change, and then these batches are of no use.
                if not keeps and (isinstance(error, ValueError) or not self._sizes):
                    self._remove()
                raise
            self._remove()

    def append(self, batch: bytes, notes: Any) -> None:
        """`notes` are plain data and flat arrays."""
        self._extend(self._batches, batch)
        self._log({"size": len(batch), "crc32": zlib.crc32(batch), "notes": notes})
        self._sizes.append(len(batch))

    def save(self) -> None:
        if self._is_saved:
            return
        whole = self._joined if self._format.is_parquet else self._batches
        with self._at_end(self._batches) as batches, _open(whole) as file:
            if self._format.is_parquet:
                batches.seek(0)
                file.truncate()
                join_parquet(map(batches.read, self._sizes), file, whole.parent)
                file.flush()
            os.fsync(file.fileno())
            if self._target.exists():
                whole.chmod(self._target.stat().st_mode)
        self._log({"saved": _stamp(whole)})
        # Another program may have taken the name meanwhile.
        check_target(self._path, self._force or self.owns_target, ())
        whole.replace(self._target)
        self._is_saved = True
