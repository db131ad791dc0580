"""What the benchmarks share: the models, processes of their own, and the table of results."""

import argparse
from pathlib import Path


def model_folders(description):
    """The folders named on the command line, each with model.onnx and inputs.npz."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path, help="holds NAME/model.onnx and NAME/inputs.npz")
    parser.add_argument("names", nargs="*", help="default: all")
    args = parser.parse_args()
    folders = sorted(file.parent for file in args.folder.glob("*/model.onnx"))
    return [folder for folder in folders if not args.names or folder.name in args.names]


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*titles):
    row(*titles)
    row(*["---"] * len(titles))
