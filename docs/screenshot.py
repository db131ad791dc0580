"""Makes screenshot.svg from the real program: python docs/screenshot.py"""

import asyncio
import re
from pathlib import Path

import onnx_inspect
from onnx_inspect_tui.app import Inspector

DOCS = Path(__file__).parent
MODEL = DOCS.parent / "sample_models" / "baked_length.onnx"


async def main():
    app = Inspector(onnx_inspect.open(MODEL))
    async with app.run_test(size=(136, 30)) as pilot:
        for key in ("c", "3"):  # Run to the fault, and show its input as a histogram.
            await pilot.press(key)
            await app.settled()
        await pilot.pause()
        picture = app.export_screenshot(title=f"onnx-inspect {MODEL.name}")
    # Rich would have each reader fetch a font.
    picture = re.sub(r"\s*@font-face \{.*?\}", "", picture, flags=re.DOTALL)
    picture = picture.replace("Fira Code,", "DejaVu Sans Mono, Menlo, Consolas,")
    (DOCS / "screenshot.svg").write_text(picture, encoding="utf-8")


if __name__ == "__main__":
    asyncio.run(main())
