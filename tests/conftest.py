import os

import pytest

pytest.register_assert_rewrite("support")

# Those of the user who runs the tests must not reach the programs under test.
OUR_VARIABLES = ("ASCEND_", "ATC_", "DUMP_", "RT2_")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test works in an empty folder, with a cache of its own."""
    for name in [name for name in os.environ if name.startswith(OUR_VARIABLES)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))
    monkeypatch.chdir(tmp_path)
