"""Python at run time, for a model that was built with --allow_python_runtime.

compiler/custom_ops/python_provider.cc calls bind, call and release.
"""

from __future__ import annotations

import ctypes
import itertools
import json
from collections.abc import Callable
from typing import Any

from ge import _op_registry
from ge._borrowed import Borrowed
from ge._op_messages import (
    CallAnswer,
    CallRequest,
    Function,
    OutputType,
    Port,
    PythonStep,
    TensorRef,
)
from ge.custom_op import _context, _infer_meta
from ge.custom_op._call import Call, dims_of, flatten, map_ports
from ge.custom_op._implementation import Body, Implementation, takes_context
from ge.custom_op._prototype import DYNAMIC, Prototype, PythonOp
from ge.graph.types import DataType
from ge.runtime import StorageFormat, StorageShape, Tensor, TensorDesc


class RuntimeAttrs(Borrowed):
    """A node's attributes, by name or by their position in the prototype."""

    def __init__(self, values: dict[str, Any]) -> None:
        self._values = values

    def get_attr_num(self) -> int:
        self._check_alive()
        return len(self._values)

    def get(self, key: int | str) -> Any:
        self._check_alive()
        return self._values[key] if isinstance(key, str) else list(self._values.values())[key]

    get_int = get_float = get_bool = get_str = get_data_type = get_tensor = get
    get_list_int = get_list_float = get_list_bool = get_list_str = get_list_list_int = get


class EagerOpExecutionContext(_context.Context):
    def __init__(self, node: Call, prototype: Prototype, outputs: list[TensorRef]) -> None:
        super().__init__()
        self._ports = map_ports(self._lend, node.inputs)
        self._inputs = [tensor for tensor in flatten(self._ports) if tensor is not None]
        attrs = node.attrs()
        self._attrs = RuntimeAttrs({attr["name"]: attrs[attr["name"]] for attr in prototype.attrs})
        self._lent.append(self._attrs)
        self._room = outputs
        # The runtime has already made an output that mutates_args names the same as its input.
        addresses = {tensor.addr for tensor in self._inputs if prototype.aliases}
        self._outputs = {i: self._lend(y) for i, y in enumerate(outputs) if y["addr"] in addresses}
        self._references: list[tuple[Tensor, Tensor]] = []
        self._workspaces: list[Any] = []

    def malloc_output_tensor(
        self, index: int, shape: StorageShape, format: StorageFormat, dtype: DataType
    ) -> Tensor:
        self._check_alive()
        if index not in range(len(self._room)):
            raise IndexError(f"there is no output {index} among {len(self._room)}")
        room, dims = self._room[index], TensorDesc(shape, dtype).shape.origin_shape.dims
        fits = len(dims) == len(room["dims"]) and all(
            0 <= size <= most for size, most in zip(dims, dims_of(room), strict=True)
        )
        if not fits or dtype != room["dtype"]:
            raise ValueError(
                f"output {index} is asked for as {dtype.name}{dims}, "
                f"but the op's shape function gave {DataType(room['dtype']).name}{room['dims']}"
            )
        self._outputs[index] = self._lend(room | {"dims": [*dims]})
        return self._outputs[index]

    def make_output_ref_input(self, output_index: int, input_index: int) -> Tensor:
        source = self.get_input_tensor(input_index)
        room = self.malloc_output_tensor(
            output_index, source.shape, source.format, source.data_type
        )
        self._references.append((room, source))
        self._outputs[output_index] = source
        return source

    def get_output_tensor(self, index: int) -> Tensor:
        self._check_alive()
        if index not in self._outputs:
            raise RuntimeError(f"output {index} has no memory; call malloc_output_tensor for it")
        return self._outputs[index]

    def malloc_workspace(self, size: int) -> int:
        self._check_alive()
        self._workspaces.append(ctypes.create_string_buffer(size))
        return ctypes.addressof(self._workspaces[-1])

    def get_stream(self) -> int:
        """The host has no streams."""
        self._check_alive()
        return 0

    def get_input_tensor(self, index: int) -> Tensor:
        self._check_alive()
        tensor: Tensor = self._inputs[index]
        return tensor

    def get_optional_input_tensor(self, ir_index: int) -> Any:
        self._check_alive()
        return self._ports[ir_index]

    get_required_input_tensor = get_optional_input_tensor

    def get_dynamic_input_tensor(self, ir_index: int, relative_index: int) -> Any:
        return self.get_optional_input_tensor(ir_index)[relative_index]

    def get_attrs(self) -> RuntimeAttrs:
        self._check_alive()
        return self._attrs

    def _finish(self) -> list[OutputType]:
        for room, source in self._references:
            ctypes.memmove(room.addr, source.addr, source.size)
        outputs = map(self.get_output_tensor, range(len(self._room)))
        return [{"dtype": int(y.data_type), "dims": y.origin_shape.dims} for y in outputs]


HostCpuOpExecutionContext = EagerOpExecutionContext


def get_execute_ctx() -> EagerOpExecutionContext:
    return _context.current(EagerOpExecutionContext, "execute")


def _execute(
    implementation: Implementation, prototype: Prototype, node: Call, outputs: list[TensorRef]
) -> list[OutputType]:
    context = EagerOpExecutionContext(node, prototype, outputs)
    method = implementation.methods["execute"]
    with context._active():
        if takes_context(method, prototype):
            result = method(implementation.instance, context)
        else:
            result = method(implementation.instance, *context._ports, **node.attrs())
        if result is not None:
            raise TypeError(
                f"{method.__qualname__} must return None, and write to the tensors of "
                "get_execute_ctx().malloc_output_tensor"
            )
        return context._finish()


_Function = Callable[[Call, list[TensorRef]], list[OutputType]]


def _function_for(step: PythonStep, prototype: Prototype) -> _Function:
    op_type, function = prototype.op_type, Function(step["function"])
    if function is Function.INFER_META:
        op = _op_registry.get(PythonOp, op_type)
        return lambda node, _: list(flatten(_infer_meta.call(op, node)))
    if function is Function.BODY:
        from ge.custom_op._body import eager

        body = _op_registry.get(Body, op_type)
        body.check(prototype)
        return lambda node, outputs: eager.run(body, node, outputs)
    implementation = _op_registry.get(Implementation, op_type)
    implementation.check(prototype)
    if "execute" not in implementation.methods:
        raise RuntimeError(f"the implementation of '{op_type}' has no execute for the host")
    return lambda node, outputs: _execute(implementation, prototype, node, outputs)


# These keep a model's ops alive when their plug-ins are unloaded.
_bound: dict[int, tuple[PythonStep, Prototype, _Function]] = {}
_handles = itertools.count()


def bind(description: bytes) -> int:
    step: PythonStep = json.loads(description)
    prototype = Prototype.from_signature(step["prototype"])
    op = _op_registry.find(PythonOp, prototype.op_type)
    if op is not None and op.prototype != prototype:
        raise RuntimeError(
            f"the prototype of '{op.op_type}' ({op.where}) is not the one that the model was built "
            "with; build the model again"
        )
    handle = next(_handles)
    _bound[handle] = step, prototype, _function_for(step, prototype)
    return handle


def call(handle: int, tensors: bytes) -> bytes:
    step, prototype, function = _bound[handle]
    request: CallRequest = json.loads(tensors)
    remaining = iter(request["inputs"])
    ports: list[Port] = [
        [*flatten([*itertools.islice(remaining, count)])]
        if port.arity == DYNAMIC
        else next(remaining)
        for port, count in zip(prototype.inputs, step["input_counts"], strict=True)
    ]
    node = Call({"inputs": ports, "attrs": step["attrs"]})
    return json.dumps(CallAnswer(outputs=function(node, request["outputs"]))).encode()


def release(handle: int) -> None:
    del _bound[handle]
