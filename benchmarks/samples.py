"""Peak memory of `run --data --save-outputs` over 100 and over 1,000 samples."""

import sys
import tempfile
from pathlib import Path

from harness import header, measured, row

MODEL = """<ir_version: 10, opset_import: ["" : 18]>
    g (float[n,3,96,96] x) => (float[n,3,96,96] y) { h = Relu(x) y = Add(h, x) }"""
TABLE_MODEL = MODEL.replace("3,96,96", "200")
COUNTS = 100, 1000


def write(folder):
    """In a process of its own, since a child's peak counts from its parent's size."""
    import numpy as np
    import onnx
    from PIL import Image

    onnx.save(onnx.parser.parse_model(MODEL), folder / "images.onnx")
    onnx.save(onnx.parser.parse_model(TABLE_MODEL), folder / "table.onnx")
    for count in COUNTS:
        (folder / str(count)).mkdir()
        for number in range(count):
            Image.new("RGB", (96, 96), number).save(folder / f"{count}/{number}.png")
        np.savez_compressed(folder / f"{count}.npz", x=np.ones((count, 1, 3, 96, 96), "f4"))
        np.savetxt(folder / f"{count}.csv", np.ones((count, 200)), "%.8f", ",")


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        measured([sys.executable, __file__, name])
        header("data", *(f"{count:,} samples" for count in COUNTS))
        for model, suffix in (("images", ""), ("images", ".npz"), ("table", ".csv")):
            run = [sys.executable, "-c", "import onnx_inspect.cli as c; exit(c.main())", "run"]
            run += [folder / f"{model}.onnx", "--save-outputs", folder / "out.npz", "--data"]
            peaks = [measured([*run, folder / f"{count}{suffix}"])[1] for count in COUNTS]
            row(suffix or "folder", *(f"{peak / 2**20:.1f} MiB" for peak in peaks))


if __name__ == "__main__":
    write(Path(sys.argv[1])) if sys.argv[1:] else main()
