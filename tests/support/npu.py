"""Compiling for NPUs."""

import importlib.util
import platform

import pytest

from support.deployment import BUILD
from support.programs import ROOT

TESTNPU = f"--target={ROOT}/tests/devices/testnpu.py"
WHEEL = importlib.util.find_spec("onnxruntime_qnn")
DRIVER = BUILD / "site/ge/lib/libomkit_driver_qnn.so"

needs_simulator = pytest.mark.skipif(
    not (WHEEL and DRIVER.exists() and platform.machine() == "x86_64"),
    reason="run ./build.sh npu, on x86-64",
)
