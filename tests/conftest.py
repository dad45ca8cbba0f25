import os

import pytest

pytest.register_assert_rewrite("support")

# Those of the user who runs the tests must not reach the programs under test.
OUR_VARIABLES = ("ASCEND_", "ATC_", "DUMP_", "RT2_")

# ONNX Runtime, which many tests compare with, would otherwise report to Microsoft.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="the device that runs the models")


@pytest.fixture
def device(request):
    return request.config.getoption("device")


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    from support.deployment import install_runtime

    return install_runtime(tmp_path_factory.mktemp("runtime"))


@pytest.fixture(scope="session")
def acl_client(prefix):
    from support.deployment import build_acl_client

    return build_acl_client(prefix)


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch, device):
    """Each test works in an empty folder, with a cache of its own."""
    for name in [name for name in os.environ if name.startswith(OUR_VARIABLES)]:
        monkeypatch.delenv(name)
    if device != "cpu":
        monkeypatch.setenv("RT2_DEVICE", device)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))
    monkeypatch.chdir(tmp_path)
