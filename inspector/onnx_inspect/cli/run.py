"""`onnx-inspect run`."""

import click

from onnx_inspect.cli.options import Opener, session_options


@click.command("run")
@session_options
def command(opener: Opener) -> int:
    raise NotImplementedError
