"""ge.onnxruntime under ONNX Runtime's name, for `python -m ge.onnxruntime`."""

import sys
from importlib.machinery import PathFinder

from ge._stand_in import is_stand_in
from ge.onnxruntime import *  # noqa: F403
from ge.onnxruntime import __getattr__, capi  # noqa: F401

sys.modules["onnxruntime.capi"] = capi
sys.modules.update({f"onnxruntime.capi.{name}": getattr(capi, name) for name in capi.__all__})

# Its quantisers and other tools are plain Python, so they are taken from it where it is installed.
_real = PathFinder.find_spec(__name__, [x for x in sys.path if not is_stand_in(str(x))])
if _real is not None and _real.origin is not None:
    __path__ = list(_real.submodule_search_locations or [])
