"""The manual's commands and examples do what it says."""

import inspect
import pkgutil
import re
import shlex
from pathlib import Path

import pytest

import onnx_inspect
from onnx_inspect.cli import cli, main
from samples import ROOT, SAMPLES

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def rewritten(*options):
    assert main(["rewrite", "sample_models/conv_net.onnx", "-o", "out.onnx", *options]) == 0
    return onnx_inspect.info(onnx_inspect.open("out.onnx")).to_json()


@pytest.fixture
def in_a_clone(tmp_path, monkeypatch):
    (tmp_path / "sample_models").symlink_to(SAMPLES)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md", "docs/rewriting.md"])
def test_a_transcript(page, in_a_clone, capsys):
    """In a transcript, "..." stands for any text."""
    transcript = "".join(blocks(page, "console"))
    commands = re.findall(r"^\$ onnx-inspect (.*)\n((?:[^$].*\n)*)", transcript, re.M)
    assert len(commands) == transcript.count("$ ") > 0
    for command, shown in commands:
        assert main(shlex.split(command)) == shown.startswith("FAULT")
        pattern = ".*".join(map(re.escape, re.split(r"\n?\.\.\.\n?", shown)))
        assert re.fullmatch(pattern, printed := capsys.readouterr().out, re.S), printed


def test_the_python_example(in_a_clone):
    exec(blocks("docs/python.md", "python")[0], {})
    assert onnx_inspect.open("fixed.onnx").resume().reason == "finished"


def test_the_kernel_and_the_pass(in_a_clone):
    _, kernel, rule = blocks("docs/python.md", "python")
    Path("kernel.py").write_text(kernel)
    Path("rule.py").write_text(rule)
    assert main(["run", "sample_models/unknown_operator.onnx", "--kernels", "kernel.py"]) == 0
    assert "Relu" not in rewritten("--rules", "rule.py", "--passes", "expand-relu")["op_counts"]


def test_the_recipe(in_a_clone):
    Path("recipe.json").write_text(blocks("docs/rewriting.md", "json")[0])
    model = rewritten("--recipe", "recipe.json")
    assert model["op_counts"]["Gemm"] == model["inputs"][0]["shape"][0] == 1
    assert 19 in model["opsets"].values()


def test_the_public_names_are_listed_and_typed():
    page = (ROOT / "docs/python.md").read_text()
    for name in onnx_inspect.__all__:
        assert re.search(rf"`{name}[`(]", page), name
        if inspect.isfunction(function := getattr(onnx_inspect, name)):
            assert "return" in function.__annotations__


def test_no_module_hides_a_public_name():
    modules = {module.name for module in pkgutil.iter_modules(onnx_inspect.__path__)}
    assert modules.isdisjoint(onnx_inspect.__all__)


def test_every_option_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    options = [p.opts for command in cli.commands.values() for p in command.params]
    flags = {names[0] for names in options if names[0].startswith("-")}
    assert {flag for flag in flags if not re.search(rf"{flag}(?![\w-])", manual)} == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), anchor
