"""`onnx-inspect compare`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import click

from onnx_inspect.cli.options import PATH, Opener, json_option, session_options
from onnx_inspect.errors import InspectError
from onnx_inspect.ops.traits import CONTROL_FLOW
from onnx_inspect.text import counted, listed

if TYPE_CHECKING:
    from onnx_inspect.analysis.compare.report import CompareReport, NodeComparison, OutputComparison
    from onnx_inspect.cli.output import Blocks
    from onnx_inspect.tensors.difference import Difference

_ROWS = 4


@click.command("compare")
@session_options
@click.argument("other", type=PATH, required=False)
@click.option("--provider", metavar="NAME", help="cpu (the default), cuda, webgpu, or another.")
@click.option(
    "--provider-option",
    "provider_options",
    metavar="KEY=VALUE",
    multiple=True,
    help="An option of the provider, such as use_tf32=0. Repeatable.",
)
@click.option("--runtime-python", metavar="PATH", help="The Python whose onnxruntime to use.")
@click.option("--expected", type=PATH, help="Values saved from the source framework.")
@click.option("--rtol", type=click.FloatRange(0), help="Allowed share of each tensor's scale.")
@click.option("--atol", type=click.FloatRange(0), help="Allowed absolute difference.")
@click.option(
    "--timeout", type=float, metavar="SECONDS", help="When a run of onnxruntime counts as a hang."
)
@json_option
def command(
    opener: Opener,
    other: Path | None,
    provider: str | None,
    provider_options: tuple[str, ...],
    runtime_python: str | None,
    expected: Path | None,
    rtol: float | None,
    atol: float | None,
    timeout: float | None,
    as_json: bool,
) -> int:
    """Compare NumPy with onnxruntime, node by node, or MODEL with an OTHER model."""
    from onnx_inspect.api.comparing import compare
    from onnx_inspect.api.matching import compare_models
    from onnx_inspect.cli.matching import describe_models
    from onnx_inspect.cli.output import answer

    if other:
        if provider or provider_options or runtime_python or expected or timeout:
            raise InspectError(
                "two models are compared in NumPy, so --provider, --provider-option, "
                "--runtime-python, --expected and --timeout take only one model"
            )
        return answer(
            lambda: compare_models(opener(), other, rtol=rtol, atol=atol), describe_models, as_json
        )
    options = parse_provider_options(provider_options)

    def work() -> "CompareReport":
        return compare(
            opener(),
            provider=provider or "cpu",
            provider_options=options,
            runtime_python=runtime_python,
            expected=expected,
            rtol=rtol,
            atol=atol,
            timeout=timeout,
        )

    return answer(work, describe, as_json)


def parse_provider_options(texts: tuple[str, ...]) -> dict[str, str]:
    options = {}
    for text in texts:
        key, equals, value = text.partition("=")
        if not key or not equals:
            raise InspectError(f"the provider option '{text}' is not of the form KEY=VALUE")
        options[key.strip()] = value.strip()
    return options


def describe(report: "CompareReport") -> "Blocks":
    from onnx_inspect.cli.matching import describe_expected
    from onnx_inspect.cli.output import findings, notes, verdict

    checked = sum(row.introduced is not None for row in report.nodes.values())
    clean = f"onnxruntime {report.runtime} agrees with NumPy at {counted(checked, 'node')}"
    source = "" if report.expected else "; the source framework was not checked (see --expected)"
    if all(finding.kind != "optimizer" for finding in report.findings):
        clean += ", and no optimizer was found at fault"
    yield verdict(report, clean + source)
    yield from findings(report.findings)
    if report.expected:
        yield from describe_expected(report.expected)
    yield from _errors(report)
    yield from _placement(report)
    yield from notes(report.notes)


def _errors(report: "CompareReport") -> "Blocks":
    from onnx_inspect.cli.output import heading, more, table

    if report.outputs:
        yield from heading("Outputs, as a share of their scale")
        outputs = sorted(report.outputs, key=_largest_share, reverse=True)
        yield table(
            (
                (o.name, _share(o.unoptimized), _share(o.optimized), _share(o.noise))
                for o in outputs[:_ROWS]
            ),
            ("output", "against NumPy", "when optimized", "noise floor"),
        )
        yield from more(len(outputs) - _ROWS)
    if ranked := report.ranked[:_ROWS]:
        yield from heading("Nodes that introduce the most error")
        yield table(map(_node_row, ranked), ("node", "op", "introduced", "inherited", ""))


def _largest_share(output: "OutputComparison") -> float:
    return max((d.relative for d in (output.unoptimized, output.optimized) if d), default=0.0)


def _node_row(row: "NodeComparison") -> tuple[str, ...]:
    said = row.status if row.status == "mismatch" else row.remark or row.status
    return row.node, row.op, _share(row.introduced), _share(row.inherited), said


def _share(found: "Difference | None") -> str:
    if found is None:
        return "-"
    if found.clash:
        return "shape or type"
    if found.discrete and found.differing:
        return f"{found.differing:,} of {found.size:,}"
    return f"{found.relative:.2g}"


def _placement(report: "CompareReport") -> "Blocks":
    from onnx_inspect.cli.output import heading, line
    from onnx_inspect.runtime.providers import CPU

    if not report.placement:
        return
    places = (f"{counted(count, 'node')} on {name}" for name, count in report.placement.items())
    yield from heading(f"Ran {listed(places)}")
    if left := report.left_on_cpu:
        ops = Counter(row.op for row in left).most_common()
        names = listed((row.node for row in left), 3)
        yield line(f"  Left on the CPU: {listed((f'{n} {op}' for op, n in ops), 6)} ({names})")
    plain = (row for row in report.nodes.values() if row.op not in CONTROL_FLOW)
    timed = sorted(plain, key=lambda row: -(row.seconds or 0))
    if slowest := [f"{row.node} {row.seconds * 1e3:,.2f} ms" for row in timed[:2] if row.seconds]:
        # A GPU works on after the call that onnxruntime times has returned.
        title = "Slowest" if report.provider == CPU else "Slowest to launch"
        yield line(f"  {title}: {listed(slowest)}")
