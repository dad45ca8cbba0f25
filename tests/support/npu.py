"""Compiling for NPUs."""

from support.programs import ROOT

TESTNPU = f"--target={ROOT}/tests/devices/testnpu.py"
