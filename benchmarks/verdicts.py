"""Count false alarms on healthy exports, and misses and wrong places among planted faults.

Exports that FOLDER lacks are made first, which takes torch, onnxscript, transformers, scikit-learn,
skl2onnx and onnxruntime: install them in an environment of their own, and give it as
--export-python. Without that option, what FOLDER holds is judged.
docs/benchmarks.md gives the criteria.
"""

import argparse
import json
import os
import random
import shlex
import subprocess
import sys
from collections import Counter, defaultdict
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", HF_HUB_OFFLINE="1")

import numpy as np
import onnx
from harness import header, row
from zoo import faults, oracle, places

import onnx_inspect as oi

HEALTHY = "run", "compare", "expected", "simplify", "fused", "int8"
PLANTED = "planted-other", "planted-expected"
OUTCOMES = "right", "false alarm", "miss", "wrong place", "unchecked", "left out"
LEAST_RIGHT = 0.95


class Tally:
    def __init__(self):
        self.counts = defaultdict(Counter)

    def add(self, outcome, check, subject, detail="", command=()):
        self.counts[check][outcome] += 1
        if outcome != "right":
            again = f"  $ {shlex.join(['onnx-inspect', *map(str, command)])}" if command else ""
            detail = " ".join(detail.split())[:400]
            print(f"{outcome}: {check}, {subject}: {detail}{again}", flush=True)

    def total(self, checks):
        return sum((self.counts[check] for check in checks), Counter())

    def show(self, checks):
        print()
        header("check", *OUTCOMES)
        for check in checks:
            row(check, *(self.counts[check][outcome] for outcome in OUTCOMES))

    def passes(self):
        healthy, planted = self.total(HEALTHY), self.total(PLANTED)
        misses = planted["miss"] + planted["unchecked"]
        print(
            f"\nOf {healthy.total() - healthy['left out']} healthy checks, "
            f"{healthy['false alarm']} are false alarms and {healthy['unchecked']} unchecked. "
            f"Of {planted.total()} on planted faults, {misses} miss and "
            f"{planted['right']} name the right place."
        )
        is_placed = planted["right"] >= LEAST_RIGHT * planted.total()
        was_judged = healthy["right"] + planted["right"] > 0
        return was_judged and is_placed and not healthy["false alarm"] and not misses


def jobs(folder, other):
    """Each check's call, and the command that does the same. `other` is a second model."""
    model, inputs = folder / "model.onnx", folder / "inputs.npz"
    saved, given = folder / "expected.npz", ["--inputs", inputs]
    rewrite = ["rewrite", model, *given, "-o", folder / "simplified.onnx"]

    def against_saved(path):
        command = ["compare", path, *given, "--expected", saved]
        return lambda: oi.check_expected(oi.open(path, inputs), saved), command

    def against(path):
        command = ["compare", model, path, *given]
        return lambda: oi.compare_models(oi.open(model, inputs), path), command

    return {
        "run": (lambda: oi.diagnose(oi.open(model)), ["run", model]),
        "compare": (lambda: oi.compare(oi.open(model, inputs)), ["compare", model, *given]),
        "expected": against_saved(model),
        "simplify": (lambda: oi.apply_passes(oi.open(model, inputs)), rewrite),
        "fused": against(folder / "fused.onnx"),
        "int8": against(folder / "int8.onnx"),
        "planted-other": against(other),
        "planted-expected": against_saved(other),
    }


def described(finding):
    return f"{finding.title} (causes: {', '.join(finding.causes) or 'none'}): {finding.message}"


def on_healthy(call):
    try:
        report = call()
    except Exception as exception:
        return "false alarm", oracle.in_brief(exception)
    if report.faults:
        return "false alarm", described(report.faults[0])
    return ("unchecked", report.unchecked) if report.unchecked else ("right", "")


def on_planted(call, objection_to):
    try:
        report = call()
    except Exception as exception:
        return "miss", oracle.in_brief(exception)
    if report.faults:
        objection = objection_to(report.faults[0])
        if objection:
            return "wrong place", f"{objection}; {described(report.faults[0])}"
        return "right", ""
    if report.unchecked:
        return "unchecked", report.unchecked
    return "miss", "; ".join(["OK", *map(described, report.findings)])


def judge_planted(folder, args, tally):
    model, inputs = onnx.load(folder / "model.onnx"), dict(np.load(folder / "inputs.npz"))
    values = oracle.values(model, inputs)
    held = places.holders(dict(np.load(folder / "expected.npz")), values)
    sites = [faults.Site(node, model, values) for node in model.graph.node]
    seed, count = f"{args.seed} {folder.name}", 0
    for kind in random.Random(seed).sample(faults.KINDS, len(faults.KINDS)):
        if count == args.faults:
            break
        fault = faults.plant(kind, sites, model, inputs, random.Random(seed + kind.__name__))
        if not fault:
            continue
        count += 1
        path = folder / "planted" / f"{kind.__name__}_{args.seed}.onnx"
        path.parent.mkdir(exist_ok=True)
        onnx.save(fault.model, path)
        criteria = {
            "planted-other": partial(places.against_model, fault=fault),
            "planted-expected": partial(
                places.against_saved, fault=fault, inputs=inputs, values=values, held=held
            ),
        }
        subject = f"{folder.name}, {kind.__name__} at {fault.blamed[0]} moves {fault.effect:.1e}"
        for check in (check for check in PLANTED if check in args.checks):
            call, command = jobs(folder, path)[check]
            outcome, detail = on_planted(call, criteria[check])
            tally.add(outcome, check, subject, detail, command)
    return count


def judge(folder, args, tally):
    left_out = json.loads((folder / "left_out.json").read_text())
    for check in (check for check in HEALTHY if check in args.checks):
        if reason := left_out.get("model") or left_out.get(check):
            tally.add("left out", check, folder.name, reason)
        else:
            call, command = jobs(folder, None)[check]
            outcome, detail = on_healthy(call)
            tally.add(outcome, check, folder.name, detail, command)
    if "model" not in left_out and set(PLANTED) & set(args.checks):
        count = judge_planted(folder, args, tally)
        if count < args.faults:
            print(f"note: only {count} kinds of fault suit {folder.name}")


def arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the cache, with a folder for each export")
    parser.add_argument("names", nargs="*", default=["*"], help="such as 'bert-*' or '*-sklearn'")
    parser.add_argument("--checks", nargs="+", choices=HEALTHY + PLANTED, default=HEALTHY + PLANTED)
    parser.add_argument("--faults", type=int, default=3, help="kinds to plant in each export")
    parser.add_argument("--seed", type=int, default=0, help="for the planted faults")
    parser.add_argument("--export-python", help="an interpreter that has the frameworks")
    return parser.parse_args()


def main():
    args, tally = arguments(), Tally()
    if args.export_python:
        command = [args.export_python, "-m", "zoo.export", args.folder, *args.names]
        subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": Path(__file__).parent})
    folders = sorted(file.parent for file in args.folder.glob("*/left_out.json"))
    folders = [f for f in folders if any(fnmatch(f.name, pattern) for pattern in args.names)]
    if not folders:
        sys.exit(f"{args.folder} has no such export; --export-python makes them")
    for folder in folders:
        judge(folder, args, tally)
    tally.show(args.checks)
    sys.exit(0 if tally.passes() else 1)


if __name__ == "__main__":
    main()
