"""A function for each custom op that is registered at this moment."""

from ge.es._op_functions import module_hooks

__getattr__, __dir__ = module_hooks(__name__, built_in=False)
