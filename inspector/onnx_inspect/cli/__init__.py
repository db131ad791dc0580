"""The command line. Its modules import the engine inside functions, so `--help` is instant."""

import atexit
import gc
import io
import sys

import click

from onnx_inspect.cli import compare, debug, info, reduce, rewrite, run
from onnx_inspect.errors import InspectError, lack_of_memory
from onnx_inspect.files import exiting_on_signals
from onnx_inspect.memory import free_memory
from onnx_inspect.text import printable

_INTERRUPTED = 130
_HARDLY_ANY_MEMORY = 64 << 20
_OBJECTS_PER_COLLECTION = 50_000


class _Commands(click.Group):
    """`onnx-inspect MODEL` stands for `onnx-inspect debug MODEL`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args and args[0] not in (*self.commands, "--version", *ctx.help_option_names):
            args = ["debug", *args]
        return super().parse_args(ctx, args)


@click.group(
    cls=_Commands,
    commands=[m.command for m in (debug, info, run, compare, rewrite, reduce)],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    subcommand_metavar="[COMMAND] MODEL",
)
@click.version_option(package_name="onnx-inspect")
def cli() -> None:
    """A debugger for ONNX models. `onnx-inspect model.onnx` opens it on screen.

    Exit status: 0 no fault, 1 a fault was found, 2 the job could not be done.
    """


def main(args: list[str] | None = None) -> int:
    """Each command returns its exit status."""
    if args is None:
        _own_the_process()
    try:
        with exiting_on_signals():
            return int(cli.main(args, "onnx-inspect", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
    except InspectError as error:
        print(f"onnx-inspect: {printable(str(error))}", file=sys.stderr)
    except click.Abort:
        print("onnx-inspect: interrupted", file=sys.stderr)
        return _INTERRUPTED
    except Exception as error:
        # Without memory, an import, a thread and protobuf each fail in a way of their own.
        if not isinstance(error, MemoryError) and free_memory() > _HARDLY_ANY_MEMORY:
            raise
        print(f"onnx-inspect: {printable(lack_of_memory(error))}", file=sys.stderr)
    return 2


def _own_the_process() -> None:
    # Each collection, and the last one at exit, would walk all that was imported.
    gc.disable()  # Until the model is open.
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A model's names need not fit the locale.
        sys.stdout.reconfigure(errors="backslashreplace")
