import shutil
import sys
from pathlib import Path

import pytest
from support.cann import PACKAGES, compile_mode
from support.deployment import BUILD
from support.programs import run


@pytest.mark.parametrize("package", ["acl", "aclruntime", "ais_bench"])
def test_huaweis_packages_are_not_shadowed(package):
    printed = run(sys.executable, "-c", f"import ge, {package}", env={"PYTHONPATH": ""}, status=1)
    assert f"No module named '{package}'" in printed


def test_the_runtimes_package_has_them_too(prefix):
    compile_mode("static")
    installed = prefix / "cann/python/site-packages"
    assert not [path for path in installed.rglob("*") if path.is_symlink()]
    program = "import ais_bench.__main__ as m; m.main(); print(open('/proc/self/maps').read())"
    printed = run(sys.executable, "-c", program, "--model=model.om", env={"PYTHONPATH": installed})
    assert "throughput" in printed
    assert f"{prefix}/lib/libascendcl.so" in printed


@pytest.mark.parametrize(
    ("folder", "module"), [(BUILD / "site/ge", "_rt2"), (PACKAGES / "acl", "_native")]
)
def test_the_wrong_python_is_told_so(folder, module):
    Path(folder.name).mkdir()
    for name in ["__init__.py", "_interpreter.py"]:
        shutil.copy(folder / name, folder.name)
    Path(folder.name, f"{module}.cpython-39-x86_64-linux-gnu.so").touch()
    printed = run(sys.executable, "-c", f"import {folder.name}", status=1)
    assert f"was built for Python 3.9 on x86_64-linux-gnu, but {sys.executable} is" in printed
