"""A second machine, servers that misbehave, and trust."""

import itertools
import os
import shutil
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.caching import build, machine, make_project, pass_source
from support.models import onnx_model, random, save
from support.programs import atc, run, write
from support.servers import (
    PASSWORD,
    USER,
    BazelRules,
    S3Rules,
    Store,
    free_port,
    minio,
    nginx,
    s3_error,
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
        atc("cache", "import", "bundle", env=machine("importer"))
        for reader in (on_machine("second", env=env), on_machine("importer")):
            assert reader.hooks == ["tune"]
            assert "--share_weights" in reader.summary
        on_machine("first", "--share_weights", env=env).assert_all_hits()
        on_machine("third", env=env).assert_all_hits()
        shutil.rmtree("shared/cas")
        assert "evicted" in on_machine("fourth", env=env).summary


@pytest.mark.parametrize("kind", ["folder", "nginx"])
def test_a_writer_with_local_hits_uploads_an_evicted_large_result_and_nothing_else(kind):
    make_project_with_weights()
    root = Path("shared" if kind == "folder" else "nginx/files/atc")
    with remote(kind) as env:
        on_machine("first", "--share_weights", env=env)
        files = {path: path.stat().st_ino for path in root.glob("*/*")}
        on_machine("first", "--share_weights", env=env).assert_all_hits()
        assert {path: path.stat().st_ino for path in root.glob("*/*")} == files
        shutil.rmtree(root / "cas")
        assert on_machine("first", "--share_weights", env=env).assert_all_hits().warnings == []
        on_machine("second", env=env).assert_all_hits()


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


class Flaky(S3Rules):
    """Gives `answer` to the first two requests of each kind for each file."""

    def __init__(self, answer):
        super().__init__()
        self.answer, self.attempts = answer, Counter()

    def fails(self, *request):
        self.attempts[request] += 1
        return self.attempts[request] <= 2

    def get(self, path, headers):
        return self.answer if self.fails("GET", path) else super().get(path, headers)

    def put(self, path, headers, body):
        return self.answer if self.fails("PUT", path) else super().put(path, headers, body)


@pytest.fixture
def warm():
    """Builds that offer a remote the entries of an earlier one, and so start no Python."""
    make_project(PROJECT, "project")
    on_machine("first")
    return lambda *flags, env=None: on_machine("first", *flags, env=env).assert_all_hits()


def test_passing_failures_are_retried(warm):
    answers = [(status, b"") for status in (408, 429, 500, 502, 504, None)]
    answers += [(503, s3_error("SlowDown")), (400, s3_error("RequestTimeout"))]
    answers += [(200, b"cut", [("Content-Length", "100")])]
    for number, answer in enumerate(answers):
        store = Flaky(answer)
        with serving(store) as url:
            assert warm(env=s3(url)).warnings == [], answer
            store.attempts.clear()
            assert on_machine(f"reader{number}", env=s3(url)).assert_all_hits().warnings == []


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((503, s3_error("SlowDown"), [("Retry-After", "120")]), "503 (SlowDown)"),
        ((429, b"", [("Retry-After", "Fri, 01 Jan 2100 00:00:00 GMT")]), "status 429"),
        ((307, b"", [("Location", "/elsewhere")]), "redirects are not followed"),
        ((301, s3_error("PermanentRedirect")), "set AWS_REGION"),
        ((400, s3_error("ExpiredToken", PASSWORD)), "(ExpiredToken); check the credentials"),
        ((403, s3_error("RequestTimeTooSkewed")), "clock"),
        ((403, s3_error("AccessDenied", "not authorized to perform: s3:GetObject")), "Denied"),
        ((400, s3_error("Odd\x1b[2J")), "(Odd)"),
    ],
)
def test_a_refusal_is_explained_and_not_asked_for_again(warm, answer, cause):
    store = Flaky(answer)
    with serving(store) as url:
        refused = warm(env=s3(url))
    assert [cause in warning for warning in refused.warnings] == [True]
    assert PASSWORD not in refused.output
    assert set(store.attempts.values()) == {1}
    assert all(path.startswith("/builds/") for _, path in store.requests)


def test_a_web_server_that_is_set_up_or_named_wrongly_gets_a_remedy(warm):
    store = Store()
    store.put = lambda *request: (409, b"")
    with serving(store) as url:
        assert "create the folders ac and cas" in warm(f"--remote_cache={url}").warnings[0]
    with remote("nginx") as env:
        url = env["ATC_REMOTE_CACHE"]
        for change, remedy in [
            ({"ATC_REMOTE_CACHE": url.replace("https", "http")}, "check the URL's scheme"),
            ({"ATC_REMOTE_CACHE": url + "x"}, "check the URL and allow PUT"),
            ({"SSL_CERT_FILE": "missing.pem"}, "check SSL_CERT_FILE"),
        ]:
            assert [remedy in warning for warning in warm(env=env | change).warnings] == [True]


@pytest.mark.parametrize("kind", ["folder", "s3_rules"])
def test_a_url_that_ends_in_a_line_break_names_the_same_remote(warm, kind):
    with remote(kind) as env:
        warm(env=env | {"ATC_REMOTE_CACHE": env["ATC_REMOTE_CACHE"] + "\r\n"})
        on_machine("second", env=env).assert_all_hits()


def test_a_retry_waits_as_long_as_the_server_asks(warm):
    store, opens = Store(), []

    def get(path, headers):
        opens.append(time.monotonic() + 1)
        return (503, b"", [("Retry-After", "1")]) if time.monotonic() < opens[0] else (404, b"")

    store.get = get
    with serving(store) as url:
        warm(f"--remote_cache={url}")
    assert max(Counter(store.requests).values()) == 2


@pytest.mark.parametrize("kind", ["s3_rules", "minio"])
def test_s3_takes_any_prefix_and_tells_a_misconfiguration_from_a_miss(warm, kind):
    no_keys = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": "", "NETRC": "/dev/null"}
    with remote(kind) as env:
        env |= {"ATC_REMOTE_CACHE": "s3://builds/os=linux/c++/a:b@c/50% é?#&"}
        assert warm(env=env | {"AWS_SECRET_ACCESS_KEY": PASSWORD + "\n"}).warnings == []
        assert on_machine("second", env=env).assert_all_hits().warnings == []
        for change, cause in [
            ({"ATC_REMOTE_CACHE": "s3://biulds/a@b"}, "s3://biulds/a@b failed"),
            ({"ATC_REMOTE_CACHE": "s3://biulds"}, "(NoSuchBucket); check the bucket's name"),
            (no_keys, "no credentials were found"),
            ({"AWS_SECRET_ACCESS_KEY": ""}, "set both"),
        ]:
            reader = on_machine(
                "third", "--cache_mode=readonly", "--remote_cache_mode=readonly", env=env | change
            )
            assert [cause in warning for warning in reader.warnings] == [True], reader.output


def test_nothing_is_sent_to_an_endpoint_that_is_in_doubt(warm):
    store = Store()
    with serving(store) as url:
        address = url.removeprefix("http://")
        for change, cause in [
            ({"AWS_ENDPOINT_URL": address}, "start it with https://"),
            ({"AWS_ENDPOINT_URL_S3": f"{USER}:{PASSWORD}@{address}"}, "start it with https://"),
            ({"AWS_REGION": "eu/west"}, "not a region's name"),
        ]:
            (warning,) = warm(env=s3(url) | {"AWS_SESSION_TOKEN": "token"} | change).warnings
            assert cause in warning
            assert PASSWORD not in warning
    assert store.requests == []


def test_a_query_follows_the_path_of_each_file(warm):
    store = Store()
    with serving(store) as url:
        warm(f"--remote_cache={url}/atc?sig=1")
        on_machine("second", f"--remote_cache={url}/atc?sig=1").assert_all_hits()
    assert all(path.startswith("/atc/ac/") and path.endswith("?sig=1") for path in store.files)


OLD_CURL = """
    #include <curl/curl.h>
    #include <dlfcn.h>
    #include <string.h>
    static curl_version_info_data* Old(CURLversion age) {
      static curl_version_info_data info = {.version = "7.81.0", .version_num = 0x075100};
      return &info;
    }
    void* dlsym(void* library, const char* name) {
      void* (*real)(void*, const char*) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
      return strcmp(name, "curl_version_info") ? real(library, name) : (void*)Old;
    }
    """


def test_a_libcurl_that_cannot_sign_is_named(warm):
    with remote("s3_rules") as env:
        (warning,) = warm(env=env | preload(OLD_CURL)).warnings
    assert "needs libcurl 7.86 or later, and this is 7.81.0" in warning


def preload(source):
    run("cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", "shim.so", write("shim.c", source))
    return {"LD_PRELOAD": Path("shim.so").absolute()}


# The call named by HANG never returns once its process has touched the shared folder.
DEAD_MOUNT = """
    #include <dlfcn.h>
    #include <stdlib.h>
    #include <string.h>
    int pause(void);
    static int touched;
    #define HANGS(call, path) long call(char* a, char* b, char* c) { \\
      touched |= strstr(path, "/shared/") != 0; \\
      while (touched && !strcmp(getenv("HANG"), #call)) pause(); \\
      return ((long (*)(char*, char*, char*))dlsym(RTLD_NEXT, #call))(a, b, c); }
    HANGS(open, a) HANGS(mkdir, a) HANGS(rename, a) HANGS(read, "") HANGS(write, "")
    """


def test_a_folder_on_a_dead_mount_costs_one_warning(warm):
    shim = preload(DEAD_MOUNT)
    with remote("folder") as env:
        for call in ("open", "mkdir", "write", "rename", "read"):
            if call == "read":
                warm(env=env)
            (warning,) = warm(env=env | shim | {"HANG": call}).warnings
            assert "too slow" in warning, call


def test_pipes_and_links_in_a_shared_folder_are_replaced(warm):
    with remote("folder") as env:
        warm(env=env)
        pipe, link = Path("shared/ac").iterdir()
        pipe.unlink()
        os.mkfifo(pipe)
        link.unlink()
        link.symlink_to(write("mine.txt", "mine").absolute())
        assert len(warm(env=env).warnings) == 1
        assert on_machine("second", env=env).assert_all_hits().warnings == []
    assert Path("mine.txt").read_text() == "mine"


def test_a_folder_is_named_as_in_any_url_and_a_reader_is_told_if_it_is_missing(warm):
    flag = f"--remote_cache={Path('our cache').absolute().as_uri()}"
    (warning,) = on_machine("second", flag, "--cache_mode=readonly").warnings
    assert "our cache': No such file or directory" in warning
    warm(flag)
    assert len(list(Path("our cache/ac").iterdir())) == 2


def test_export_replaces_only_a_bundle_and_never_with_nothing(warm):
    store = Path("first/.cache/atc/entries.mdb")
    for path in (Path("project/model.onnx"), store):
        before = path.read_bytes()
        refusal = atc("cache", "export", path, env=machine("first"), status=255)
        assert "is not a cache bundle" in refusal
        assert path.read_bytes() == before
    for _ in range(2):
        atc("cache", "export", "bundle", env=machine("first"))
    assert "is empty" in atc("cache", "export", "bundle", env=machine("second"), status=255)
    assert "Imported 2 entries" in atc("cache", "import", "bundle", env=machine("second"))


@pytest.mark.parametrize("name", ["ci.key", "ci.pub"])
def test_keygen_replaces_no_link_and_leaves_no_half_of_a_pair(name):
    Path(name).symlink_to("not/mounted/yet")
    assert "exists already" in atc("cache", "keygen", "ci", status=255)
    assert os.listdir() == [name]
    assert Path(name).is_symlink()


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
