"""Custom ops: written in Python, deployed without it. See docs/custom-ops.md."""

from ge.custom_op._execute import (
    EagerOpExecutionContext,
    HostCpuOpExecutionContext,
    RuntimeAttrs,
    get_execute_ctx,
)
from ge.custom_op._implementation import BaseCustomOp, EagerExecuteOp, OpBackend, register_kernel
from ge.custom_op._launch import (
    AnnotatedArgsContext,
    AnnotatedKernelArgs,
    AnnotatedKernelLaunchInfo,
    WorkspaceAddr,
    get_compile_ctx,
    get_compile_platform_info,
    get_declare_launch_args_ctx,
)
from ge.custom_op._register import (
    register_op,
    register_op_body,
    register_op_impl,
    registered_ops,
    unregister_op,
)

__all__ = [
    "AnnotatedArgsContext",
    "AnnotatedKernelArgs",
    "AnnotatedKernelLaunchInfo",
    "BaseCustomOp",
    "EagerExecuteOp",
    "EagerOpExecutionContext",
    "HostCpuOpExecutionContext",
    "OpBackend",
    "RuntimeAttrs",
    "WorkspaceAddr",
    "get_compile_ctx",
    "get_compile_platform_info",
    "get_declare_launch_args_ctx",
    "get_execute_ctx",
    "register_kernel",
    "register_op",
    "register_op_body",
    "register_op_impl",
    "registered_ops",
    "unregister_op",
]
