"""`onnx-inspect rewrite`."""

import click

from onnx_inspect.cli.options import Opener, session_options


@click.command("rewrite")
@session_options
def command(opener: Opener) -> int:
    raise NotImplementedError
