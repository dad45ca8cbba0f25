"""Answers the compiler's requests."""

from __future__ import annotations

from ge import _op_host
from ge._op_messages import (
    CheckAnswer,
    OnnxAnswer,
    PrepareAnswer,
    Request,
    RequestKind,
    TraceAnswer,
)
from ge.custom_op import _infer_meta, _launch, _register
from ge.custom_op._call import Call
from ge.custom_op._implementation import Body, Implementation
from ge.custom_op._prototype import Prototype, PythonOp


def answer(request: Request) -> CheckAnswer | OnnxAnswer | PrepareAnswer | TraceAnswer:
    if request["kind"] is RequestKind.CHECK:
        _register.check_implementations(Prototype.from_signature(request["prototype"]))
        return CheckAnswer()
    if request["kind"] is RequestKind.ONNX:
        from ge import onnx_plugin

        return onnx_plugin._answer(request)
    if request["kind"] is RequestKind.PREPARE:
        return _launch.prepare(_op_host.get(Implementation, request["op"]), request)
    node = Call(request["node"])
    if request["kind"] is RequestKind.BODY:
        from ge.custom_op._body import trace  # Loads NumPy, which most of the others can spare.

        return trace.trace(_op_host.get(Body, request["op"]), node, request["result_types"])
    op = _op_host.get(PythonOp, request["op"])
    if request["kind"] is RequestKind.TABLE:
        return _infer_meta.tabulate(op, node, request["cases"])
    if request["kind"] is RequestKind.OUTLINE:
        return _infer_meta.outline(op, node)
    return _infer_meta.trace(op, node)
