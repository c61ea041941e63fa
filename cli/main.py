"""The entry point: logging, error reporting and the exit status."""

import copy
import gc
import logging
import os
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tvdeploy.runtime.errors import Parameter

BROKEN_PIPE_STATUS, USAGE_ERROR_STATUS, INTERRUPTED_STATUS = 1, 2, 130


def format_flag(parameter: Parameter) -> str:
    """Spell a parameter that an error refers to as a command-line flag."""
    flag = "--query" if parameter.name == "queries" else f"--{parameter.name.replace('_', '-')}"
    return (
        flag if parameter.value is None or parameter.value is True else f"{flag} {parameter.value}"
    )


class LogFormatter(logging.Formatter):
    """Spells errors' parameters as flags, and escapes control characters."""

    def format(self, record: logging.LogRecord) -> str:
        from tvdeploy.runtime.errors import TvdeployError
        from tvdeploy.runtime.terminal import escape_control_characters

        record = copy.copy(record)
        record.args = tuple(
            value.format_message(format_flag) if isinstance(value, TvdeployError) else value
            for value in record.args or ()
        )
        prefix = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        return prefix + escape_control_characters(record.getMessage())


def run_command(argv: list[str]) -> int:
    """Run one command, and return its exit status."""
    import typer

    from tvdeploy.runtime.errors import TvdeployError

    from .application import build_command_group
    from .commands import COMMAND_FUNCTIONS

    logger, handler = logging.getLogger("tvdeploy"), logging.StreamHandler()
    handler.setFormatter(LogFormatter())
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        group = build_command_group(COMMAND_FUNCTIONS.keys() & argv[:1] or COMMAND_FUNCTIONS)
        with group.make_context("tvdeploy", list(argv)) as context:
            group.invoke(context)
        return 0
    except typer.Exit as exit_request:
        return exit_request.exit_code
    except typer.TyperException as error:
        usage_error: Any = error
        usage_error.show()
    except BrokenPipeError:
        return BROKEN_PIPE_STATUS
    except TvdeployError as error:
        logger.error("%s", error)
    except MemoryError:
        logger.error("out of memory; close other programs, or pass a smaller input")
    except OSError as error:
        logger.error("%s", f"{error.filename}: {error.strerror}" if error.filename else error)
    finally:
        logger.removeHandler(handler)
        logger.propagate = True
    return USAGE_ERROR_STATUS


def main() -> None:
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    # NumPy does little work here, and its idle threads would spin on the networks' cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Beside another busy process, PyTorch's spinning threads slow training tenfold. The benchmarks
    # keep the default, which is the fastest for their PyTorch baselines on an idle machine.
    if sys.argv[1:2] != ["bench"]:
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    gc.set_threshold(50_000)  # Imports allocate many objects and no garbage.
    try:
        status = run_command(sys.argv[1:])
    except KeyboardInterrupt:
        status = INTERRUPTED_STATUS
    try:
        sys.stdout.flush()
    except OSError as error:
        # Otherwise the interpreter would flush again at exit, and print a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            status = status or BROKEN_PIPE_STATUS
        else:
            print(f"error: cannot write the output: {error.strerror}", file=sys.stderr)
            status = USAGE_ERROR_STATUS
    if "torch" not in sys.modules:  # Triton would report frozen objects as leaks.
        gc.freeze()  # Skips the final collection.
    sys.exit(status)
