"""`import acl`, called as Huawei's samples call it."""

import ast
import gc
import re
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from ge import offline_compile
from ge.graph import Graph
from support.cann import MODES, PACKAGES, compile_mode, expected, feeds_for
from support.deployment import BUILD
from support.models import assert_outputs, compile_model, onnx_model, random, save
from support.programs import atc, run, write

TO_DEVICE, TO_HOST = 1, 2
ROOM = 1 << 20


def ok(result):
    *values, status = result if isinstance(result, tuple) else [result]
    assert status == 0, sys.modules["acl"].get_recent_err_msg()
    return values[0] if len(values) == 1 else values


class Request:
    """The datasets of one run."""

    def __init__(self, acl, model, mode, feeds):
        self.acl, self.model = acl, model
        self.desc = desc = acl.mdl.create_desc()
        ok(acl.mdl.get_desc(desc, model))
        self.inputs = self.dataset(acl.mdl.get_num_inputs, acl.mdl.get_input_size_by_index)
        self.outputs = self.dataset(acl.mdl.get_num_outputs, acl.mdl.get_output_size_by_index)
        for index, feed in enumerate(feeds):
            buffer = acl.mdl.get_dataset_buffer(self.inputs, index)
            address, room = acl.get_data_buffer_addr(buffer), acl.get_data_buffer_size(buffer)
            source = acl.util.bytes_to_ptr(feed.tobytes())
            ok(acl.rt.memcpy(address, room, source, feed.nbytes, TO_DEVICE))
        self.set_shape(mode, list(feeds[0].shape))

    def dataset(self, count, size_of):
        acl = self.acl
        dataset = acl.mdl.create_dataset()
        for index in range(count(self.desc)):
            size = size_of(self.desc, index) or ROOM
            buffer = acl.create_data_buffer(ok(acl.rt.malloc(size, 0)), size)
            assert acl.mdl.add_dataset_buffer(dataset, buffer) == (dataset, 0)
        return dataset

    def set_shape(self, mode, shape):
        acl, mdl = self.acl, self.acl.mdl
        if mode == "dymshape":
            desc = acl.create_tensor_desc(0, shape, 0)
            assert mdl.set_dataset_tensor_desc(self.inputs, desc, 0) == (self.inputs, 0)
            acl.destroy_tensor_desc(desc)
        elif mode != "static":
            index = ok(mdl.get_input_index_by_name(self.desc, "ascend_mbatch_shape_data"))
            where = self.model, self.inputs, index
            if mode == "dymbatch":
                ok(mdl.set_dynamic_batch_size(*where, shape[0]))
            elif mode == "dymhw":
                ok(mdl.set_dynamic_hw_size(*where, *shape[2:]))
            else:
                dims = {"name": "", "dimCount": 5, "dims": [*shape, 1]}
                ok(mdl.set_input_dynamic_dims(*where, dims))
            assert ok(mdl.get_cur_output_dims(self.desc, 0))["dims"] == shape

    def result(self, index):
        acl = self.acl
        desc = acl.mdl.get_dataset_tensor_desc(self.outputs, index)
        rank, size = acl.get_tensor_desc_num_dims(desc), acl.get_tensor_desc_size(desc)
        shape = [ok(acl.get_tensor_desc_dim_v2(desc, axis)) for axis in range(rank)]
        host = ok(acl.rt.malloc_host(size))
        source = acl.get_data_buffer_addr(acl.mdl.get_dataset_buffer(self.outputs, index))
        ok(acl.rt.memcpy(host, size, source, size, TO_HOST))
        data = acl.util.ptr_to_bytes(host, size)
        ok(acl.rt.free_host(host))
        return np.frombuffer(data, np.float32).reshape(shape)

    def results(self):
        return [self.result(0), self.result(1)]


def load(acl, mode):
    compile_mode(mode)
    return ok(acl.mdl.load_from_file("model.om"))


@pytest.mark.parametrize("mode", MODES)
def test_each_shape_mode(acl, mode):
    model = load(acl, mode)
    for shape in MODES[mode].shapes:
        feeds = feeds_for(shape)
        request = Request(acl, model, mode, feeds)
        ok(acl.mdl.execute(model, request.inputs, request.outputs))
        assert_outputs(request.results(), expected(*feeds))
    ok(acl.mdl.unload(model))


@pytest.mark.parametrize("mode", MODES)
def test_each_shape_mode_asynchronously_with_callbacks(acl, mode):
    model = load(acl, mode)
    context, stream = ok(acl.rt.get_context()), ok(acl.rt.create_stream())

    def serve(arguments):
        ok(acl.rt.set_context(arguments[0]))
        while True:
            acl.rt.process_report(arguments[1])

    answers = []
    thread = ok(acl.util.start_thread(serve, [context, -1]))
    ok(acl.rt.subscribe_report(thread, stream))
    all_feeds = [feeds_for(shape, seed) for seed, shape in enumerate(MODES[mode].shapes * 3)]
    for feeds in all_feeds:
        request = Request(acl, model, mode, feeds)
        ok(acl.mdl.execute_async(model, request.inputs, request.outputs, stream))
        ok(acl.rt.launch_callback(lambda x: answers.append(x[0].results()), [request], 1, stream))
    ok(acl.rt.synchronize_stream(stream))
    ok(acl.rt.unsubscribe_report(thread, stream))
    ok(acl.util.stop_thread(thread))
    ok(acl.rt.destroy_stream(stream))
    assert thread not in [other.ident for other in threading.enumerate()]
    for answer, feeds in zip(answers, all_feeds, strict=True):
        assert_outputs(answer, expected(*feeds))


def test_threads_share_a_model(acl):
    model = load(acl, "dymshape")

    def work(seed):
        feeds = feeds_for((1 + seed % 3, 3, 9, 11), seed)
        request = Request(acl, model, "dymshape", feeds)
        ok(acl.mdl.execute(model, request.inputs, request.outputs))
        assert_outputs(request.results(), expected(*feeds))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(24)))


def test_gears_are_listed(acl):
    def desc_of(mode):
        desc = acl.mdl.create_desc()
        ok(acl.mdl.get_desc(desc, load(acl, mode)))
        return desc

    assert acl.mdl.get_dynamic_batch(desc_of("dymbatch"))[0]["batchCount"] == 3
    hw = {"hwCount": 3, "hw": [[2, 6], [6, 2], [7, 8]]}
    assert acl.mdl.get_dynamic_hw(desc_of("dymhw"), -1) == (hw, 0)
    desc = desc_of("dymdims")
    assert acl.mdl.get_input_dynamic_gear_count(desc, -1) == (3, 0)
    gears = ok(acl.mdl.get_input_dynamic_dims(desc, -1, 3))
    assert [gear["dims"] for gear in gears] == [[1, 3, 4, 6, 1], [3, 3, 4, 2, 1], [4, 3, 4, 9, 1]]
    assert acl.mdl.get_input_dynamic_dims(desc, -1, 2) == ([], 100000)
    assert acl.mdl.get_input_dims(desc, 1) == ({"name": "scale", "dimCount": 1, "dims": [1]}, 0)
    assert acl.mdl.get_input_data_type(desc, 1) == 3
    assert acl.mdl.get_output_name_by_index(desc, 1) == "most:0:peaks"


def test_the_other_ways_to_load(acl):
    compile_mode("static")
    file = Path("model.om").read_bytes()
    memory = acl.util.bytes_to_ptr(file), len(file)
    work, weights = ok(acl.mdl.query_size(Path("model.om")))
    assert ok(acl.mdl.query_size_from_mem(*memory)) == [work, weights]
    room = ok(acl.rt.malloc(work, 0)), work, ok(acl.media.dvpp_malloc(weights)), weights
    config = acl.mdl.create_config_handle()
    ok(acl.mdl.set_config_opt(config, 1, 1))
    ok(acl.mdl.set_config_opt(config, 2, "model.om"))
    feeds = feeds_for(MODES["static"].shapes[0])
    for model in [
        ok(acl.mdl.load_from_mem(*memory)),
        ok(acl.mdl.load_from_mem_with_mem(*memory, *room)),
        ok(acl.mdl.load_from_file_with_mem("model.om", *room)),
        ok(acl.mdl.load_with_config(config)),
    ]:
        request = Request(acl, model, "static", feeds)
        ok(acl.mdl.execute(model, request.inputs, request.outputs))
        assert_outputs(request.results(), expected(*feeds))
    ok(acl.media.dvpp_free(room[2]))


def test_a_bundle_is_loaded_run_and_unloaded_as_one(acl):
    entries = []
    for op in ["Neg", "Abs"]:
        text = f"graph g(x: float32[2,3]) {{ y = {op}(x) return y }}"
        entries.append(offline_compile.GraphWithOptions(Graph.from_text(text)))
    offline_compile.build_initialize()
    try:
        offline_compile.bundle_save_model("pair", offline_compile.bundle_build_model(entries))
    finally:
        offline_compile.build_finalize()
    file, x = Path("pair.om").read_bytes(), random(2, 3)
    for bundle in [
        ok(acl.mdl.bundle_load_from_file("pair.om")),
        ok(acl.mdl.bundle_load_from_mem(acl.util.bytes_to_ptr(file), len(file))),
    ]:
        assert acl.mdl.bundle_get_model_num(bundle) == (2, 0)
        for index, wanted in enumerate([-x, abs(x)]):
            model = ok(acl.mdl.bundle_get_model_id(bundle, index))
            request = Request(acl, model, "static", [x])
            ok(acl.mdl.execute(model, request.inputs, request.outputs))
            assert_outputs([request.result(0)], [wanted])
        assert acl.mdl.bundle_get_model_id(bundle, 2)[1] != 0
        assert acl.mdl.unload(model) != 0
        ok(acl.mdl.bundle_unload(bundle))
        assert acl.mdl.execute(model, request.inputs, request.outputs) != 0
    assert acl.mdl.load_from_file("pair.om")[1] != 0
    assert "it is a bundle" in acl.get_recent_err_msg()


def test_events_order_streams(acl):
    first, second = ok(acl.rt.create_stream()), ok(acl.rt.create_stream())
    start, end = ok(acl.rt.create_event()), ok(acl.rt.create_event())
    memory, copy = ok(acl.rt.malloc(ROOM, 0)), np.zeros(ROOM, np.uint8)
    ok(acl.rt.subscribe_report(threading.get_ident(), first))
    ok(acl.rt.record_event(start, first))
    ok(acl.rt.launch_callback(len, [], 1, first))
    ok(acl.rt.memset_async(memory, ROOM, 7, ROOM, first))
    ok(acl.rt.record_event(end, first))
    ok(acl.rt.stream_wait_event(second, end))
    ok(acl.rt.memcpy_async(acl.util.numpy_to_ptr(copy), ROOM, memory, ROOM, TO_HOST, second))
    assert acl.rt.query_event_status(end) == (0, 0)
    ok(acl.rt.process_report(-1))
    ok(acl.rt.synchronize_stream(second))
    assert (copy == 7).all()
    assert ok(acl.rt.event_elapsed_time(start, end)) > 0
    assert acl.rt.process_report(120) == 507012


def test_the_exception_callback_gets_the_tensors_of_the_op_that_failed(acl):
    text = """(float[4,5] x, int32[3] i) => (y) {
        e = Exp(x)  j = Abs(i)  [pick] p = Gather(e, j)  y = Softmax(p) }"""
    compile_model(onnx_model(text))
    model, x = ok(acl.mdl.load_from_file("model.om")), random(4, 5)
    request = Request(acl, model, "static", [x, np.int32([-1, -7, 2])])
    heard = []

    def read(descs, index):
        desc = acl.get_tensor_desc_by_index(descs, index)
        rank, dtype = acl.get_tensor_desc_num_dims(desc), acl.get_tensor_desc_type(desc)
        shape = [acl.get_tensor_desc_dim(desc, axis) for axis in range(rank)]
        address = acl.get_tensor_desc_address(desc)
        data = acl.util.ptr_to_bytes(address, acl.get_tensor_desc_size(desc))
        array = np.frombuffer(data, {0: np.float32, 3: np.int32}[dtype]).reshape(shape)
        return acl.get_tensor_desc_name(desc), array

    def hear(info):
        ids = [
            getattr(acl.rt, f"get_{x}_id_from_exception_info") for x in ("device", "stream", "task")
        ]
        name, *lists = ok(acl.mdl.create_and_get_op_desc(*(f(info) for f in ids), 256))
        heard.append(name)
        for descs, count in lists[:2], lists[2:]:
            heard.append(dict(read(descs, index) for index in range(count)))

    ok(acl.rt.set_exception_info_callback(hear))
    status = acl.mdl.execute(model, request.inputs, request.outputs)
    ok(acl.rt.set_exception_info_callback(None))
    assert status != 0
    assert "index 7 is out of range" in acl.get_recent_err_msg()
    name, inputs, outputs = heard
    assert (name, list(inputs), outputs["y"].shape) == ("pick", ["data", "indices"], (3, 5))
    assert_outputs(list(inputs.values()), [np.exp(x), np.int32([1, 7, 2])])


def test_the_exception_callback_gets_a_table_of_weights_with_no_copy(acl):
    table = random(64, 8)
    compile_model(onnx_model("(int32[1] i) => (y) { y = Gather(table, i) }", {"table": table}))
    model = ok(acl.mdl.load_from_file("model.om"))
    request, heard = Request(acl, model, "static", [np.int32([64])]), []

    def hear(info):
        task = acl.rt.get_task_id_from_exception_info(info)
        _, inputs, *_ = ok(acl.mdl.create_and_get_op_desc(0, 0, task, 256))
        address = acl.get_tensor_desc_address(acl.get_tensor_desc_by_index(inputs, 0))
        heard.append((address, acl.util.ptr_to_bytes(address, table.nbytes)))
        if len(heard) == 1:  # A copy for this second failure would lie beside the first.
            acl.mdl.execute(model, request.inputs, request.outputs)

    ok(acl.rt.set_exception_info_callback(hear))
    acl.mdl.execute(model, request.inputs, request.outputs)
    ok(acl.rt.set_exception_info_callback(None))
    assert heard == [(heard[0][0], table.tobytes())] * 2


def test_mistakes_give_statuses(acl):
    model = load(acl, "static")
    request = Request(acl, model, "static", feeds_for(MODES["static"].shapes[0]))
    assert acl.mdl.load_from_file("absent.om")[1] == 145002
    assert "absent.om" in acl.get_recent_err_msg()
    assert acl.get_recent_err_msg() is None
    assert acl.mdl.execute(model + 99, request.inputs, request.outputs) == 145003
    assert acl.mdl.execute(model, 12345, None) == 100000
    assert acl.mdl.get_input_dims(request.desc, -1)[1] == 100000
    assert acl.rt.malloc(-1, 0)[1] != 0
    assert acl.rt.free(12345) != 0
    assert acl.rt.set_device(1) == 107001
    assert acl.util.stop_thread(12345) != 0
    buffer = acl.mdl.get_dataset_buffer(request.outputs, 0)
    address = acl.get_data_buffer_addr(buffer)
    assert acl.rt.memcpy(address, 4, address, 8, TO_DEVICE) == 100000
    ok(acl.update_data_buffer(buffer, address, np.int64(4)))
    assert acl.mdl.execute(model, request.inputs, request.outputs) == 100018


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        ("acl.rt.malloc(4)", TypeError, "malloc() takes 2 arguments, but got 1"),
        ("acl.rt.malloc(4.5, 0)", TypeError, "float"),
        ("acl.mdl.unload(2**32 + 1)", OverflowError, "4294967297 does not fit in 32 bits"),
        ("acl.rt.free(2**64)", OverflowError, "too big"),
        ("acl.util.ptr_to_bytes(0, 4)", ValueError, "the address is 0"),
        ("acl.util.ptr_to_numpy(64, (1,), 17)", ValueError, "not one of numbers"),
        ("acl.util.numpy_to_ptr(np.eye(3).T[:2])", ValueError, "numpy_contiguous_to_ptr"),
        ("acl.media.dvpp_jpeg_decode_async", AttributeError, "no acl.media.dvpp_jpeg_decode_async"),
        ("acl.op.execute_v2", AttributeError, "no acl.op.execute_v2: it has no single-operator"),
        ("acl.prof", AttributeError, "omkit has no acl.prof"),
    ],
)
def test_what_cannot_reach_the_library_raises(acl, call, error, message):
    with pytest.raises(error, match=re.escape(message)):
        eval(call)


def test_addresses_are_not_copies(acl):
    array = np.arange(6, dtype=np.float32).reshape(2, 3)
    acl.util.ptr_to_numpy(acl.util.numpy_to_ptr(array), (6,), 11)[4] = -1
    assert array[1, 1] == -1
    address, dense = acl.util.numpy_contiguous_to_ptr(array.T)
    assert address == dense.ctypes.data
    assert acl.util.ptr_to_bytes(address, 24) == array.T.tobytes()


def test_memory_outlasts_careless_programs(acl):
    size = 40 << 20  # The allocator gives such a block back to the system at once.
    source = acl.util.bytes_to_ptr(b"\5" * size)
    host = ok(acl.rt.malloc_host(size))
    ok(acl.rt.memcpy(host, size, source, size, 0))
    view = acl.util.ptr_to_numpy(host, (size,), 1)
    ok(acl.rt.free_host(host))
    assert acl.rt.free_host(host) != 0
    assert (view == 5).all()
    del view
    gc.collect()
    assert acl.rt.free_host(host) != 0
    passed = np.zeros(1)
    before = sys.getrefcount(passed)
    for array in [passed, *np.zeros((40, 1))]:
        acl.util.numpy_to_ptr(array)
    assert sys.getrefcount(passed) == before


def test_temporaries_last_while_a_stream_or_a_data_buffer_needs_them(acl):
    rows, busy = np.arange(500 * 64, dtype=np.int32).reshape(500, 64), 64 << 20
    stream, host = ok(acl.rt.create_stream()), ok(acl.rt.malloc_host(busy))
    ok(acl.rt.memset_async(host, busy, 0, busy, stream))
    for index, row in enumerate(rows):
        source = acl.util.bytes_to_ptr(row.tobytes())
        ok(acl.rt.memcpy_async(host + 256 * index, 256, source, 256, 0, stream))
    ok(acl.rt.synchronize_stream(stream))
    assert acl.util.ptr_to_bytes(host, rows.nbytes) == rows.tobytes()
    ok(acl.rt.destroy_stream(stream))
    ok(acl.rt.free_host(host))

    buffers = [acl.create_data_buffer(acl.util.bytes_to_ptr(row.tobytes()), 256) for row in rows]
    for buffer, row in zip(buffers, rows, strict=True):
        assert acl.util.ptr_to_bytes(acl.get_data_buffer_addr(buffer), 256) == row.tobytes()
        ok(acl.destroy_data_buffer(buffer))


def lend_others(acl):
    for array in np.zeros((40, 1)):
        acl.util.numpy_to_ptr(array)


def test_a_temporary_is_kept_no_longer_and_no_shorter_than_it_is_needed(acl):
    array = np.zeros(8)
    alone = sys.getrefcount(array)
    address = acl.util.numpy_to_ptr(array)
    buffer = acl.create_data_buffer(address, 8)
    lend_others(acl)
    ok(acl.update_data_buffer(buffer, address + 8, 8))
    assert sys.getrefcount(array) == alone + 1
    ok(acl.destroy_data_buffer(buffer))
    assert sys.getrefcount(array) == alone

    stream, host = ok(acl.rt.create_stream()), ok(acl.rt.malloc_host(64))
    for wait in acl.rt.synchronize_device, lambda: acl.rt.synchronize_stream(stream):
        ok(acl.rt.memcpy_async(host, 64, acl.util.numpy_to_ptr(array), 64, 0, stream))
        lend_others(acl)
        ok(wait())
        assert sys.getrefcount(array) == alone
    ok(acl.rt.destroy_stream(stream))
    ok(acl.rt.free_host(host))


@pytest.mark.parametrize("call", ["execute", "memcpy", "memcpy2d", "memset"])
def test_a_stream_keeps_temporaries_whose_data_buffers_have_gone(acl, call):
    compile_model(onnx_model("(int32[8] x) => (y) { y = Neg(x) }"))
    model, stream = ok(acl.mdl.load_from_file("model.om")), held_stream(acl)
    arrays = [np.arange(8, dtype=np.int32), np.zeros(8, np.int32)]
    alive = [weakref.ref(array) for array in arrays]
    x, y = addresses = [acl.util.numpy_to_ptr(array) for array in arrays]
    buffers = [acl.create_data_buffer(address, 32) for address in addresses]
    del arrays
    lend_others(acl)
    if call == "execute":
        datasets = [ok(acl.mdl.add_dataset_buffer(acl.mdl.create_dataset(), b)) for b in buffers]
        ok(acl.mdl.execute_async(model, *datasets, stream))
    elif call == "memcpy":
        ok(acl.rt.memcpy_async(y, 32, x, 32, 0, stream))
    elif call == "memcpy2d":
        ok(acl.rt.memcpy2d_async(y, 4, x, 8, 4, 4, 0, stream))
    else:
        ok(acl.rt.memset_async(y, 32, 255, 32, stream))
    ok(acl.destroy_data_buffer(buffers[0]))
    ok(acl.update_data_buffer(buffers[1], 0, 0))
    lend_others(acl)
    ok(acl.rt.synchronize_stream(None))  # Another stream.
    were_kept = [array() is not None for array in alive]
    result = alive[1]()
    ok(acl.rt.process_report(-1))
    ok(acl.rt.synchronize_stream(stream))
    ok(acl.rt.destroy_stream(stream))
    assert were_kept == [True, True]
    wanted = {"execute": -np.arange(8), "memcpy": range(8), "memcpy2d": [0, 2, 4, 6, 0, 0, 0, 0]}
    assert result.tolist() == list(wanted.get(call, [-1] * 8))
    del result
    assert [array() for array in alive] == [None, None]


def held_stream(acl):
    """It stands still until this thread calls process_report."""
    stream = ok(acl.rt.create_stream())
    ok(acl.rt.subscribe_report(threading.get_ident(), stream))
    ok(acl.rt.launch_callback(len, [], 1, stream))
    return stream


def test_a_temporary_waits_for_each_stream_that_could_touch_it_and_for_no_other(acl):
    earlier = held_stream(acl)
    array = np.zeros(8)
    alive = weakref.ref(array)
    acl.util.numpy_to_ptr(array)
    del array
    lend_others(acl)
    was_dropped = alive() is None

    array = np.zeros(8)
    alive, address = weakref.ref(array), acl.util.numpy_to_ptr(array)
    del array
    with ThreadPoolExecutor(1) as pool:
        later = pool.submit(held_stream, acl).result()
        ok(acl.rt.memset_async(address, 64, 1, 64, earlier))
        ok(acl.rt.memset_async(address, 64, 1, 64, later))
        lend_others(acl)
        ok(pool.submit(acl.rt.process_report, -1).result())
    ok(acl.rt.synchronize_stream(later))
    was_kept = alive() is not None
    ok(acl.rt.process_report(-1))
    ok(acl.rt.synchronize_stream(earlier))
    for stream in earlier, later:
        ok(acl.rt.destroy_stream(stream))
    assert (was_dropped, was_kept, alive()) == (True, True, None)


def test_a_data_buffer_keeps_what_it_took_from_another(acl):
    whole = np.zeros(100, np.uint8)
    alive, address = weakref.ref(whole), acl.util.numpy_to_ptr(whole)
    first = acl.create_data_buffer(address, 100)
    part = acl.create_data_buffer(acl.util.numpy_to_ptr(whole[10:20]), 10)
    del whole
    lend_others(acl)
    second = acl.create_data_buffer(address + 50, 50)
    ok(acl.destroy_data_buffer(first))
    ok(acl.destroy_data_buffer(part))
    assert alive() is not None
    ok(acl.destroy_data_buffer(second))
    assert alive() is None


def test_other_threads_do_not_push_a_temporary_out(acl):
    array = np.zeros(8)
    alive = weakref.ref(array)
    acl.util.numpy_to_ptr(array)
    del array
    with ThreadPoolExecutor(1) as pool:
        pool.submit(lend_others, acl).result()
    assert alive() is not None
    acl.util.bytes_to_ptr(b"next")
    assert alive() is None


def test_out_parameters_come_in_their_order(acl):
    free, total = ok(acl.rt.get_mem_info(1))
    assert 0 < free <= total  # Equal in a container that has a limit and no statistics.
    assert acl.get_version() == (1, 0, 0, 0)


def test_a_program_may_end_in_the_middle_of_its_work():
    program = """if True:
        import acl, sys
        assert acl.init() == 0 and acl.rt.set_device(0) == 0 and "numpy" not in sys.modules
        def serve(_):
            while True:
                acl.rt.process_report(1)
        stream, _ = acl.rt.create_stream()
        acl.rt.subscribe_report(acl.util.start_thread(serve, [])[0], stream)
        acl.rt.launch_callback(lambda x: x[0], [], 1, stream)
        assert acl.rt.synchronize_stream(stream) == 0
        acl.app_log(3, "100%s")
        for _ in range(2000):
            acl.rt.launch_callback(len, [], 1, stream)
    """
    printed = run(sys.executable, "-c", program)
    assert "IndexError" in printed
    assert re.search(r"<string>.*11.*100%s", printed)


def ends_quietly(program, text="(float[2] x, int32[1] i) => (y) { y = Gather(x, i) }", *flags):
    """The program finds a stream, and a run that fails."""
    atc(f"--model={save(onnx_model(text))}", "--output=model", *flags)
    start = """if True:
        import acl, ctypes, threading, time
        assert acl.init() == 0 and acl.rt.set_device(0) == 0
        (model, _), (stream, _) = acl.mdl.load_from_file("model.om"), acl.rt.create_stream()
        inputs, outputs = acl.mdl.create_dataset(), acl.mdl.create_dataset()
        for dataset, size in (inputs, 8), (inputs, 4), (outputs, 4):
            memory, _ = acl.rt.malloc(size, 0)
            acl.rt.memset(memory, size, 1, size)  # As an index, this is out of range.
            acl.mdl.add_dataset_buffer(dataset, acl.create_data_buffer(memory, size))
        assert acl.rt.subscribe_report(threading.get_ident(), stream) == 0
    """
    return run(sys.executable, "-c", start + program) == ""


def test_callbacks_that_come_after_python_has_ended_are_dropped():
    assert ends_quietly("""
        assert acl.rt.set_exception_info_callback(print) == 0
        assert acl.rt.launch_callback(print, "too late", 1, stream) == 0
        assert acl.mdl.execute_async(model, inputs, outputs, stream) == 0
        # C's exit handlers run after Python's end, the last one first.
        at_exit, library = ctypes.CDLL(None)["__cxa_atexit"], ctypes.CDLL("libascendcl.so")
        at_exit(library.aclrtSynchronizeStream, ctypes.c_void_p(stream), None)
        at_exit(library.aclrtProcessReport, ctypes.c_void_p(-1), None)
    """)


def test_a_destructor_may_wait_for_a_stream_whose_callbacks_nobody_runs():
    assert ends_quietly("""
        class Owner:
            def __del__(self, destroy=acl.rt.destroy_stream, stream=stream):
                assert destroy(stream) == 0
        owner = Owner()
        for _ in range(2):
            assert acl.rt.launch_callback(len, [], 1, stream) == 0
    """)


def test_a_program_may_end_within_its_exception_callback():
    assert ends_quietly("""
        class Slow:
            def __del__(self, sleep=time.sleep):
                sleep(0.1)
        def hear(_):
            heard.set()
            while True:
                time.sleep(0.001)
        heard, threading.slow = threading.Event(), Slow()
        assert acl.rt.set_exception_info_callback(hear) == 0
        assert acl.mdl.execute_async(model, inputs, outputs, stream) == 0
        heard.wait()
    """)


def test_a_destructor_may_wait_for_a_stream_that_has_a_python_op_to_run(monkeypatch):
    op = """if True:
        from ge.custom_op import register_op, register_op_body
        from ge.runtime import TensorDesc
        @register_op(op_type="Echo")
        def meta(x: TensorDesc) -> TensorDesc:
            return TensorDesc(x.shape, x.data_type)
        @register_op_body(op_type="Echo")
        def body(x):
            return x if x[0] > 0 else -x
    """
    monkeypatch.setenv("ASCEND_CUSTOM_OPP_PATH", str(write("echo.py", op)))
    monkeypatch.setenv("RT2_ALLOW_PYTHON_RUNTIME", "1")
    text = "(float[2] x, int32[1] i) => (y) { e = Echo(x)  y = Gather(e, i) }"
    program = """
        class Owner:
            def __del__(self, run=acl.mdl.execute_async, task=(model, inputs, outputs, stream),
                        wait=acl.rt.synchronize_stream, why=acl.get_recent_err_msg):
                assert run(*task) == 0 and wait(task[-1]) != 0 and "shutting down" in why()
        owner = Owner()
    """
    assert ends_quietly(program, text, "--allow_python_runtime")


def test_exit_handlers_still_get_their_callbacks():
    program = """if True:
        import atexit, threading
        atexit.register(lambda: acl.rt.process_report(-1))
        import acl
        acl.init(), acl.rt.set_device(0), acl.rt.subscribe_report(threading.get_ident(), None)
        acl.rt.launch_callback(print, "in time", 1, None)
    """
    assert run(sys.executable, "-c", program) == "in time\n"


def test_every_function_of_the_library_is_there_and_has_a_stub(acl):
    renamed = {
        "rt.get_soc_name": "get_soc_name",
        "rt.get_version": "get_version",
        "rt.set_current_context": "rt.set_context",
        "rt.get_current_context": "rt.get_context",
        "rt.un_subscribe_report": "rt.unsubscribe_report",
    }
    symbols = run("nm", "-D", "--defined-only", BUILD / "site/ge/lib/libascendcl.so")
    functions = re.findall(r" T acl(rt|mdl|dvpp|)(\w+)", symbols)
    assert len(functions) > 80
    for prefix, rest in functions:
        words = "_".join(re.findall(r"HW|[A-Z][a-z0-9]*", rest)).lower()
        name = {"": "", "dvpp": "media.dvpp_"}.get(prefix, f"{prefix}.") + words
        assert callable(eval(f"acl.{renamed.get(name, name)}"))
    for module in ["base", "rt", "mdl", "media", "util"]:
        stub = ast.parse((PACKAGES / f"acl/_native/{module}.pyi").read_text())
        native = vars(getattr(acl._native, module))
        stubbed = {node.name for node in stub.body if isinstance(node, ast.FunctionDef)}
        assert stubbed == {name for name in native if not name.startswith("__")}
