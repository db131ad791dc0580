"""Makes screenshot.svg from the real program: python docs/screenshot.py FOLDER

The folder has MiniLM as model.onnx, with inputs.npz, as for the benchmarks.
"""

import asyncio
import re
import sys
from pathlib import Path

import onnx_inspect
from onnx_inspect_tui.app import Inspector

DOCS = Path(__file__).parent
# Run to the first block's attention weights, step past them, and show them as a heatmap.
KEYS = ["slash", *"layer.0/attention/self/Softmax", "enter", "t", "n", "up", "2"]


async def main(folder):
    app = Inspector(onnx_inspect.open(folder / "model.onnx", folder / "inputs.npz"))
    async with app.run_test(size=(140, 40)) as pilot:
        for key in KEYS:
            await pilot.press(key)
            await app.settled()
        await pilot.pause()
        picture = app.export_screenshot(title=f"onnx-inspect {folder.name}")
    # Rich would have each reader fetch a font.
    picture = re.sub(r"\s*@font-face \{.*?\}", "", picture, flags=re.DOTALL)
    picture = picture.replace("Fira Code,", "DejaVu Sans Mono, Menlo, Consolas,")
    (DOCS / "screenshot.svg").write_text(picture, encoding="utf-8")


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
