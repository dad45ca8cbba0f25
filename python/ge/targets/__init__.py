"""Targets, which put a vendor's compiler for an NPU behind `atc --target`."""

from ge.targets._errors import TargetError
from ge.targets._setup import Setup
from ge.targets._target import Model, Node, Target, register_target
from ge.targets._tools import run_tool

__all__ = ["Model", "Node", "Setup", "Target", "TargetError", "register_target", "run_tool"]
