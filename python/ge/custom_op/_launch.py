"""The compile-time methods of an implementation class: `compile` and `declare_launch_args`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ge._borrowed import Borrowed
from ge._op_messages import PrepareAnswer, PrepareRequest
from ge.custom_op import _context
from ge.custom_op._call import Call, flatten, map_ports
from ge.custom_op._implementation import Implementation
from ge.runtime import Tensor

_STREAM_ID = 0


def _require_int(name: str, value: Any, least: int, bits: int = 64) -> None:
    if not isinstance(value, int) or isinstance(value, bool):
        raise TypeError(f"{name} must be an int, not {type(value).__name__}")
    if not least <= value < 2**bits:
        raise ValueError(f"{name} must be from {least} to 2**{bits} - 1, not {value}")


@dataclass(frozen=True)
class WorkspaceAddr:
    index: int
    addr: int


@dataclass(frozen=True, kw_only=True)
class AnnotatedKernelLaunchInfo:
    kernel_name: str
    kernel_bin: bytes
    block_dim: int
    stream_id: int

    def __post_init__(self) -> None:
        if not isinstance(self.kernel_name, str) or not isinstance(self.kernel_bin, bytes):
            raise TypeError("kernel_name must be a str, and kernel_bin bytes")
        if not self.kernel_name or not self.kernel_bin:
            raise ValueError("kernel_name and kernel_bin cannot be empty")
        _require_int("block_dim", self.block_dim, 1, bits=32)
        _require_int("stream_id", self.stream_id, 0, bits=32)


class AnnotatedKernelArgs(Borrowed):
    """One launch's arguments. They are only checked, since no device of RT2 can launch it."""

    def __init__(self, input_count: int, output_count: int) -> None:
        self._counts = {"input": input_count, "output": output_count}

    def _append_tensor(self, side: str, instance_index: int, tensor: Tensor) -> None:
        self._check_alive()
        if not isinstance(tensor, Tensor):
            raise TypeError(f"expected a ge.runtime.Tensor, not {type(tensor).__name__}")
        if instance_index not in range(self._counts[side]):
            raise IndexError(f"there is no {side} {instance_index} among {self._counts[side]}")

    def append_input(self, instance_index: int, tensor: Tensor) -> None:
        self._append_tensor("input", instance_index, tensor)

    def append_output(self, instance_index: int, tensor: Tensor) -> None:
        self._append_tensor("output", instance_index, tensor)

    def append_workspace(self, workspace: WorkspaceAddr) -> None:
        self._check_alive()
        if not isinstance(workspace, WorkspaceAddr):
            raise TypeError(f"expected a WorkspaceAddr, not {type(workspace).__name__}")

    def append_scalar(self, value: int) -> None:
        self._check_alive()
        _require_int("a scalar", value, 0)


class AnnotatedArgsContext(_context.Context):
    def __init__(self, input_count: int, output_count: int) -> None:
        super().__init__()
        self._counts = input_count, output_count
        self._workspaces = 0
        self._kernels: list[str] = []

    def create_kernel_args(self) -> AnnotatedKernelArgs:
        self._check_alive()
        arguments = AnnotatedKernelArgs(*self._counts)
        self._lent.append(arguments)
        return arguments

    def get_stream_id(self) -> int:
        self._check_alive()
        return _STREAM_ID

    def malloc_workspace(self, size: int) -> WorkspaceAddr:
        self._check_alive()
        _require_int("size", size, 1)
        self._workspaces += 1
        return WorkspaceAddr(self._workspaces - 1, 0)

    def add_launch(self, launch_info: AnnotatedKernelLaunchInfo, args: AnnotatedKernelArgs) -> None:
        self._check_alive()
        if not isinstance(launch_info, AnnotatedKernelLaunchInfo):
            raise TypeError("launch_info must be an AnnotatedKernelLaunchInfo")
        if not isinstance(args, AnnotatedKernelArgs):
            raise TypeError("args must come from create_kernel_args()")
        args._check_alive()
        if launch_info.stream_id != _STREAM_ID:
            raise ValueError(f"stream_id must be get_stream_id(), not {launch_info.stream_id}")
        args._expire()
        self._kernels.append(launch_info.kernel_name)


class CompileContext(_context.Context):
    def __init__(self, options: dict[str, str]) -> None:
        super().__init__()
        self._options = options

    def get_option(self, key: str) -> str:
        self._check_alive()
        if key not in self._options:
            raise RuntimeError(f"there is no option '{key}'; there are {sorted(self._options)}")
        return self._options[key]

    def get_soc_version(self) -> str:
        return self.get_option("ge.socVersion")

    def get_ai_core_num(self) -> int:
        """No device of RT2 has an AI Core."""
        self._check_alive()
        return 0


def get_declare_launch_args_ctx() -> AnnotatedArgsContext:
    return _context.current(AnnotatedArgsContext, "declare_launch_args")


def get_compile_ctx() -> CompileContext:
    return _context.current(CompileContext, "compile")


def get_compile_platform_info() -> CompileContext:
    return get_compile_ctx()


def prepare(implementation: Implementation, request: PrepareRequest) -> PrepareAnswer:
    """Runs the compile-time methods that the class has, and names the kernels that it declares."""
    node = Call(request["node"])
    counts = (sum(map(bool, flatten(ports))) for ports in (node.inputs, request["outputs"]))
    launches = AnnotatedArgsContext(*counts)
    contexts = {"compile": CompileContext(request["options"]), "declare_launch_args": launches}
    for name, context in contexts.items():
        if name in implementation.methods:
            with context._active():
                tensors = map_ports(context._lend, node.inputs + request["outputs"])
                implementation.methods[name](implementation.instance, *tensors, **node.attrs())
    return {"kernels": launches._kernels}
