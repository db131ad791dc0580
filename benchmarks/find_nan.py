"""The wall time of finding a NaN in MiniLM on 1x128 tokens, against Polygraphy.

The NaN comes from a negative epsilon before the last Sqrt but one. Install polygraphy and
onnxruntime in an environment of their own, and put its `polygraphy` on the PATH.
"""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
from harness import header, measured, model_folders, row
from planted_faults import negative_epsilons

TOKENS = (1, 128)
REPEATS = 5
# Polygraphy reads inputs in this way without a conversion step of its own.
LOADER = "import numpy\ndef load_data():\n    yield dict(numpy.load({!r}))\n"


def main():
    [folder] = [folder for folder in model_folders(__doc__) if folder.name == "minilm"]
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    original = onnx.load(folder / "model.onnx")
    plant = list(negative_epsilons(original))[-2]
    with tempfile.TemporaryDirectory() as scratch:
        model, inputs, loader = (Path(scratch, n) for n in ("nan.onnx", "inputs.npz", "loader.py"))
        onnx.save(plant.into(original), model)
        ids = np.random.default_rng(0).integers(1000, 30000, TOKENS)
        np.savez(inputs, input_ids=ids, attention_mask=np.ones_like(ids), token_type_ids=0 * ids)
        loader.write_text(LOADER.format(str(inputs)))
        ours = ["onnx-inspect", "run", model, "--inputs", inputs]
        theirs = ["polygraphy", "run", model, "--onnxrt", "--onnx-outputs", "*", "--validate"]
        theirs += ["--data-loader-script", loader]

        report = json.loads(subprocess.run([*ours, "--json"], capture_output=True).stdout)
        assert report["findings"][0]["node"] == plant.node
        said = [subprocess.run(c, capture_output=True, text=True).stdout for c in (ours, theirs)]
        assert "NaN Detected" in said[1]
        rounds = [[measured(c, statuses=(1,))[0] for c in (ours, theirs)] for _ in range(REPEATS)]
    seconds = np.median(rounds, axis=0)
    header("tool", "seconds, median", "ratio", "lines printed")
    for tool, time, text in zip(("onnx-inspect", "polygraphy"), seconds, said, strict=True):
        row(tool, f"{time:.2f}", f"{time / seconds[1]:.2f}", len(text.splitlines()))


if __name__ == "__main__":
    main()
