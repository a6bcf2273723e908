"""The `depstat` command. Each subcommand is a module with `register` and `run`."""

import argparse
import atexit
import gc
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from .. import __version__
from .._runtime.native import core
from .._runtime.options import in_command
from .._runtime.resources import address_limit
from .console import say, warn
from .signals import stopping_on_signals

COMMANDS = ("test", "screen", "network", "compare", "permanova", "gwas", "fit")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        say(f"depstat: error: {message} (see {self.prog} --help)")
        sys.exit(2)


def _parser(argv: Sequence[str]) -> argparse.ArgumentParser:
    parser = _Parser(prog="depstat", description="Measure and test dependence in tables.")
    parser.add_argument("--version", action="version", version=f"depstat {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    # Importing only the one that runs saves a tenth of a short run.
    for name in argv[:1] if argv and argv[0] in COMMANDS else COMMANDS:
        module = import_module(f".{name}", __name__)
        command = commands.add_parser(
            name, help=module.__doc__, description=module.__doc__, allow_abbrev=False
        )
        module.register(command)
        command.set_defaults(run=module.run)
    return parser


def _describe(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return f"out of memory: {error}".removesuffix(": ")
    if isinstance(error, ValueError | TypeError | OSError) and str(error):
        return str(error)
    # A library that is denied memory or a thread may fail in any way.
    limit = address_limit()
    hint = f" (ulimit allows only {limit / 1e6:,.0f} MB of memory)" if limit else ""
    return (
        "" if isinstance(error, ImportError) else f"{type(error).__name__}: "
    ) + f"{error}{hint}"


def main(argv: Sequence[str] | None = None) -> int:
    # Writing to a stream that was closed must fail, and no output file may take its number.
    sys.stdout, sys.stderr = (
        stream or os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
        for stream in (sys.stdout, sys.stderr)
    )
    argv = sys.argv[1:] if argv is None else argv
    args = _parser(argv).parse_args(argv)
    # Collecting the libraries' objects at exit is an eighth of a short run.
    atexit.register(gc.freeze)
    if args.threads:
        # polars reads this when it is first imported, which is later.
        os.environ["POLARS_MAX_THREADS"] = str(min(args.threads, os.cpu_count() or 1))
    if address_limit():
        core.exit_on_abort("depstat: error: out of memory under ulimit\n")
    before, thresholds = in_command.set(True), gc.get_threshold()
    # Imports and lists of IDs would set off collections that find nothing.
    gc.set_threshold(200_000)
    try:
        with stopping_on_signals(), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: warn(str(message))
            args.run(args)
    except KeyboardInterrupt:
        say("depstat: interrupted")
        return 130
    except BrokenPipeError:
        return 141
    # A panic in polars is no Exception.
    except BaseException as error:
        if isinstance(error, SystemExit) or os.environ.get("DEPSTAT_TRACEBACK"):
            raise
        say(f"depstat: error: {_describe(error)}")
        return 1
    finally:
        in_command.reset(before)
        gc.set_threshold(*thresholds)
    return 0
