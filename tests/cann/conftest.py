import sys

import pytest
from support.cann import PACKAGES


@pytest.fixture(autouse=True)
def packages_on_path(monkeypatch):
    """As set_env.sh has them, here and in the programs that a test starts."""
    monkeypatch.setattr(sys, "path", [str(PACKAGES), *sys.path])
    monkeypatch.setenv("PYTHONPATH", str(PACKAGES))


@pytest.fixture
def acl():
    import acl

    assert acl.rt.set_device(0) == 0
    yield acl
    assert acl.rt.reset_device(0) == 0


@pytest.fixture
def open_session():
    from ais_bench.infer.interface import InferSession

    return lambda path="model.om", **options: InferSession(0, path, **options)
