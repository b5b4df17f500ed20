"""The command line: run a command, and end every failure with one line and an exit code."""

import atexit
import gc
import os
import sys
import warnings
from collections.abc import Sequence
from functools import cache

import typer

from committee.cli.app import app
from committee.cli.flags import as_flag
from committee.cli.terminal import notify
from committee.io.option_names import options_spelled

_FAILED = 1
# A shell reports these for a program that SIGINT or SIGPIPE has ended.
_INTERRUPTED = 130
_CLOSED_PIPE = 141

_ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command in `arguments`, or in `sys.argv`, and return its exit code."""
    if arguments is None:
        # The process is ours. Searching the imported libraries for garbage, while they load and
        # again at exit, would take a tenth of a short command's time.
        gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    try:
        with warnings.catch_warnings(), options_spelled(as_flag):
            notify_once = cache(notify)  # Otherwise each fold would repeat a warning.
            warnings.showwarning = lambda message, *_: notify_once("Warning", str(message))
            command = typer.main.get_command(app)
            with command.make_context("committee", arguments or ["--help"]) as context:
                command.invoke(context)
        sys.stdout.flush()
    except typer.Exit as stop:
        return stop.exit_code
    except typer.TyperException as error:
        notify("Error", f"{error.format_message()} See --help.")
        return error.exit_code
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        # Python flushes standard output again at exit, which must not fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _CLOSED_PIPE
    except Exception as error:
        if os.environ.get("COMMITTEE_TRACEBACK"):
            raise
        notify("Error", _describe(error))
        return _FAILED
    return 0


def _describe(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "Out of memory. Use fewer rows or columns, or a smaller model."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    if isinstance(error, OSError | ValueError | TypeError | ImportError):
        return str(error)
    return (
        f"{type(error).__name__}: {error}. Check the model file and any --set. "
        "COMMITTEE_TRACEBACK=1 shows where it arose."
    )
