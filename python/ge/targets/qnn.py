"""Qualcomm's Hexagon NPU, through Qualcomm's provider for ONNX Runtime."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Iterator
from pathlib import Path

from ge.targets import Model, Node, Setup, Target, TargetError, register_target
from ge.targets._errors import ToolError, describe_end
from ge.targets._qnn_faults import known_faults
from ge.targets._qnn_log import CHIP_REMEDY, Verdicts, read_verdicts

_OPTIONS = (
    "enable_htp_fp16_clamp_overflow",
    "htp_graph_finalization_optimization_mode",
    "htp_num_cores",
    "vtcm_mb",
)
# On x86-64 the compiler is inside libQnnHtp.so, and its 112 MB copy here is never loaded.
_COMPILER = () if os.uname().machine == "x86_64" else ("libHtpPrepare.so",)
_PACKAGES = {
    "onnxruntime_qnn": ("libQnnHtp*", "libQnnSystem.so", "libonnxruntime*", *_COMPILER),
    "onnxruntime": ("capi/onnxruntime_pybind11_state*",),
}
_VERBOSE, _ERRORS = 0, 3


def _least_model() -> Model:
    """y = Relu(x), for one float. It is spelled out, since ONNX Runtime needs no `onnx` package."""

    def field(number: int, *content: bytes) -> bytes:
        return bytes([number << 3 | 2, sum(map(len, content)), *b"".join(content)])

    one = b"\x08\x01"  # As the first field, it is both the type FLOAT and a size.
    vector = field(2, field(1, one, field(2, field(1, one))))
    node = field(1, field(1, b"x"), field(2, b"y"), field(4, b"Relu"))
    graph = field(7, node, field(11, field(1, b"x"), vector), field(12, field(1, b"y"), vector))
    ir_version_8, opset_18 = b"\x08\x08", field(8, b"\x10\x12")
    return Model(ir_version_8 + graph + opset_18, [])


@register_target(device="qnn", call_cost=1e6, byte_cost=2, tolerance=0.05)
class Qnn(Target):
    def __init__(self, setup: Setup) -> None:
        # To the provider, 0 is no chip in particular.
        if not setup.soc_version.isalnum() or not setup.soc_version.strip("0"):
            raise TargetError(f"--soc_version is '{setup.soc_version}'; {CHIP_REMEDY}")
        for name, files in _PACKAGES.items():
            if setup.package(name, files) is None:
                raise TargetError(
                    f"Qualcomm's tools are missing: {sys.executable} has no {name}. Run "
                    "'./build.sh npu', or 'pip install onnxruntime-qnn' with Python 3.11 or later"
                )
        self._settings = {name: value for name in _OPTIONS if (value := setup.option(name))}
        self._settings["soc_model"] = setup.soc_version
        # By default it leaves the first QuantizeLinear and the last DequantizeLinear to the CPU.
        self._settings["offload_graph_io_quantization"] = "0"

    def probe(self) -> None:
        self._judge(_least_model(), rewrite=False)

    def check(self, model: Model) -> dict[Node, str]:
        # ONNX Runtime first rewrites the graph. If a node of its own making is refused, only the
        # graph as it stands can tell which of ours are at fault.
        verdicts = self._judge(model, rewrite=True)
        if not verdicts.are_all_ours:
            verdicts = self._judge(model, rewrite=False)
        if verdicts.refusals or verdicts.began_compiling:
            return known_faults(model) | verdicts.refusals
        reason = "its provider makes no part of a lone quantiser, or of nodes that change nothing"
        return dict.fromkeys(model.nodes, reason)

    def compile(self, model: Model) -> bytes:
        context = Path("context.onnx")
        entries = {
            "ep.context_enable": "1",
            "ep.context_embed_mode": "1",
            "ep.context_file_path": str(context),
            "session.disable_cpu_ep_fallback": "1",
        }
        for rewrite in (True, False):
            context.unlink(missing_ok=True)
            try:
                self._open_session(model, rewrite, _ERRORS, entries)
                return context.read_bytes()
            except Exception as error:  # ONNX Runtime's have no base class of their own.
                failure = str(error)
        raise ToolError(f"Qualcomm's compiler did not take it: {failure}")

    def _open_session(
        self, model: Model, rewrite: bool, severity: int, entries: dict[str, str]
    ) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It would report to Microsoft as it loads.
        import onnxruntime as ort
        import onnxruntime_qnn as qnn

        if not any(device.ep_name == qnn.EP_NAME for device in ort.get_ep_devices()):
            ort.register_execution_provider_library(qnn.EP_NAME, qnn.get_library_path())
        devices = [
            device
            for device in ort.get_ep_devices()
            if device.ep_name == qnn.EP_NAME and device.device.type != ort.OrtHardwareDeviceType.GPU
        ]
        options = ort.SessionOptions()
        options.log_severity_level = severity
        options.intra_op_num_threads = 1
        if not rewrite:
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        for key, value in entries.items():
            options.add_session_config_entry(key, value)
        settings = {"backend_path": qnn.get_qnn_htp_path(), **self._settings}
        options.add_provider_for_devices(devices, settings)
        ort.InferenceSession(model.onnx, options, enable_fallback=False)

    def _judge(self, model: Model, rewrite: bool) -> Verdicts:
        """The provider gives its verdicts only in its log, and then compiles the whole model. So
        it runs in a child, which is stopped when it gets that far."""
        reader, writer = os.pipe()
        child = os.fork()
        if child == 0:
            try:
                os.dup2(writer, 2)
                self._open_session(model, rewrite, _VERBOSE, {})
                os._exit(0)
            except Exception as error:
                os.write(1, f"{error}\n".encode(errors="replace"))
            finally:
                os._exit(1)
        os.close(writer)
        with open(reader, encoding="utf-8", errors="replace") as log:
            verdicts = read_verdicts(_echoed(log), model.nodes)
            if verdicts.began_compiling:
                os.kill(child, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        # ONNX Runtime also fails if its own CPU lacks a node that the provider has refused.
        if not (verdicts.began_compiling or status == 0 or (status == 1 and verdicts.refusals)):
            raise ToolError(f"Qualcomm's provider {describe_end(status)}")
        return verdicts


def _echoed(lines: Iterator[str]) -> Iterator[str]:
    """Keeps the log in a file of its own, and passes on only its errors."""
    with open("provider.txt", "w", encoding="utf-8", buffering=1) as kept:
        for line in lines:
            kept.write(line)
            if "[E:onnxruntime" in line:
                sys.stderr.write(line)
            yield line
