"""The names that `onnx_inspect` offers. Programs depend on them, so none is ever taken away."""

from onnx_inspect.analysis.chunks import ChunkReport
from onnx_inspect.analysis.compare.report import CompareReport, NodeComparison, OutputComparison
from onnx_inspect.analysis.expected.report import ExpectedReport, SavedArray
from onnx_inspect.analysis.float16 import Float16Risk, Float16Risks
from onnx_inspect.analysis.overview import InfoReport
from onnx_inspect.analysis.two_models.report import ModelsReport
from onnx_inspect.api.answering import Answer, TopAnswers, answers, set_labels
from onnx_inspect.api.comparing import compare, providers
from onnx_inspect.api.dequantizing import dequantized
from onnx_inspect.api.diagnosing import RunReport, Trial, diagnose, explain
from onnx_inspect.api.experiments import (
    carry,
    check_chunks,
    evaluate,
    float16_risks,
    replace_value,
    set_inputs,
    undo_replacement,
)
from onnx_inspect.api.generation import GenerationReport, generate
from onnx_inspect.api.matching import check_expected, compare_models
from onnx_inspect.api.overview import info
from onnx_inspect.api.reducing import ReduceReport, reduce
from onnx_inspect.api.rewriting import (
    add_passes,
    apply_match,
    apply_passes,
    bypass_node,
    cut,
    delete_node,
    export,
    fix_dimension,
    jump,
    list_passes,
    mark_output,
    open_question,
    reconnect,
    redo,
    reload_and_replay,
    rename_node,
    rename_value,
    replay_recipe,
    save_recipe,
    set_attribute,
    set_constant,
    set_dimension,
    undo,
)
from onnx_inspect.api.saving import save_outputs, save_values
from onnx_inspect.errors import InspectError
from onnx_inspect.findings import Finding, Report
from onnx_inspect.inputs.request import ImageOptions
from onnx_inspect.ops.registry import user_kernel as kernel
from onnx_inspect.rewrite.engine.result import Match
from onnx_inspect.rewrite.engine.rule import rule
from onnx_inspect.rewrite.engine.splice import Declined
from onnx_inspect.rewrite.history import Entry
from onnx_inspect.rewrite.pass_list import PassList
from onnx_inspect.rewrite.steps import RewriteReport
from onnx_inspect.run.breakpoints import Breakpoint
from onnx_inspect.run.debugger import Stop
from onnx_inspect.session import Session, open
from onnx_inspect.tensors.difference import Difference

__all__ = [
    "Answer",
    "Breakpoint",
    "ChunkReport",
    "CompareReport",
    "Declined",
    "Difference",
    "Entry",
    "ExpectedReport",
    "Finding",
    "Float16Risk",
    "Float16Risks",
    "GenerationReport",
    "ImageOptions",
    "InfoReport",
    "InspectError",
    "Match",
    "ModelsReport",
    "NodeComparison",
    "OutputComparison",
    "PassList",
    "ReduceReport",
    "Report",
    "RewriteReport",
    "RunReport",
    "SavedArray",
    "Session",
    "Stop",
    "TopAnswers",
    "Trial",
    "add_passes",
    "answers",
    "apply_match",
    "apply_passes",
    "bypass_node",
    "carry",
    "check_chunks",
    "check_expected",
    "compare",
    "compare_models",
    "cut",
    "delete_node",
    "dequantized",
    "diagnose",
    "evaluate",
    "explain",
    "export",
    "fix_dimension",
    "float16_risks",
    "generate",
    "info",
    "jump",
    "kernel",
    "list_passes",
    "mark_output",
    "open",
    "open_question",
    "providers",
    "reconnect",
    "redo",
    "reduce",
    "reload_and_replay",
    "rename_node",
    "rename_value",
    "replace_value",
    "replay_recipe",
    "rule",
    "save_outputs",
    "save_recipe",
    "save_values",
    "set_attribute",
    "set_constant",
    "set_dimension",
    "set_inputs",
    "set_labels",
    "undo",
    "undo_replacement",
]
