"""Huawei's Ascend NPUs, through CANN's atc. It has never run with CANN, or on that hardware."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path

from ge.targets import Model, Node, Setup, Target, TargetError, register_target, run_tool
from ge.targets._errors import ToolError

# For --target_option. compiler/driver/ascend_flags.cc names any others that the user has given.
_FLAGS = (
    "buffer_optimize",
    "enable_small_channel",
    "host_env_cpu",
    "host_env_os",
    "op_select_implmode",
    "optypelist_for_implmode",
    "precision_mode",
    "precision_mode_v2",
)
# CANN's atc is a script. Its operators take gigabytes, so their version stands for them.
_COMPILER_FILES = ("atc.bin", "../lib64/*.so", "../version.info", "../../*/version.info")
_OPERATOR_FILES = ("version.info", "vendors")
# These were meant for the atc that the user started. Passes would run twice.
_OUR_VARIABLES = ("ASCEND_GE_PY_PASS_PATH", "ASCEND_CUSTOM_OPP_PATH", "ASCEND_WORK_PATH", "DUMP_G")
# What our set_env.sh points into omkit's folder "cann". It keeps Huawei's values of the first two.
_CANN_VARIABLES = (
    "ASCEND_HOME_PATH",
    "ASCEND_TOOLKIT_HOME",
    "CANN_PATH",
    "DDK_PATH",
    "INSTALL_DIR",
    "LD_LIBRARY_PATH",
    "NPU_HOST_LIB",
    "PYTHONPATH",
)
_OUR_MAGIC = b"\x89OMKIT"
_REMEDY = (
    "install CANN and source its set_env.sh, or name Huawei's program with --target_option=atc=PATH"
)


def _reason(cause: object) -> str:
    if isinstance(cause, list):
        return "; ".join(map(_reason, cause))
    return str((cause.get("message", cause) if isinstance(cause, dict) else cause) or "")


def _is_in_our_cann(folder: str) -> bool:
    homes = (home for home in (Path(folder), *Path(folder).parents) if home.name == "cann")
    return any(os.path.exists(home / "include/acl/omkit.h") for home in homes)


def _huaweis_environment() -> dict[str, str]:
    env = {k: v for k, v in os.environ.items() if not k.startswith(_OUR_VARIABLES)}
    for name in _CANN_VARIABLES:
        folders = env.pop(name, "").split(os.pathsep)
        kept = os.pathsep.join(folder for folder in folders if not _is_in_our_cann(folder))
        if value := kept or env.get(f"OMKIT_SAVED_{name}"):
            env[name] = value
    return env


def _refuse_calibration(config: str | None) -> None:
    if config and re.search(rb"^\s*calibration\b", Path(config).read_bytes(), re.MULTILINE):
        raise TargetError(
            "--compression_optimize_conf calibrates on the whole model's inputs, and Huawei's atc "
            "sees only parts; quantise with --max_error and --samples"
        )


@register_target(device="ascend", call_cost=1e6, byte_cost=2, tolerance=0.05)
class Ascend(Target):
    def __init__(self, setup: Setup) -> None:
        if not re.fullmatch(r"Ascend\d{3}[\w-]*", setup.soc_version):
            raise TargetError(
                f"--soc_version is '{setup.soc_version}'; name the chip as CANN does, such as "
                "Ascend310P3 or Ascend910B1: it is 'Ascend' and the name that 'npu-smi info' shows"
            )
        named = setup.option_path("atc", _COMPILER_FILES)
        atc = named or setup.program("atc", _COMPILER_FILES)
        if atc is None:
            raise TargetError(
                f"Huawei's atc is not on PATH (omkit's own is passed over); {_REMEDY}"
            )
        setup.variable_path("ASCEND_OPP_PATH", _OPERATOR_FILES)
        values = [*_FLAGS, *filter(None, setup.option("passed_values").split(","))]
        inputs = ["fusion_switch_file", *filter(None, setup.option("passed_inputs").split(","))]
        flags = {name: setup.option(name) for name in values}
        flags |= {name: str(setup.option_path(name) or "") for name in inputs}
        _refuse_calibration(flags.get("compression_optimize_conf"))
        flags["soc_version"] = setup.soc_version
        self._atc = atc
        self._was_named = named is not None
        self._flags = [f"--{name}={value}" for name, value in flags.items() if value]

    def check(self, model: Model) -> dict[Node, str]:
        report = Path("check_result.json")
        try:
            self._run(model, "--mode=3", f"--check_report={report}")
        except ToolError:
            if not report.exists() or not (refusals := self._refusals(model, report)):
                raise
            return refusals
        return self._refusals(model, report) if report.exists() else {}

    def compile(self, model: Model) -> bytes:
        self._run(model, "--output=part")
        written = sorted(Path().glob("part*.om"))  # It may add the host's system to the name.
        if len(written) != 1:
            raise ToolError(f"'{self._atc}' wrote {len(written)} OM files, and not one")
        code = written[0].read_bytes()
        if code.startswith(_OUR_MAGIC) and not self._was_named:
            raise TargetError(f"'{self._atc}' starts omkit's own atc; {_REMEDY}")
        return code

    def _run(self, model: Model, *flags: str) -> None:
        env = _huaweis_environment()
        run_tool(self._atc, f"--model={model.path}", "--framework=5", *self._flags, *flags, env=env)

    @staticmethod
    def _refusals(model: Model, report: Path) -> dict[Node, str]:
        nodes = {node.name: node for node in model.nodes}
        return {
            nodes[op["name"]]: _reason(op.get("cause")) or "Huawei's atc does not support it"
            for op in json.loads(report.read_bytes()).get("op") or []
            if op.get("result") != "success" and op.get("name") in nodes
        }
