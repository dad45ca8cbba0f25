"""Answers the compiler's requests."""

from __future__ import annotations

from ge import _op_host
from ge._op_host import Json
from ge.custom_op import _infer_meta, _launch, _register
from ge.custom_op._call import Call
from ge.custom_op._implementation import Body, Implementation
from ge.custom_op._prototype import Prototype, PythonOp


def answer(request: Json) -> Json:
    kind, op_type = request["kind"], request["op"]
    if kind == "check":
        _register.check_implementations(Prototype.from_json(request["prototype"]))
        return {}
    if kind == "onnx":
        from ge import onnx_plugin

        return onnx_plugin._answer(request)
    node = Call(request)
    if kind == "body":
        from ge.custom_op._body import trace  # Loads NumPy, which most of the others can spare.

        return trace.trace(_op_host.get(Body, op_type), node, request["result_types"])
    if kind == "prepare":
        return _launch.prepare(_op_host.get(Implementation, op_type), node, request)
    op = _op_host.get(PythonOp, op_type)
    if kind == "table":
        return _infer_meta.tabulate(op, node, request["cases"])
    return _infer_meta.outline(op, node) if kind == "outline" else _infer_meta.trace(op, node)
