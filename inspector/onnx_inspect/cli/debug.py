"""`onnx-inspect debug`."""

import gc
import sys
from pathlib import Path

import click

from onnx_inspect.cli.options import PATH, Opener, session_options
from onnx_inspect.gc_pause import resume_collecting


@click.command("debug")
@session_options
@click.option("--rules", type=PATH, multiple=True, help="A Python file with your own passes.")
def command(opener: Opener, rules: tuple[Path, ...]) -> int:
    """Open a model in the debugger. Without a terminal, do what `run` does."""
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        return _run_instead(opener)
    from rich.console import Console

    # The file is opened first, so that a message about it stays in the terminal.
    with Console(stderr=True).status("Opening"):
        from onnx_inspect.api.rewriting import add_passes
        from onnx_inspect_tui.app import Inspector

        session = opener()
        if rules:
            add_passes(session, *rules)
        # The graph's rows live as long as the model, and collections that walk them stall keys.
        gc.disable()
        app = Inspector(session)
        gc.set_threshold(100_000)
        resume_collecting()
    sys.setswitchinterval(0.001)  # A key passes between threads, each time waiting for a busy one.
    app.run()
    return app.return_code or 0


def _run_instead(opener: Opener) -> int:
    from onnx_inspect.api.diagnosing import RunReport, diagnose
    from onnx_inspect.cli.output import answer
    from onnx_inspect.present.run import describe_run

    def work() -> RunReport:
        session = opener()
        print("onnx-inspect: no terminal, so doing what `run` does", file=sys.stderr)
        return diagnose(session)

    return answer(work, describe_run, as_json=False)
