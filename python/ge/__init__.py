"""Passes, custom ops, compiling and running for omkit, under the names that GE uses."""

# Nothing else is imported here, so that ge.rt2 loads without the compiler.
from ge._interpreter import require_matching as _require_matching

_require_matching(__name__, __path__[0], "_rt2")
