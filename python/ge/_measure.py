"""Calls the function that --error_measure names. See compiler/budget/measure.cc."""

from __future__ import annotations

import json
import math
import os
import struct
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ge import _plugins
from ge.error import GeError
from ge.graph._elements import numpy_dtype
from ge.graph.types import DataType


def answer(request: bytes) -> bytes:
    offset = request.index(b"\n") + 1
    header = json.loads(request[:offset])
    arguments: list[dict[str, NDArray[Any]]] = []
    for side in ("expected", "actual"):
        arguments.append({})
        for name, code, shape in header[side]:
            array = np.frombuffer(request, numpy_dtype(DataType(code)), math.prod(shape), offset)
            arguments[-1][name] = array.reshape(shape).copy()
            offset += array.nbytes
    return struct.pack("d", _error(header["plugin"], header["function"], *arguments))


def _error(path: str, name: str, *outputs: dict[str, NDArray[Any]]) -> float:
    function = getattr(sys.modules[_plugins.module_name(path)], name, None)
    if not callable(function):
        raise GeError(f"--error_measure: {os.path.basename(path)} has no function '{name}'")
    result = function(*outputs)
    number = np.asarray(result)
    if number.size != 1 or number.dtype.kind not in "biuf" or number.item() < 0:
        raise GeError(
            f"--error_measure: '{name}' must return one number that is not negative, "
            f"but returned {result!r}"
        )
    error = float(number.item())
    return math.inf if math.isnan(error) else error
