"""A table that is written in batches, and that a later run can take up where one stopped.

The batches go end to end into a hidden file, and each then gets a line of JSON in a journal. A
batch counts only if its checksum and that of its line hold, so a run may stop anywhere, and
nothing has to be synced before the end.
"""

import base64
import errno
import fcntl
import json
import os
import warnings
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from .atomic import check_target, naming_errors
from .output_formats import Format, join_parquet

FORMAT_VERSION = 1
#: Batches that differ in these can never be taken up, so the table starts afresh.
VERSIONS = {"the journal's format", "depstat's version"}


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


class ResumableTable:
    def __init__(self, path: Path, force: bool, inputs: Iterable[Path]) -> None:
        self._path, self._force, self._inputs = path, force, inputs
        self._format = Format.of(path)
        self._target = target = path.resolve()
        stem = f".{target.name[:40]}.{zlib.crc32(os.fsencode(target.name)):08x}"
        self._journal_path, self._batches_path, self._joined_path = (
            target.parent / f"{stem}.{kind}" for kind in ("journal", "partial", "joined.partial")
        )
        self._sizes: list[int] = []
        #: Whether the table has its name, though the run may have more to do.
        self.is_saved = False

    def _lock(self) -> None:
        """The system lifts the lock however the process ends."""
        busy = OSError(f"another run is writing {self._path}")
        try:
            fcntl.flock(self._journal, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise busy from None
        except OSError as error:
            if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP):
                raise
            doubt = f"the file system has no locks, so let no other run write {self._path}"
            warnings.warn(doubt, stacklevel=2)
        # Its holder may have finished, and removed it, since it was opened here.
        if not os.fstat(self._journal.fileno()).st_nlink:
            raise busy

    def _entries(self) -> Iterator[dict[str, Any]]:
        self._journal.seek(0)
        for line in self._journal:
            text = line.partition(b" ")[2].removesuffix(b"\n")
            if not text or line != _with_checksum(text):
                return
            yield json.loads(text, object_hook=_restored)

    def _log(self, entry: dict[str, Any]) -> None:
        self._journal.write(_with_checksum(json.dumps(entry, default=_plain).encode()))
        self._journal.flush()

    def _fits(self, header: dict[str, Any]) -> bool:
        entries = self._entries()
        stored = next(entries, {})
        changed = [key for key in header if stored.get(key) != header[key]]
        if not changed or not any(entries) or self._force:
            return not changed
        if VERSIONS.isdisjoint(changed):
            raise ValueError(
                f"an unfinished run of {self._path} differs from this one in {', '.join(changed)}; "
                "repeat its command to resume it, or pass --force to start afresh"
            )
        warnings.warn(
            f"another version of depstat began {self._path}; starting it afresh", stacklevel=2
        )
        # That run may have saved its table, and stopped before its plot.
        self._force = self._has_saved()
        return False

    def _has_saved(self) -> bool:
        stamp = _stamp(self._target)
        return bool(stamp) and any(entry.get("saved") == stamp for entry in self._entries())

    def _recover(self, replay: Callable[[Any], None]) -> None:
        """Keeps the batches up to the first that is not whole."""
        entries = self._entries()
        next(entries)
        end = self._journal.tell()
        for entry in entries:
            if "saved" in entry:
                end = self._journal.tell() if self.is_saved else end
                break
            if not self.is_saved:
                batch = self._batches.read(entry["size"])
                if (len(batch), zlib.crc32(batch)) != (entry["size"], entry["crc32"]):
                    break
            replay(entry["notes"])
            self._sizes.append(entry["size"])
            end = self._journal.tell()
        self._journal.seek(end)

    def _remove(self) -> None:
        for path in (self._joined_path, self._batches_path, self._journal_path):
            path.unlink(missing_ok=True)

    @contextmanager
    def opened(self, made_from: dict[str, Any], replay: Callable[[Any], None]) -> Iterator[None]:
        """Replays the notes of the batches that an earlier run left, if `made_from` is the same."""
        header = {"the journal's format": FORMAT_VERSION} | made_from
        if not self._journal_path.exists():
            check_target(self._path, self._force, self._inputs)
        with ExitStack() as files:
            with naming_errors(self._path):
                self._journal = files.enter_context(_open(self._journal_path))
            self._lock()
            if fits := self._fits(header):
                self.is_saved = self._has_saved()
            check_target(self._path, self._force or self.is_saved, self._inputs)
            is_resumed = False
            try:
                with naming_errors(self._path):
                    self._batches = files.enter_context(_open(self._batches_path))
                    if self._target.exists():
                        self._batches_path.chmod(self._target.stat().st_mode | 0o600)
                    self._journal.seek(0)
                    if fits:
                        is_resumed = True
                        self._recover(replay)
                        is_resumed = bool(self._sizes)
                    self._journal.truncate()
                    self._batches.truncate(
                        self._batches.seek(sum(self._sizes) * (not self.is_saved))
                    )
                    if not fits:
                        self._log(header)
                yield
            except BaseException as error:
                # Bad input has to change, and then these batches are of no use.
                if not is_resumed and (isinstance(error, ValueError) or not self._sizes):
                    self._remove()
                # Closing would try a failed write again, and hide its error.
                with suppress(OSError):
                    files.close()
                raise
            self._remove()

    def append(self, batch: bytes, notes: Any) -> None:
        """`notes` are plain data and flat arrays."""
        with naming_errors(self._path):
            self._batches.write(batch)
            self._batches.flush()
            self._log({"size": len(batch), "crc32": zlib.crc32(batch), "notes": notes})
        self._sizes.append(len(batch))

    def save(self) -> None:
        if self.is_saved:
            return
        whole = self._batches_path
        with naming_errors(self._path):
            if self._format.is_parquet:
                whole = self._joined_path
                self._batches.seek(0)
                with _open(whole) as file:
                    file.truncate()
                    join_parquet(map(self._batches.read, self._sizes), file, whole.parent)
                    file.flush()
                    os.fsync(file.fileno())
            else:
                os.fsync(self._batches.fileno())
            if self._target.exists():
                whole.chmod(self._target.stat().st_mode)
            self._log({"saved": _stamp(whole)})
        # Another program may have taken the name meanwhile.
        check_target(self._path, self._force, ())
        whole.replace(self._target)
        self.is_saved = True
