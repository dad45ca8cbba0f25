import pytest
from ge.passes import clear_registered_passes
from support.models import onnx_model, save
from support.programs import atc


@pytest.fixture(autouse=True)
def no_passes_left_registered():
    yield
    clear_registered_passes()


@pytest.fixture
def build():
    """Runs atc on a small model, and returns what it printed."""
    save(onnx_model("(float[N, 3] x) => (y) { [first] h = Neg(x) [second] y = Relu(h) }"))
    return lambda *flags, **options: atc("--model=model.onnx", "--output=model", *flags, **options)
