"""There are no single-operator calls."""

from acl import _absent

__getattr__ = _absent.refusal(
    __name__, "it has no single-operator calls; load what atc --singleop writes with acl.mdl"
)
