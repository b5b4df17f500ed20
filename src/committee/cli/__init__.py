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
from committee.cli.terminal import tell
from committee.io.option_names import options_spelled

FAILED, CLOSED_PIPE = 1, 141


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:
        # The process is ours. Searching the imported libraries for garbage, while they load and
        # again at exit, would take a tenth of a short command's time.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    try:
        with warnings.catch_warnings(), options_spelled(as_flag):
            tell_once = cache(tell)  # or each fold would repeat it
            warnings.showwarning = lambda message, *_: tell_once("Warning", str(message))
            with typer.main.get_command(app).make_context(
                "committee", arguments or ["--help"]
            ) as context:
                context.command.invoke(context)
        sys.stdout.flush()
    except typer.Exit as stop:
        return stop.exit_code
    except typer.TyperException as error:
        tell("Error", f"{error.format_message()} See --help.")
        return error.exit_code
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or exit flushes again
        return CLOSED_PIPE
    except Exception as error:
        if os.environ.get("COMMITTEE_TRACEBACK"):
            raise
        tell("Error", _describe(error))
        return FAILED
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
