import pytest
from differential.compare import check


@pytest.mark.parametrize("seed", range(300))
def test_agrees_with_onnxruntime(seed):
    check(seed)
