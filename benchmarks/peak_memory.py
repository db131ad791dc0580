"""The peak resident memory of `rewrite`, whole process, over the size of the model's files.

It applies `simplify` with its checks, on generated inputs, and exports. The models are language
models of 650 MB from PyTorch's TorchScript exporter, each with embedded and with external weights:
GPT-2, and OPT-125M with random weights. The exporter does not fold OPT's constants, so `simplify`
transposes each of its matrices, while the originals are kept for the check and for undo.

    python benchmarks/peak_memory.py FOLDER --export    # Once. It needs torch and transformers.
    python benchmarks/peak_memory.py FOLDER
"""

import argparse
import tempfile
from pathlib import Path

from harness import header, measured, row


def export(model, folder, *, folds):
    import onnx
    import torch

    class Logits(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = model

        def forward(self, ids, mask):
            return self.model(input_ids=ids, attention_mask=mask, use_cache=False).logits

    embedded, external = (
        Path(f"{folder}_{form}", "model.onnx") for form in ("embedded", "external")
    )
    for path in (embedded, external):
        path.parent.mkdir(parents=True)
    ids, names = torch.arange(16)[None], ["input_ids", "attention_mask"]
    torch.onnx.export(
        Logits().eval(),
        (ids, torch.ones_like(ids)),
        embedded,
        input_names=names,
        dynamic_axes={name: {0: "batch", 1: "sequence"} for name in names},
        do_constant_folding=folds,
        dynamo=False,
    )
    onnx.save(onnx.load(embedded), external, save_as_external_data=True, location="model.onnx.data")


def export_all(folder):
    from transformers import GPT2LMHeadModel, OPTConfig, OPTForCausalLM

    gpt2 = GPT2LMHeadModel.from_pretrained("openai-community/gpt2", attn_implementation="eager")
    export(gpt2, folder / "gpt2", folds=True)
    opt = OPTForCausalLM(OPTConfig(tie_word_embeddings=False, attn_implementation="eager"))
    export(opt, folder / "opt", folds=False)


def measure(folder):
    header("model", "size", "peak", "ratio")
    for model in sorted(folder.glob("*/model.onnx")):
        size = sum(file.stat().st_size for file in model.parent.glob("model.onnx*"))
        with tempfile.TemporaryDirectory() as scratch:
            _, peak = measured(["onnx-inspect", "rewrite", model, "-o", Path(scratch, "out.onnx")])
        row(model.parent.name, f"{size / 1e6:.0f} MB", f"{peak / 1e6:.0f} MB", f"{peak / size:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds NAME/model.onnx")
    parser.add_argument("--export", action="store_true", help="write the models there")
    args = parser.parse_args()
    (export_all if args.export else measure)(args.folder)
