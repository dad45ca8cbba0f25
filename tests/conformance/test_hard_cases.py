import pytest
from conformance.hard_cases import ATOL, CASES, RTOL
from support.devices import run_thrice
from support.models import assert_outputs, compile_model


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_hard_case(case):
    model = compile_model(case.model, *case.flags)
    for feeds, expected in case.runs:
        assert_outputs(run_thrice(model, feeds), expected, RTOL, ATOL)
