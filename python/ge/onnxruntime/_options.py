"""Options of sessions and runs. Those that only tune ONNX Runtime are kept, and change nothing."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntEnum

from ge.onnxruntime._errors import Fail, refuse, refused

FLAGS_ENTRY = "omkit.atc_flags"
_INFO, _WARNING = 1, 2

_default_severity = _WARNING


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def set_default_logger_severity(severity: int) -> None:
    global _default_severity
    _default_severity = severity


@dataclass(slots=True, eq=False)
class SessionOptions:
    intra_op_num_threads: int = 0
    log_severity_level: int = -1
    optimized_model_filepath: str = ""
    enable_profiling: bool = False

    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    inter_op_num_threads: int = 0
    log_verbosity_level: int = 0
    logid: str = ""
    profile_file_prefix: str = "onnxruntime_profile_"
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True

    _entries: dict[str, str] = field(default_factory=dict, init=False)
    _sizes: dict[str, int] = field(default_factory=dict, init=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._sizes[name] = size

    def has_providers(self) -> bool:
        return False

    add_free_dimension_override_by_denotation = refused(
        "add_free_dimension_override_by_denotation", "use add_free_dimension_override_by_name"
    )
    add_initializer = refused("add_initializer", "save the weights in the model")
    add_external_initializers = refused("add_external_initializers", "save them with the model")
    add_external_initializers_from_files_in_memory = refused(
        "add_external_initializers_from_files_in_memory", "save the files beside the model"
    )
    add_provider = refused("add_provider", "pass `providers` to InferenceSession")
    register_custom_ops_library = refused(
        "register_custom_ops_library", "define the ops for atc's --py_op_path or --op_library"
    )

    def _check(self) -> None:
        if self.enable_profiling:
            refuse("enable_profiling", "compile the model with atc, and run omrun --profile")
        if self._entries.get("ep.context_enable") == "1":
            refuse("ep.context_enable", "compile the model with atc, and open its OM")
        saves = self._entries.get("session.save_model_format")
        if saves == "ORT" or (not saves and str(self.optimized_model_filepath).endswith(".ort")):
            refuse("saving in the ORT format", "compile the model with atc, and open its OM")

    def _severity(self) -> int:
        return _default_severity if self.log_severity_level < 0 else self.log_severity_level

    def _shows_notes(self) -> bool:
        return self._severity() <= _INFO

    def _shows_warnings(self) -> bool:
        return self._severity() <= _WARNING


@dataclass(slots=True, eq=False)
class RunOptions:
    terminate: bool = False

    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False

    _entries: dict[str, str] = field(default_factory=dict, init=False)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    add_active_adapter = refused("add_active_adapter", "merge the adapter into the model")

    def _check(self) -> None:
        if self.terminate:
            raise Fail("the run was stopped, as its RunOptions.terminate is set")


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise RuntimeError(f"these options have no entry '{key}'")
    return entries[key]
