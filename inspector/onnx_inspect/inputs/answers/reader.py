"""Telling what an output's answers are. An embedding or a hidden state has none."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from onnx_inspect.inputs.answers.detectors import BoxForm, box_form
from onnx_inspect.inputs.answers.labels import Labels
from onnx_inspect.inputs.conventions import Input, output_says
from onnx_inspect.inputs.tokenizer import Tokenizer
from onnx_inspect.model.graph import Node
from onnx_inspect.model.revision import Revision
from onnx_inspect.model.scope import Scope
from onnx_inspect.numerics.answers import ScoreKind, Scores
from onnx_inspect.ops.traits import CLASSIFIERS, CONVERSIONS, LINEAR, SOFTMAXES, VIEWS
from onnx_inspect.tensors.values import Tensor, Value, Values, is_float, is_numbers

_IMAGENET_CLASSES = (1000, 1001, 21841, 21843)
# A vocabulary is padded to a round size, and has added tokens.
_VOCABULARY_SLACK = 1.1
# Quantized probabilities do not add up to exactly 1.
_SUM_SLACK = 0.05


@dataclass(frozen=True)
class ScoreForm:
    name: str
    axis: int
    kind: ScoreKind
    is_tokens: bool = False

    @property
    def outputs(self) -> tuple[str, ...]:
        return (self.name,)

    def read(self, outputs: Values) -> Scores | None:
        tensor = _as_tensor(outputs.get(self.name))
        if tensor is None or tensor.ndim <= max(self.axis, 0):
            return None
        return Scores.along(tensor, self.axis, self.kind)


Form = ScoreForm | BoxForm


@dataclass(frozen=True, eq=False)
class AnswerReader:
    """A form is told from one model's outputs, and then reads any other model's in the same way."""

    revision: Revision
    labels: Labels | None = None
    tokenizer: Tokenizer | None = None

    def forms(self, inputs: Values, outputs: Values) -> dict[str, Form]:
        """For each output that holds answers."""
        forms: dict[str, Form] = {}
        if boxes := box_form(inputs, outputs, self.labels):
            forms[boxes.name] = boxes
        for name, value in outputs.items():
            if not (boxes and name in boxes.outputs) and (form := self._score_form(name, value)):
                forms[name] = form
        return forms

    def namer(self, form: Form, outputs: Values) -> Callable[[int], str | None]:
        """What each class of an output is called."""
        if isinstance(form, BoxForm):
            return self.labels.names.get if self.labels else lambda index: None
        value, scores = outputs[form.name], form.read(outputs)
        names = self._labels_of(scores.rows.shape[1]) if scores else None
        if names is None and isinstance(value, list):
            names = dict(enumerate(map(str, value[0])))
        if names is None and form.is_tokens and self.tokenizer:
            return self.tokenizer.text_of
        return (names or {}).get

    def _labels_of(self, classes: int) -> Mapping[int, str] | None:
        return self.labels.of(classes) if self.labels else None

    def _score_form(self, name: str, value: Value) -> ScoreForm | None:
        tensor = _as_tensor(value)
        if tensor is None or not 1 <= tensor.ndim <= 4:
            return None
        if output_says(name, "features") and not output_says(name, "scores"):
            return None
        source = self._source(name)
        op = source.op if source else ""
        axis = self._class_axis(name, tensor, op)
        if axis is None or (classes := tensor.shape[axis]) < 2:
            return None
        is_head = source is not None and self._is_linear(source)
        is_tokens = self._is_vocabulary(classes) and (is_head or output_says(name, "scores"))
        is_known = is_tokens or op in SOFTMAXES | CLASSIFIERS or isinstance(value, list)
        is_named = output_says(name, "scores") or self._labels_of(classes) is not None
        if source and is_head and tensor.ndim < 4:
            is_named |= any(output_says(n, "classifier") for n in (source.name, *source.inputs))
            is_named |= classes in _IMAGENET_CLASSES
        if not is_known and not is_named:
            return None
        return ScoreForm(
            name, axis, "logits" if is_head else _kind(name, tensor, axis, op), is_tokens
        )

    def _class_axis(self, name: str, tensor: Tensor, op: str) -> int | None:
        """The last or, for the pixels of an image, the second. None for weights of attention."""
        usual = {3: (-1, 1), 4: (1, -1)}.get(tensor.ndim, (-1,))
        if tensor.shape[usual[0]] == 1 and op not in SOFTMAXES:  # One score, or a mask.
            return None
        axes = [axis for axis in usual if tensor.shape[axis] > 1]
        if op in SOFTMAXES and tensor.ndim > 2:
            chances = np.exp(tensor.astype(np.float32)) if op == "LogSoftmax" else tensor
            axes = [a for a in (-1, 1) if tensor.shape[a] > 1 and _adds_to_one(chances, a)]
            is_square = axes[:1] == [-1] and tensor.shape[-1] == tensor.shape[-2]
            if is_square and not output_says(name, "scores"):
                axes = [a for a in axes if self._labels_of(tensor.shape[a])]
        elif op == "Softmax" and _adds_to_one(tensor, 0) and not _adds_to_one(tensor, -1):
            return None
        labelled = (axis for axis in axes if self._labels_of(tensor.shape[axis]))
        return next(labelled, axes[0] if axes else None)

    def _source(self, name: str) -> Node | None:
        """The node that computes a value, before it is converted or given another shape."""
        producers, seen = self.revision.graph.producers, set()
        while (node := producers.get(name)) and node.op in CONVERSIONS | VIEWS and node.inputs:
            if name in seen:
                return None
            seen.add(name)
            name = node.inputs[0]
        return node

    def _is_linear(self, node: Node) -> bool:
        """Whether it is a product with a matrix, or adds a bias to one."""
        sources = map(self._source, node.inputs) if node.op == "Add" else [node]
        return any(source and source.op in LINEAR for source in sources)

    def _is_vocabulary(self, classes: int) -> bool:
        size = self.tokenizer.size if self.tokenizer else 0
        return size <= classes <= size * _VOCABULARY_SLACK or classes in self._table_sizes

    @cached_property
    def _table_sizes(self) -> set[int]:
        """The rows of each table in which an input's tokens are looked up."""
        graph, scope, sizes = self.revision.graph, Scope.of(self.revision), set()
        names = [input.name for input in map(Input.of, graph.inputs) if input.role == "data"]
        for name in names:
            for node in graph.consumers.get(name, ()):
                if node.op in CONVERSIONS | VIEWS and node.outputs[0] not in names:
                    names.append(node.outputs[0])
                table = scope.constant(node.inputs[0]) if node.op == "Gather" else None
                if table and len(table.shape) == 2 and table.shape[0] > table.shape[1]:
                    sizes.add(table.shape[0])
        return sizes


def _as_tensor(value: Value) -> Tensor | None:
    """Floats, also from the maps of a ZipMap."""
    if isinstance(value, list) and value and all(isinstance(row, dict) for row in value):
        is_even = all(row.keys() == value[0].keys() for row in value)
        value = np.array([list(row.values()) for row in value]) if is_even else None
    return value if is_numbers(value) and is_float(value.dtype) else None


def _adds_to_one(tensor: Tensor, axis: int) -> bool:
    return not (abs(tensor.sum(axis, dtype=np.float64) - 1) > _SUM_SLACK).any()


def _kind(name: str, tensor: Tensor, axis: int, op: str) -> ScoreKind:
    if op == "Softmax":
        return "probabilities"
    if op == "Sigmoid":
        return "chances"
    if (tensor < 0).any() or (tensor > 1).any():
        return "logits"
    if _adds_to_one(tensor, axis):
        return "probabilities"
    return "logits" if output_says(name, "logits") else "chances"
