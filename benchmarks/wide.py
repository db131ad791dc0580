"""How time grows with the width of a model: each command at one width, and at ten times that.

A time is the least of three whole processes, start-up included, and the two widths take turns.
`rewrite` applies `simplify` with its checks, and `diff` compares a model with that result. Linear
work gives a ratio well under 10, since start-up does not grow, and quadratic work soon passes it.
"""

import argparse
import tempfile
from pathlib import Path

import onnx
from harness import header, measured, row

ROUNDS = 3
GROWTH = 10
COMMANDS = ("rewrite", "run", "info", "compare", "diff")


def each(pattern, count, separator=" "):
    """The pattern with each number in place of `#`, and the next one in place of `@`."""
    filled = (pattern.replace("#", str(i)).replace("@", str(i + 1)) for i in range(count))
    return separator.join(filled)


def listed(pattern, count):
    return each(pattern, count, ", ")


def inputs(n, batch=1):
    return f"""({listed(f"float[{batch},4] x#", n)}) => (float[{batch},{4 * n}] y) {{
        joined = Concat<axis = 1>({listed("x#", n)})  y = Identity(joined) }}"""


def batched_inputs(n):
    return inputs(n, "batch")


def unnamed_inputs(n):
    return inputs(n, "?")


def own_lengths(n):
    return f"""({listed("float[batch,length#] x#", n)}) => (float[batch,all] y) {{
        {each("v# = Identity(x#)", n)}  y = Concat<axis = 1>({listed("v#", n)}) }}"""


def prepared_inputs(n):
    return f"""({listed("float[batch,4] x#", n)}) => (float[batch,{4 * n}] y) {{
        {each("v# = Cast<to = 1>(x#)", n)}  y = Concat<axis = 1>({listed("v#", n)}) }}"""


def columns(n):
    return f"""({listed("float[batch,1] x#", n)}) => (float[batch,{n}] y)
        <{listed("int64[1] c# = {#}", n)}> {{ joined = Concat<axis = 1>({listed("x#", n)})
        {each("v# = Gather<axis = 1>(joined, c#)  w# = Tanh(v#)", n)}
        y = Concat<axis = 1>({listed("w#", n)}) }}"""


def measured_inputs(n):
    return f"""({listed("float[batch,length#] x#, int64[batch] x#_lengths", n)})
        => (float[batch,all] y, int64[batch] z) {{ joined = Concat<axis = 1>({listed("x#", n)})
        y = Identity(joined)  z = Max({listed("x#_lengths", n)}) }}"""


def siblings(n):
    return f"""(float[batch,4] x) => (float[batch,4] y) {{
        {each("v# = Relu(x)", n)}  y = Sum({listed("v#", n)}) }}"""


def joined_siblings(n):
    return f"""(float[batch,4] x) => (float[batch,{4 * n}] y) {{
        {each("v# = Relu(x)", n)}  y = Concat<axis = 1>({listed("v#", n)}) }}"""


def output_siblings(n):
    return f"""(float[batch,4] x) => ({listed("float[batch,4] y#", n)}) {{
        {each("y# = Relu(x)", n)} }}"""


def siblings_with_constants(n):
    return f"""(float[batch,4] x) => (float[batch,4] y) <{listed("float c# = {2}", n)}> {{
        {each("v# = Mul(x, c#)", n)}  y = Sum({listed("v#", n)}) }}"""


def readers(n):
    return f"""(float[batch,4] x) => (float[batch,4] y) {{ same = Identity(x)
        {each("v# = LeakyRelu<alpha = #.5>(same)", n)}  y = Sum({listed("v#", n)}) }}"""


def outputs(n):
    return f"""({listed("float[batch,4] x#", n)}) => ({listed("float[batch,4] y#", n)}) {{
        {each("v# = Tanh(x#)  y# = Identity(v#)", n)} }}"""


def split(n):
    return f"""(float[batch,{n}] x) => ({listed("float[batch,1] y#", n)}) {{
        {listed("v#", n)} = Split<axis = 1, num_outputs = {n}>(x)
        {each("y# = Identity(v#)", n)} }}"""


def initializers(n):
    weights = listed("float[2] c# = {#, 1}", n)
    return f"""(float[batch,2] v0) => (float[batch,2] v{n}) <{weights}> {{
        {each("d# = Neg(c#)  v@ = Max(v#, d#)", n)} }}"""


def defaults(n):
    """As in old exports: each initializer is an input too, and each value is declared."""
    weights, declared = listed("float[2] c# = {#, 1}", n), listed("float[batch,2] v@", n)
    return f"""(float[batch,2] v0, {listed("float[2] c#", n)}) => (float[batch,2] y)
        <{weights}, {declared}> {{ {each("v@ = Max(v#, c#)", n)}  y = Identity(v{n}) }}"""


def functions(n):
    function = """<domain: "local", opset_import: ["" : 18]>
        F# (a) => (b) { c = Identity(a)  b = Sin(c) }"""
    return f"""(float[batch,4] v0) => (float[batch,4] v{n}) {{ {each("v@ = local.F#(v#)", n)} }}
        {each(function, n)}"""


def arguments(n):
    return f"""({listed("float[batch,4] x#", n)}) => ({listed("float[batch,4] y#", n)}) {{
        {listed("y#", n)} = local.F({listed("x#", n)}) }}
        <domain: "local", opset_import: ["" : 18]> F ({listed("a#", n)}) => ({listed("b#", n)}) {{
        {each("c# = Sin(a#)  b# = Identity(c#)", n)} }}"""


def branches(n):
    branch = """v@ = If(flag) <
        then_branch = yes () => (float[batch,4] a#) { c# = Identity(v#)  a# = Sin(c#) },
        else_branch = no () => (float[batch,4] b#) { b# = Cos(v#) }>"""
    return f"(float[batch,4] v0, bool flag) => (float[batch,4] v{n}) {{ {each(branch, n)} }}"


# Each model, with the lesser of its widths.
MODELS = {
    inputs: 200,
    batched_inputs: 200,
    unnamed_inputs: 200,
    own_lengths: 200,
    prepared_inputs: 200,
    columns: 200,
    measured_inputs: 200,
    siblings: 500,
    joined_siblings: 500,
    output_siblings: 500,
    siblings_with_constants: 500,
    readers: 500,
    outputs: 200,
    split: 200,
    initializers: 500,
    defaults: 500,
    functions: 200,
    arguments: 200,
    branches: 200,
}


def write(model, width, folder):
    text = f'<ir_version: 10, opset_import: ["" : 18, "local" : 1]> wide {model(width)}'
    onnx.save(onnx.parser.parse_model(text), path := folder / f"{model.__name__}_{width}.onnx")
    return path


def command(name, path):
    simplified = path.with_suffix(".simplified.onnx")
    rewrite = ["onnx-inspect", "rewrite", path, "--passes", "simplify", "-o", simplified]
    if name != "diff":
        return rewrite if name == "rewrite" else ["onnx-inspect", name, path]
    if not simplified.exists():
        measured(rewrite)
    return ["onnx-inspect", "compare", path, simplified]


def growth(name, paths):
    rounds = [[measured(command(name, path))[0] for path in paths] for _ in range(ROUNDS)]
    narrow, wide = map(min, zip(*rounds, strict=True))
    return f"{wide:.1f} / {narrow:.1f} s = {wide / narrow:.1f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="of models. Default: all")
    parser.add_argument("--commands", nargs="+", choices=COMMANDS, default=COMMANDS)
    args = parser.parse_args()
    header("model", "widths", *args.commands)
    with tempfile.TemporaryDirectory() as scratch:
        for model, width in MODELS.items():
            if not args.names or model.__name__ in args.names:
                paths = [write(model, n, Path(scratch)) for n in (width, GROWTH * width)]
                ratios = [growth(name, paths) for name in args.commands]
                row(model.__name__, f"{GROWTH * width:,} / {width}", *ratios)
