import pytest
from ge import _op_registry
from ge.custom_op import unregister_op


@pytest.fixture(autouse=True)
def no_ops_left_behind():
    yield
    for op_type in {entry.op_type for entry in _op_registry._by_owner.get("", [])}:
        unregister_op(op_type)
