"""`onnx-inspect debug`."""

import sys

import click

from onnx_inspect.cli import run
from onnx_inspect.cli.options import Opener, session_options


@click.command("debug")
@session_options
def command(opener: Opener) -> int:
    """Open a model in the debugger. Without a terminal, do what `run` does."""
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        return _run_instead(opener)
    from rich.console import Console

    # The file is opened first, so that a message about it stays in the terminal.
    with Console(stderr=True).status("Opening"):
        from onnx_inspect_tui.app import Inspector

        app = Inspector(opener())
    app.run()
    return app.return_code or 0


def _run_instead(opener: Opener) -> int:
    from onnx_inspect.api.diagnosing import RunReport, diagnose
    from onnx_inspect.cli.output import answer

    def work() -> RunReport:
        session = opener()
        print("onnx-inspect: no terminal, so doing what `run` does", file=sys.stderr)
        return diagnose(session)

    return answer(work, run.describe, as_json=False)
