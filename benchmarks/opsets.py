"""Convert PyTorch's exports down to opsets 13 and 11, and let onnx and onnxruntime judge them."""

import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
from harness import header, model_folders, row
from zoo import oracle

import onnx_inspect

OPSETS = (13, 11)
TOLERANCE = 1e-4  # Of each output's largest magnitude.


def outcome(folder, opset, expected, inputs):
    session = onnx_inspect.open(folder / "model.onnx")
    try:
        onnx_inspect.apply_passes(session, f"convert-opset={opset}", check=False)
    except onnx_inspect.InspectError as refusal:
        return f"refused: {refusal}"
    with tempfile.TemporaryDirectory() as scratch:
        onnx_inspect.export(session, path := Path(scratch, "model.onnx"), force=True)
        model = onnx.load(path)
    try:
        assert {entry.domain: entry.version for entry in model.opset_import}[""] == opset
        onnx.checker.check_model(model, full_check=True)
        for got, want in zip(oracle.outputs(model, inputs), expected, strict=True):
            assert (got.dtype, got.shape) == (want.dtype, want.shape)
            scale = np.abs(want[np.isfinite(want)]).max(initial=0) if want.dtype.kind == "f" else 0
            np.testing.assert_allclose(got, want, rtol=0, atol=TOLERANCE * scale)
    except Exception as error:
        return f"wrong: {' '.join(str(error).split())[:200]}"
    return "same"


def main():
    folders = [f for f in model_folders(__doc__) if f.name.endswith(("-dynamo", "-torchscript"))]
    header("export", *(f"opset {opset}" for opset in OPSETS))
    reached = Counter()
    for folder in folders:
        inputs = dict(np.load(folder / "inputs.npz"))
        expected = oracle.outputs(onnx.load(folder / "model.onnx"), inputs)
        outcomes = {opset: outcome(folder, opset, expected, inputs) for opset in OPSETS}
        reached.update(opset for opset, said in outcomes.items() if said == "same")
        row(folder.name, *outcomes.values())
    row(f"all {len(folders)}", *(reached[opset] for opset in OPSETS))


if __name__ == "__main__":
    main()
