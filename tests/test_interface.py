"""What programs depend on: names, signatures, flags, JSON keys, and the verdicts on the samples.

A snapshot may gain lines. Before one changes or goes, CHANGELOG.md needs the upgrade step.
"""

import dataclasses
import inspect
import json

import numpy as np
import pytest

import onnx_inspect as oi
from onnx_inspect.cli import cli, main
from samples import SAMPLES, sample

NAMES = sorted(path.stem for path in SAMPLES.glob("*.onnx"))


def signature(function):
    def plain(parameter):
        is_literal = isinstance(parameter.default, str | int | float | tuple | None)
        is_kept = is_literal or parameter.default is parameter.empty
        default = parameter.default if is_kept else ...
        return parameter.replace(annotation=parameter.empty, default=default)

    return str(inspect.Signature(list(map(plain, inspect.signature(function).parameters.values()))))


def members(kind):
    fields = (
        [field.name for field in dataclasses.fields(kind)]
        if hasattr(kind, "__dataclass_fields__")
        else []
    )
    own = {name: getattr(kind, name, None) for name in (*fields, *dir(kind))}
    return sorted(
        name + (signature(member) if inspect.isfunction(member) else "")
        for name, member in own.items()
        if not name.startswith("_") and not hasattr(Exception, name)
    )


def keys(value, path=""):
    """The path of each key, but for those that are a model's own names."""
    if isinstance(value, list):
        return {key for item in value for key in keys(item, path)}
    by_name = ("op_counts", "applied", "dims", "changes", "placement", "metadata", "opsets")
    if not isinstance(value, dict) or path.endswith(by_name):
        return {path}
    return {key for name, item in value.items() for key in keys(item, f"{path}.{name}")} | {path}


@pytest.fixture
def report(capsys):
    def run(*arguments):
        status = main([*map(str, arguments), "--json"])
        return status, json.loads(capsys.readouterr().out or "{}")

    return run


def test_public_names(snapshot):
    public = {name: getattr(oi, name) for name in oi.__all__}
    assert snapshot == {
        name: members(thing) if inspect.isclass(thing) else signature(thing)
        for name, thing in public.items()
    }


def test_flags(snapshot):
    assert snapshot == {
        name: sorted(" ".join(parameter.opts) for parameter in command.params)
        for name, command in cli.commands.items()
    }


def test_passes(snapshot):
    passes = oi.list_passes(oi.open(sample("conv_net"))).passes
    assert snapshot == sorted(f"{each.name}: {each.effect}" for each in passes)


def test_json_keys(report, tmp_path, snapshot):
    net, other, saved = sample("conv_net"), tmp_path / "other.onnx", tmp_path / "saved.npz"
    session = oi.open(net)
    np.savez(saved, **session.outputs())
    np.savez(tmp_path / "inputs.npz", **session.inputs)
    weight = max(session.revision.graph.initializers, key=lambda weight: weight.size)
    oi.set_constant(session, weight.name, (weight.array * 2).tolist())
    oi.export(session, other)
    commands = {
        "info": ["info", net],
        "run": ["run", sample("baked_length"), "--sweep"],
        "float16": ["run", sample("transformer_block"), "--float16"],
        "compare": ["compare", net, "--inputs", tmp_path / "inputs.npz", "--expected", saved],
        "two models": ["compare", net, other],
        "rewrite": ["rewrite", net, "-o", tmp_path / "out.onnx"],
        "list": ["rewrite", net, "--list"],
        "reduce": ["reduce", sample("nan_in_norm"), "-o", tmp_path / "small"],
    }
    found = {name: sorted(keys(report(*command)[1])) for name, command in commands.items()}
    assert all(len(each) > 3 for each in found.values())
    assert snapshot == found


@pytest.mark.parametrize("name", NAMES)
def test_verdicts(name, report, tmp_path, snapshot):
    def verdict(*arguments):
        status, answer = report(arguments[0], sample(name), *arguments[1:])
        findings = [
            f"{f['severity']} {f['kind']} at {f['node']} from {f['causes']}, fix {f.get('fix')}"
            for f in answer.get("findings", [])
        ]
        steps = answer.get("steps", []) if arguments[0] == "rewrite" else []
        checks = [step["check"]["verdict"] for step in steps if step["check"]]
        return [f"exit {status}", *findings, *checks]

    assert snapshot == {
        "info": verdict("info"),
        "run": verdict("run"),
        "sweep": verdict("run", "--sweep"),
        "compare": verdict("compare"),
        "itself": verdict("compare", sample(name)),
        "rewrite": verdict("rewrite", "-o", tmp_path / "out.onnx"),
    }
