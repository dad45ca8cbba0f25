"""Answers the compiler's requests about custom ops. See compiler/custom_ops/wire.h."""

from __future__ import annotations

import json

from ge import _op_registry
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


def query(encoded: bytes) -> bytes:
    if encoded.startswith(b"measure "):
        from ge import _measure

        return _measure.answer(encoded.removeprefix(b"measure "))
    fields = json.loads(encoded)
    return json.dumps(_answer(fields | {"kind": RequestKind(fields["kind"])})).encode()


def _answer(request: Request) -> CheckAnswer | OnnxAnswer | PrepareAnswer | TraceAnswer:
    if request["kind"] is RequestKind.CHECK:
        _register.check_implementations(Prototype.from_signature(request["prototype"]))
        return CheckAnswer()
    if request["kind"] is RequestKind.ONNX:
        from ge import onnx_plugin

        return onnx_plugin._answer(request)
    if request["kind"] is RequestKind.PREPARE:
        return _launch.prepare(_op_registry.get(Implementation, request["op"]), request)
    node = Call(request["node"])
    if request["kind"] is RequestKind.BODY:
        from ge.custom_op._body import trace  # Loads NumPy, which most of the others can spare.

        return trace.trace(_op_registry.get(Body, request["op"]), node, request["result_types"])
    op = _op_registry.get(PythonOp, request["op"])
    if request["kind"] is RequestKind.TABLE:
        return _infer_meta.tabulate(op, node, request["cases"])
    if request["kind"] is RequestKind.OUTLINE:
        return _infer_meta.outline(op, node)
    return _infer_meta.trace(op, node)
