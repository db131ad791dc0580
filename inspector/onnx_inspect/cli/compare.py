"""`onnx-inspect compare`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from onnx_inspect.cli.options import PATH, Opener, json_option, session_options
from onnx_inspect.errors import InspectError
from onnx_inspect.runtime.launcher import started_early

if TYPE_CHECKING:
    from onnx_inspect.analysis.compare.report import CompareReport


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
@click.option("--provider-library", metavar="PATH", help="The library of a plug-in provider.")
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
    provider_library: str | None,
    runtime_python: str | None,
    expected: Path | None,
    rtol: float | None,
    atol: float | None,
    timeout: float | None,
    as_json: bool,
) -> int:
    """Compare NumPy with onnxruntime, node by node, or MODEL with an OTHER model."""
    if other:
        from onnx_inspect.api.matching import compare_models
        from onnx_inspect.cli.output import answer
        from onnx_inspect.present.two_models import describe_models

        if (
            provider
            or provider_options
            or provider_library
            or runtime_python
            or expected
            or timeout
        ):
            raise InspectError(
                "two models are compared in NumPy, so --provider, --provider-option, "
                "--provider-library, --runtime-python, --expected and --timeout take only one model"
            )
        return answer(
            lambda: compare_models(opener(), other, rtol=rtol, atol=atol), describe_models, as_json
        )
    options = parse_provider_options(provider_options)

    def work() -> "CompareReport":
        from onnx_inspect.api.comparing import compare

        return compare(
            opener(),
            provider=provider or "cpu",
            provider_options=options,
            provider_library=provider_library,
            runtime_python=runtime_python,
            expected=expected,
            rtol=rtol,
            atol=atol,
            timeout=timeout,
        )

    with started_early(runtime_python):  # It gets ready while onnx is imported.
        from onnx_inspect.cli.output import answer
        from onnx_inspect.present.compare import describe_comparison

        return answer(work, describe_comparison, as_json)


def parse_provider_options(texts: tuple[str, ...]) -> dict[str, str]:
    options = {}
    for text in texts:
        key, equals, value = text.partition("=")
        if not key or not equals:
            raise InspectError(f"the provider option '{text}' is not of the form KEY=VALUE")
        options[key.strip()] = value.strip()
    return options
