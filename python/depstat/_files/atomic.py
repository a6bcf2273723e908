"""Writing files so that each is either complete or absent, and none is replaced unasked."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def naming_errors(path: Path) -> Iterator[None]:
    """The system's errors name `path`, and not a hidden file that stands in for it."""
    try:
        yield
    except OSError as error:
        if not error.errno:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error


def check_target(path: Path, force: bool, inputs: Iterable[Path]) -> None:
    if not path.exists():
        return
    if not path.is_file():
        raise ValueError(f"the output {path} is not a plain file; name a file to write")
    if any(source.exists() and path.samefile(source) for source in inputs):
        raise ValueError(f"the output {path} is also an input; choose another name")
    if not force:
        raise FileExistsError(f"{path} exists; pass --force to replace it")


def check_writable(path: Path, force: bool, inputs: Iterable[Path]) -> None:
    """For a file that is written after long work. This leaves nothing if the run is killed."""
    from tempfile import TemporaryFile

    check_target(path, force, inputs)
    with naming_errors(path):
        TemporaryFile(dir=path.resolve().parent).close()


@contextmanager
def atomic_file(
    path: Path, *, force: bool = False, inputs: Iterable[Path] = ()
) -> Iterator[BinaryIO]:
    """A hidden file that becomes `path` if the block ends well. Enter it before the work starts."""
    check_target(path, force, inputs)
    target = path.resolve()
    partial = target.with_name(f".{target.name[:40]}.{os.urandom(4).hex()}.partial")
    with naming_errors(path):
        file = partial.open("xb")
    try:
        if target.exists():
            partial.chmod(target.stat().st_mode)
        yield file
        with naming_errors(path):
            file.flush()
            os.fsync(file.fileno())
            file.close()
        # Another run may have taken the name meanwhile.
        check_target(path, force, ())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
        # Closing would try a failed write again, and hide its error.
        with suppress(OSError):
            file.close()
