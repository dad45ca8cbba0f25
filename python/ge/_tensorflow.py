"""Turns a frozen TensorFlow graph into ONNX, for atc/tensorflow.cc. It is run as a script.

Its arguments are the graph, the file to write, and any number of input=NAME:SIZES and output=NAME.
It answers with a NUL, and then the reason if it has failed.
"""

from __future__ import annotations

import logging
import os
import runpy
import shlex
import sys
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Any

_OPSET = 18
_INPUT_OPS = ("Placeholder", "PlaceholderV2")
_VARIABLE_OPS = ("Variable", "VariableV2", "VarHandleOp")
_NO_RESULT_OPS = (*_INPUT_OPS, "PlaceholderWithDefault", "Const", "NoOp", "Assert")
_MOST_SHOWN = 10
_SCALARS_SINCE = 22  # In older graphs, a placeholder with no sizes takes any shape.

_Nodes = dict[str, Any]


class _RefusedError(Exception):
    pass


class _Errors(logging.Handler):
    """tf2onnx only logs a node that it cannot convert, and leaves it in the model as it was."""

    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.lines: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        cause = f": {record.exc_info[1]}" if record.exc_info else ""
        self.lines.append(record.getMessage().splitlines()[0].partition(" (fct=")[0] + cause)


def _node_of(tensor: str) -> str:
    return tensor.removeprefix("^").partition(":")[0]


def _with_port(name: str) -> str:
    return name if ":" in name else f"{name}:0"


def _listed(names: Iterable[str]) -> str:
    names = list(names)
    return ", ".join(names[:_MOST_SHOWN]) + (" and more" if len(names) > _MOST_SHOWN else "")


def _read(path: str, tf: Any) -> Any:
    graph = tf.compat.v1.GraphDef()
    try:
        graph.ParseFromString(Path(path).read_bytes())
    except Exception:
        del graph.node[:]
    if not graph.node or not all(node.name and node.op for node in graph.node):
        raise _RefusedError(
            f"'{path}' is not a frozen TensorFlow graph (a binary GraphDef). An ONNX file needs "
            "--framework=5; convert a SavedModel, a checkpoint or a TFLite model with "
            "'python -m tf2onnx.convert'"
        )
    return graph


def _choose_outputs(nodes: _Nodes, given: list[str]) -> list[str]:
    for name in given:
        if _node_of(name) not in nodes:
            near = get_close_matches(_node_of(name), nodes, 1)
            hint = f"; did you mean '{near[0]}:0'?" if near else ""
            raise _RefusedError(f"--out_nodes: the graph has no node '{_node_of(name)}'{hint}")
    read = {_node_of(tensor) for node in nodes.values() for tensor in node.input}
    unread = [name for name in nodes if name not in read and nodes[name].op not in _NO_RESULT_OPS]
    if not given and not unread:
        raise _RefusedError("the graph has no result that nothing reads; name one in --out_nodes")
    return given or unread


def _needed(nodes: _Nodes, outputs: list[str]) -> _Nodes:
    seen: set[str] = set()
    waiting = [_node_of(name) for name in outputs]
    while waiting:
        if (name := waiting.pop()) not in seen and name in nodes:
            seen.add(name)
            waiting += map(_node_of, nodes[name].input)
    return {name: node for name, node in nodes.items() if name in seen}


def _set_shapes(nodes: _Nodes, shapes: dict[str, list[int]]) -> None:
    """In the graph itself, since the converter folds what follows from the sizes that it states."""
    inputs = [name for name, node in nodes.items() if node.op.startswith("Placeholder")]
    for name, sizes in shapes.items():
        if _node_of(name) not in inputs:
            raise _RefusedError(
                f"--input_shape: the graph has no placeholder '{name}'; it has {_listed(inputs)}"
            )
        node = nodes[_node_of(name)]
        node.op = "Placeholder"
        del node.input[:]
        shape = node.attr["shape"].shape
        if shape.dim and len(shape.dim) != len(sizes):
            raise _RefusedError(
                f"input '{name}' has {len(shape.dim)} dimensions, but {len(sizes)} sizes are given"
            )
        shape.Clear()
        for size in sizes:
            shape.dim.add(size=size)
    for node in nodes.values():
        node.attr.pop("_output_shapes", None)
        node.attr.pop("_class", None)  # It may name a node that the outputs do not need.
        if node.op == "PlaceholderWithDefault":
            node.op = "Identity"
            node.attr["T"].type = node.attr["dtype"].type
            del node.attr["dtype"], node.attr["shape"]


def _require_rank(node: Any, producer: int) -> None:
    """The converter would guess one."""
    shape = node.attr["shape"].shape if "shape" in node.attr else None
    if shape is None or shape.unknown_rank or (not shape.dim and producer < _SCALARS_SINCE):
        raise _RefusedError(
            f"the graph does not say how many dimensions input '{node.name}' has; give them with "
            "--input_shape, using -1 for an open size"
        )


def _require_inference(nodes: _Nodes) -> None:
    if variables := [name for name, node in nodes.items() if node.op in _VARIABLE_OPS]:
        raise _RefusedError(
            f"the graph is not frozen: it has no values for {_listed(variables)}; "
            "freeze it with convert_variables_to_constants"
        )
    for name, node in nodes.items():
        # The converter would use the stored statistics, where TensorFlow uses the batch's.
        if node.op.startswith("FusedBatchNorm") and _is_training(node) and _has_mean(node, nodes):
            raise _RefusedError(f"'{name}' is in training mode; save the graph for inference")


def _is_training(norm: Any) -> bool:
    return "is_training" not in norm.attr or bool(norm.attr["is_training"].b)


def _has_mean(norm: Any, nodes: _Nodes) -> bool:
    mean = nodes[_node_of(norm.input[3])]
    return mean.op != "Const" or all(dim.size for dim in mean.attr["value"].tensor.tensor_shape.dim)


def _all_ports(graph: Any, names: list[str], tf: Any) -> list[str]:
    with tf.Graph().as_default() as loaded:
        tf.import_graph_def(graph, name="")
    ops = map(loaded.get_operation_by_name, names)
    return [tensor.name for op in ops for tensor in op.outputs[: _result_count(op)]]


def _result_count(op: Any) -> int | None:
    return 1 if op.type.startswith("FusedBatchNorm") else None  # The rest serve training.


def _convert(path: str, shapes: dict[str, list[int]], out_nodes: list[str]) -> Any:
    try:
        import tensorflow as tf
        import tf2onnx
    except ImportError as error:
        raise _RefusedError(
            f"TensorFlow graphs are read through tf2onnx ({error}); install it with: "
            f"{shlex.quote(sys.executable)} -m pip install tensorflow tf2onnx"
        ) from None
    whole = _read(path, tf)
    nodes = {node.name: node for node in whole.node}
    outputs = _choose_outputs(nodes, out_nodes)
    _set_shapes(nodes, shapes)
    nodes = _needed(nodes, [*outputs, *shapes])
    _require_inference(nodes)
    graph = tf.compat.v1.GraphDef(node=nodes.values(), library=whole.library)
    graph.versions.CopyFrom(whole.versions)
    outputs = out_nodes or _all_ports(graph, outputs, tf)
    spelt = {_node_of(name): name for name in shapes}
    inputs = [spelt.get(name, name) for name, node in nodes.items() if node.op in _INPUT_OPS]
    for name in inputs:
        if name not in shapes:
            _require_rank(nodes[name], whole.versions.producer)

    # Importing it would load all of `ge`, which this Python may not have on its path.
    corrections = runpy.run_path(str(Path(__file__).with_name("_tensorflow_ops.py")))["correct"]
    errors = _Errors()
    logging.getLogger("tf2onnx").addHandler(errors)
    model, _ = tf2onnx.convert.from_graph_def(
        graph,
        input_names=[_with_port(name) for name in inputs],
        output_names=list(dict.fromkeys(map(_with_port, outputs))),
        tensors_to_rename={_with_port(name): name for name in inputs + outputs if ":" not in name},
        opset=_OPSET,
        custom_op_handlers=corrections(tf2onnx, _OPSET),
    )
    if errors.lines:
        raise _RefusedError(
            f"tf2onnx cannot convert '{path}'; --out_nodes can end the model before these nodes:\n"
            + "\n".join(errors.lines[:_MOST_SHOWN])
        )
    model.graph.name = Path(path).stem
    model.graph.doc_string = ""
    return model


def main(path: str, onnx_path: str, *words: str) -> None:
    shapes, outputs = {}, []
    for kind, _, value in (word.partition("=") for word in words):
        if kind == "output":
            outputs.append(value)
        else:
            name, _, sizes = value.rpartition(":")
            shapes[name] = [int(size) for size in sizes.split(",") if size]
    # TensorFlow prints pages about itself, and would take a GPU's memory to fold constants.
    answer, quiet = os.dup(1), os.open(os.devnull, os.O_WRONLY)
    for stream in (1, 2):
        os.dup2(quiet, stream)
    os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    failure = ""
    try:
        Path(onnx_path).write_bytes(_convert(path, shapes, outputs).SerializeToString())
    except _RefusedError as error:
        failure = str(error)
    except Exception as error:
        failure = f"tf2onnx cannot convert '{path}': {type(error).__name__}: {error}"
    with open(answer, "wb") as pipe:
        pipe.write(b"\0" + failure.replace("\0", " ").encode(errors="backslashreplace"))


if __name__ == "__main__":
    main(*sys.argv[1:])
