from ge import _bridge
from ops.op_table import PAGE, page


def test_the_page_is_current():
    assert PAGE.read_text(encoding="utf-8") == page(), "run tests/ops/op_table.py"


def test_every_import_aims_at_an_op():
    targets = {becomes for _, _, becomes in _bridge.onnx_ops() if becomes}
    assert targets <= set(_bridge.op_names(False))
