"""Where the sample models are."""

from pathlib import Path

ROOT = Path(__file__).parent.parent
SAMPLES = ROOT / "sample_models"


def sample(name):
    return SAMPLES / f"{name}.onnx"
