"""A second machine, servers that misbehave, and trust."""

import itertools
import os
import shutil
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.caching import build, machine, make_project, pass_source
from support.models import onnx_model, random, save
from support.programs import atc, write
from support.servers import (
    PASSWORD,
    USER,
    BazelRules,
    S3Rules,
    Store,
    free_port,
    minio,
    nginx,
    serving,
)

PROJECT = {
    "passes/tune.py": pass_source("value = _helper.V", "import _helper"),
    "passes/_helper.py": "V = 1",
}
DOUBLE_WEIGHT = """
    from ge.graph import Tensor
    node = graph.find_node_by_name("weight")
    node.set_attr("value", Tensor(node.get_attr("value").numpy() * 2))
    value = 1
    """


@pytest.fixture(autouse=True)
def no_cloud_account(monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_") or name == "NETRC"]:
        monkeypatch.delenv(name)


def on_machine(name, *flags, env=None):
    """Builds a copy of the project in another folder, with another home."""
    checkout = Path(name, "work", name)
    shutil.copytree("project", checkout, dirs_exist_ok=True)
    return build(*flags, cwd=checkout, env=machine(name) | (env or {}))


def make_project_with_weights():
    make_project({"passes/tune.py": pass_source(DOUBLE_WEIGHT)}, "project")
    text = "(float[300,300] x) => (y) { h = Mul(x, weight)  y = LeakyRelu(h) }"
    save(onnx_model(text, {"weight": random(300, 300)}), "project/model.onnx")


def s3(endpoint, secret=PASSWORD):
    return {
        "ATC_REMOTE_CACHE": "s3://builds/atc",
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": USER,
        "AWS_SECRET_ACCESS_KEY": secret,
    }


def netrc(password=PASSWORD):
    return write("netrc", f"machine 127.0.0.1 login {USER} password {password}\n").absolute()


@contextmanager
def remote(kind):
    """The environment that reaches a fresh remote of that kind."""
    if kind == "folder":
        yield {"ATC_REMOTE_CACHE": f"file://{Path('shared').absolute()}"}
    elif kind == "nginx":
        with nginx() as url:
            certificate = Path("nginx/cert.pem").absolute()
            yield {"ATC_REMOTE_CACHE": url, "NETRC": netrc(), "SSL_CERT_FILE": certificate}
    elif kind == "bazel_rules":
        with serving(BazelRules()) as url:
            yield {"ATC_REMOTE_CACHE": url}
    else:
        with minio() if kind == "minio" else serving(S3Rules()) as url:
            yield s3(url)


@pytest.mark.parametrize("kind", ["folder", "nginx", "bazel_rules", "s3_rules", "minio"])
def test_a_second_machine_gets_all_hits_large_results_included(kind):
    make_project_with_weights()
    with remote(kind) as env:
        first = on_machine("first", "--share_weights", env=env)
        second = on_machine("second", env=env).assert_all_hits()
    assert second.om == first.om
    assert first.warnings == second.warnings == []
    on_machine("second").assert_all_hits()  # It has kept them.


def test_a_second_machine_gets_all_hits_from_a_bundle():
    make_project(PROJECT, "project")
    first = on_machine("first")
    assert "Exported 2 entries" in atc("cache", "export", "bundle", env=machine("first"))
    assert "Imported 2 entries" in atc("cache", "import", "bundle", env=machine("second"))
    assert on_machine("second").assert_all_hits().om == first.om


def test_computed_weights_stay_on_the_machine_unless_they_are_shared():
    make_project_with_weights()
    with remote("folder") as env:
        on_machine("first", env=env)
        on_machine("first", env=env).assert_all_hits()
        assert sum(path.stat().st_size for path in Path("shared").glob("*/*")) < 64 << 10
        assert "Left out 1 entry" in atc("cache", "export", "bundle", env=machine("first"))
        assert on_machine("second", env=env).hooks == ["tune"]
        on_machine("first", "--share_weights", env=env).assert_all_hits()
        on_machine("third", env=env).assert_all_hits()
        shutil.rmtree("shared/cas")
        assert "evicted" in on_machine("fourth", env=env).summary


def test_a_read_only_remote_is_not_written():
    make_project(PROJECT, "project")
    store = Store()
    with serving(store) as url:
        on_machine("first", f"--remote_cache={url}", "--remote_cache_mode=readonly")
    assert {method for method, _ in store.requests} == {"GET"}


OP = """
    from ge.custom_op import register_op, register_op_body
    from ge.runtime import TensorDesc

    @register_op(op_type="Scale")
    def scale(x: TensorDesc, *, by: float) -> TensorDesc:
        return TensorDesc(x.shape, x.data_type)

    @register_op_body(op_type="Scale")
    def body(x, *, by: float):
        return x * by
    """


def test_the_number_of_requests_does_not_grow_with_the_nodes():
    make_project(PROJECT | {"ops/scale.py": OP}, "project")
    nodes = " ".join(f"v{i + 1} = my.Scale<by={i + 1}.5>(v{i})" for i in range(20))
    model = onnx_model(f"(float[4] v0) => (y) {{ {nodes} y = LeakyRelu(v20) }}")
    save(model, "project/model.onnx")
    store = Store()
    with serving(store) as url:
        on_machine("first", f"--remote_cache={url}", "--py_op_path=ops")
        assert len(store.requests) <= 7
        store.requests.clear()
        on_machine("second", f"--remote_cache={url}", "--py_op_path=ops").assert_all_hits()
        assert len(store.requests) <= 4


def drip():
    for _ in range(200):
        time.sleep(0.1)
        yield b"x"


FAULTS = {
    "errors": (lambda files, path: (500, b"oops"), "HTTP status 500"),
    "garbage": (lambda files, path: (200, b"<html>Please log in</html>"), "an entry"),
    "nothing": (lambda files, path: (200, b""), "an entry is empty"),
    "half": (lambda files, path: (200, next(iter(files.values()))[:999]), "malformed"),
    "another_key": (
        lambda files, path: (200, next(files[name] for name in files if name != path)),
        "belongs to another key",
    ),
    "silence": (lambda files, path: (time.sleep(20), (404, b""))[1], "too slow"),
    "drip": (lambda files, path: (200, drip()), "too slow"),
    "flood": (lambda files, path: (200, itertools.repeat(bytes(1 << 20))), "too "),
}


@pytest.mark.parametrize(("answer", "cause"), FAULTS.values(), ids=FAULTS)
def test_a_faulty_server_costs_one_warning(answer, cause):
    make_project(PROJECT, "project")
    store = Store()
    with serving(store) as url:
        first = on_machine("first", f"--remote_cache={url}")
        files = dict(store.files)
        store.get = lambda path, headers: answer(files, path)
        second = on_machine("second", f"--remote_cache={url}")
    assert second.om == first.om
    assert [cause in warning for warning in second.warnings] == [True]


def test_a_server_that_is_down_costs_one_warning_that_shows_no_password():
    make_project(PROJECT, "project")
    first = on_machine("first", f"--remote_cache=http://{USER}:{PASSWORD}@127.0.0.1:{free_port()}")
    assert len(first.warnings) == 1
    assert PASSWORD not in first.output + str(first.report)
    on_machine("first").assert_all_hits()


@pytest.mark.parametrize("kind", ["nginx", "minio"])
def test_wrong_credentials_cost_one_warning_and_are_not_shown(kind):
    make_project(PROJECT, "project")
    with remote(kind) as env:
        wrong = {"NETRC": netrc("wrong-horse"), "AWS_SECRET_ACCESS_KEY": "wrong-horse"}
        first = on_machine("first", env=env | wrong)
    assert ["check the credentials" in warning for warning in first.warnings] == [True]
    assert "horse" not in first.output


def test_s3_credentials_can_come_from_netrc():
    make_project(PROJECT, "project")
    with remote("minio") as env:
        env |= {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": "", "NETRC": netrc()}
        assert on_machine("first", env=env).warnings == []
        on_machine("second", env=env).assert_all_hits()


def test_a_token_is_sent_as_one_header():
    make_project(PROJECT, "project")
    store, sent = Store(), set()
    store.get = lambda path, headers: (sent.add(headers["Authorization"]), (404, b""))[1]
    with serving(store) as url:
        on_machine("first", env={"ATC_REMOTE_CACHE": url, "ATC_REMOTE_CACHE_TOKEN": "abc"})
        bad = on_machine(
            "first", env={"ATC_REMOTE_CACHE": url, "ATC_REMOTE_CACHE_TOKEN": "a\nb: c"}
        )
    assert sent == {"Bearer abc"}
    assert "line break" in bad.warnings[0]


def test_a_damaged_remote_is_repaired_by_the_next_writer():
    make_project(PROJECT, "project")
    with remote("folder") as env:
        first = on_machine("first", env=env)
        for path in Path("shared/ac").iterdir():
            content = bytearray(path.read_bytes())
            content[len(content) // 2] ^= 1
            path.write_bytes(content)
        second = on_machine("second", env=env)
        assert (second.om, second.hooks, len(second.warnings)) == (first.om, ["tune"], 1)
        assert on_machine("third", env=env).assert_all_hits().warnings == []


def test_with_a_trust_key_only_entries_that_it_signed_are_accepted():
    make_project(PROJECT, "project")
    for name in ("ours", "theirs"):
        atc("cache", "keygen", name)
    assert Path("ours.key").stat().st_mode & 0o077 == 0
    assert "exists already" in atc("cache", "keygen", "ours", status=255)
    keys = Path.cwd()
    # As an editor on Windows would save it.
    (keys / "ours.pub").write_bytes(
        b"\xef\xbb\xbf" + (keys / "ours.pub").read_bytes().replace(b"\n", b"\r\n")
    )
    reader = (f"--cache_trust_key={keys}/ours.pub", "--cache_mode=readonly")
    with remote("folder") as env:
        on_machine("unsigned", env=env)
        assert "an unsigned entry was refused" in on_machine("reader", *reader, env=env).summary
        on_machine("stranger", f"--cache_sign_key={keys}/theirs.key", env=env)
        refused = on_machine("reader", *reader, env=env)
        assert "no trusted key signed" in refused.summary
        assert refused.hooks == ["tune"]
        on_machine("writer", f"--cache_sign_key={keys}/ours.key", env=env)
        on_machine("reader", *reader, env=env).assert_all_hits()
    atc("cache", "export", "bundle", env=machine("stranger"))
    imported = atc("cache", "import", "bundle", reader[0], env=machine("reader"))
    assert "Imported 0 entries" in imported
    assert "Refused 2 entries" in imported
