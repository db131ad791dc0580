"""What a language model wrote."""

from onnx_inspect.api.generation import GenerationReport
from onnx_inspect.present.blocks import Blocks, Findings, Heading, table, verdict
from onnx_inspect.present.run import describe_run
from onnx_inspect.text import counted


def describe_generation(report: GenerationReport) -> Blocks:
    """The text comes before the tables, which are of the last run alone."""
    tokens = counted(len(report.tokens), "token")
    how = "carrying the cache" if report.pairs else "feeding the whole text for each"
    yield verdict(report, f"generated {tokens}, {how}")
    yield Findings(report.findings)
    yield Heading(f"Text, with {tokens} before the fault" if report.faults else "Text")
    yield table([line] for line in (report.prompt + report.text).split("\n"))
    _, _, *tables = describe_run(report.run)
    for block in tables:
        yield Heading(f"{block.text} of the last run") if isinstance(block, Heading) else block
