import pytest
from differential.compare import check

# A quantiser in this graph has a tie that only one shake in twelve tips.
RARE_TIE = 3841


@pytest.mark.parametrize("seed", [*range(300), RARE_TIE])
def test_agrees_with_onnxruntime(seed):
    check(seed)
