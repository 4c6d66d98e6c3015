"""What `pj.stats()` says of each specialization, and who is told."""

import ctypes
import gc
import html.parser
import json
import logging
import os
import random
import re
import threading
import time
import weakref
import zlib
from collections import namedtuple
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
from stats_schema import checked
from toolchains import run

import proteus_py as pj
from proteus_py.compiler.resource_usage import LIMITS, occupancy
from proteus_py.compiler.targets import PTX_VERSIONS
from proteus_py.dispatch import dispatcher, specializations
from proteus_py.dispatch.watcher import Admission
from proteus_py.inspection.events import timeline


@pj.function(specialize="modulus")
def rest(modulus, x):
    return x % modulus


def records(name="rest"):
    return pj.stats().kernels[name].specializations


def test_a_record_follows_its_code_from_the_compiler_to_memory_to_disk():
    for modulus in 7, 7, 7, 9:
        rest(modulus, 20)
    seven, nine = records()
    (code,) = (each for each in rest.specializations if each.constants == {"modulus": 7})
    assert (seven.key, seven.origin, seven.launches, nine.launches) == (code.key, "compiled", 3, 1)
    assert (seven.ir_bytes, seven.binary_bytes) == (len(code.ir), len(code.binary))
    assert list(seven.stages) == ["fold", "prepare", "optimize", "emit"]
    assert 0 < sum(seven.stages.values()) <= seven.compile_seconds
    assert seven.front_end_seconds > 0 and nine.front_end_seconds == 0
    unknown = seven.registers, seven.occupancy, seven.ptx_bytes, seven.seconds, seven.saved_seconds
    assert unknown == (None,) * 5 and pj.stats().saved_seconds is None

    pj.reset_stats()
    rest(9, 20)
    assert [(r.key, r.origin, r.launches, r.cause) for r in records()] == [
        (nine.key, "memory", 1, None)
    ]
    pj.configure(disk_cache=False)
    pj.configure(disk_cache=True)
    pj.reset_stats()
    rest(7, 20)
    (again,) = records()
    assert (again.origin, again.launches, again.stages) == ("disk", 1, seven.stages)


def test_constants_become_text_without_the_users_methods():
    @dataclass(frozen=True)
    class Shy:
        pair: tuple

        def __repr__(self):
            raise RuntimeError

    first = pj.function(specialize=["shy", "table"])(lambda shy, table: shy.pair.a + table[0])
    assert first(Shy(namedtuple("Pair", "a b")(1, np.float32(0.1))), np.ones(2)) == 2
    assert records("<lambda>")[0].constants == {
        "shy": "Shy(pair=Pair(a=1, b=0.1))",
        "table": f"<16 bytes, {zlib.crc32(np.ones(2).tobytes()):08x}>",
    }


def test_a_record_outlives_its_code():
    passing = pj.function(lambda x: x + 1)
    passing(1), passing(2)
    code = weakref.ref(passing.specializations[0])
    del passing
    pj.configure(disk_cache=False)
    gc.collect()
    assert code() is None and records("<lambda>")[0].launches == 2


def test_a_gpus_record_has_what_the_assembler_reports():
    @pj.kernel
    def shuffle(picks, out):
        tile, own = pj.shared_array(5000, pj.f64), pj.local_array(64, pj.f64)
        i = pj.grid(1)
        for k in range(64):
            own[picks[k]] = out[k]
        tile[i] = own[picks[i]]
        pj.sync_threads()
        out[i] = tile[picks[i]]

    code = shuffle.compile(np.zeros(64, int), np.zeros(64), grid=1, block=64, target="sm_90")
    (record,) = checked(pj.stats().to_dict())["kernels"]["shuffle"]["specializations"]
    assert record["block"] == [64, 1, 1] and list(record["stages"])[-1] == "assemble"
    assert (record["shared_bytes"], record["stack_bytes"], record["calls"]) == (40_000, 512, 0)
    assert (record["registers"], record["ptx_bytes"]) == (code.registers, len(code.ptx))
    assert record["occupancy"] == 5 * 64 / 2048  # five such blocks fill 228 KiB


def test_a_call_that_stays_is_counted():
    assert pj.function(lambda x: np.sin(x) + abs(x))(0.0) == 0
    assert records("<lambda>")[0].calls == 1


def test_occupancy_is_that_of_nvidias_calculator(cuda_home, clangxx, tmp_path):
    source, draw = Path(__file__).parent / "sources" / "occupancy.cpp", random.Random(9)
    run(clangxx, f"-I{cuda_home}/include", source, "-o", tmp_path / "oracle")
    cases = [
        (target, draw.randint(1, 1 << draw.randint(5, 10)), draw.randint(1, 255), size)
        for target in LIMITS
        for size in [0, *(draw.randint(0, 48 << draw.randint(0, 10)) for _ in range(200))]
    ]
    lines = [
        f"{target[3:]} {32 * LIMITS[target][0]} {threads} {count} {size}"
        for target, threads, count, size in cases
    ]
    blocks = map(int, run(tmp_path / "oracle", input="\n".join(lines)).stdout.split())
    for case, resident in zip(cases, blocks, strict=True):
        assert occupancy(*case) == resident * -(-case[1] // 32) / LIMITS[case[0]][0], case
    assert occupancy("gfx942", 64, 32, 0) is None


def test_each_architecture_has_as_many_warps_as_the_assembler_allows(cuda_home):
    assert LIMITS.keys() == {target.removesuffix("a") for target in PTX_VERSIONS}
    for target, (warps, _, _) in LIMITS.items():
        ptx = f".version 9.0 .target {target} .address_size 64"
        for name, blocks in ("full", warps // 4), ("over", warps // 4 + 1):
            ptx += f" .entry {name}() .maxntid 128 .minnctapersm {blocks} {{ ret; }}"
        said = run(f"{cuda_home}/bin/ptxas", "-arch", target, "-o", os.devnull, "-ias", ptx).stderr
        assert re.findall(r"threads per SM for entry (\w+)", said) == ["over"], target


def test_generic_code_says_whether_a_compile_is_under_way_or_not_yet_repaid(monkeypatch):
    release, real = threading.Event(), specializations.compile_in_worker

    def held(job, in_background, *rest):
        assert not in_background or release.wait(120)
        return real(job, in_background, *rest)

    monkeypatch.setattr(specializations, "compile_in_worker", held)
    pj.configure(jit="auto", compile_threads=1)
    try:
        rest(3, 20)
        assert pj.stats().kernels["rest"].fallback_reasons == {"compiling": 1}
        for modulus in range(4, 11):
            rest(modulus, 20)
        assert pj.stats().kernels["rest"].fallback_reasons.keys() == {"compiling", "brief"}
        assert "had not run long enough" in pj.explain(rest)
    finally:
        pj.configure(jit="off")
        release.set()
    assert pj.wait(120)


def test_a_pinned_generic_kernel_and_a_changing_value_say_so(monkeypatch):
    pj.configure(candidate="generic")
    rest(3, 20), rest(4, 20)
    assert pj.stats().kernels["rest"].fallback_reasons == {"pinned": 2}
    pj.configure(jit="auto", candidate=None)
    with pytest.warns(pj.ProteusWarning, match="keeps changing"):
        for modulus in range(5, 60):
            rest(modulus, 20)
    assert pj.wait(60)
    (event,) = (event for event in pj.stats().events if event.kind == "unfolded")
    assert "`modulus`" in event.text and event.text in pj.explain(rest)
    assert "same code as the generic kernel" in pj.stats().kernels["rest"].choices[-1].reason
    monkeypatch.setattr(dispatcher, "admit", lambda *_: Admission.NO_ROOM)  # it takes 256 compiles
    assert pj.function(specialize="n")(lambda n: -n)(3) == -3
    assert pj.stats().kernels["<lambda>"].fallback_reasons == {"changing": 1}


def test_listeners_and_the_log_hear_of_misses_and_never_of_hits(caplog):
    caplog.set_level(logging.DEBUG, "proteus_py")
    heard = []
    with pj.listen(heard.append):
        rest(7, 20), rest(7, 21)
    rest(8, 20)
    assert [(event.kind, event.kernel) for event in heard] == [
        ("front end", "rest"),
        ("compile", "rest"),
    ]
    assert heard[1].key == records()[0].key and heard[1].seconds >= records()[0].compile_seconds
    assert heard[0].start + heard[0].seconds <= heard[1].start
    assert [record.event for record in caplog.records] == pj.stats().events
    assert [record.levelname for record in caplog.records] == ["DEBUG", "INFO", "INFO"]
    assert "changed from 7 to 8" in caplog.messages[-1]


def test_a_listener_that_raises_is_removed_and_the_call_goes_on():
    heard = []
    pj.listen(lambda event: heard.append(event) or 1 / 0)
    with pytest.warns(pj.ProteusWarning, match="ZeroDivisionError"):
        assert rest(7, 20) == 6
        pj.wait()
    assert len(heard) == 1
    with pytest.raises(pj.ConfigError, match="listener"):
        pj.listen("print")


def test_a_log_that_raises_fails_no_compile(caplog, monkeypatch):
    caplog.set_level(logging.INFO, "proteus_py")
    monkeypatch.setattr(logging.getLogger("proteus_py"), "filters", [lambda record: 1 / 0])
    with pytest.warns(pj.ProteusWarning, match="the log raised ZeroDivisionError"):
        assert rest(7, 20) == 6
        pj.wait()


@pytest.mark.parametrize("action", [lambda: rest(7, 20), pj.wait], ids=["launch", "wait"])
def test_a_listener_is_refused_what_could_wait_for_itself(action):
    pj.listen(lambda event: action())
    with pytest.warns(pj.ProteusWarning, match="a listener cannot"):
        assert rest(7, 20) == 6
        pj.wait()


def test_tables_of_one_size_are_told_apart_everywhere(tmp_path):
    pj.configure(jit="auto")
    first = pj.function(specialize="table")(lambda table: table[0])
    assert (first(np.ones(2)), first(np.zeros(2)), pj.wait(120)) == (1, 0, True)
    stats = pj.stats()
    texts = [f"<16 bytes, {zlib.crc32(table):08x}>" for table in (np.ones(2), np.zeros(2))]
    assert [choice.values["table"] for choice in stats.kernels["<lambda>"].choices] == texts
    (path := tmp_path / "stats.json").write_text(json.dumps(stats.to_dict()))
    read = pj.read_stats(path)
    assert read.to_dict() == stats.to_dict() and read.explain() == stats.explain()


def copies_of(code, numbers, name="rest"):
    """Notes each as a compile, without the time of one."""
    for number in numbers:
        job = code._order.job
        job = replace(job, code=replace(job.code, name=name.format(number)))
        order = replace(code._order, job=job, _values={"modulus": str(number)})
        pj.Specialization(order, code._compiled, "compiled", time.monotonic(), {})


def test_only_the_latest_records_and_events_are_kept():
    rest(7, 20), rest(7, 20)
    (code,) = (each for each in rest.specializations if each.constants == {"modulus": 7})
    copies_of(code, range(2048))
    rest(7, 20)
    stats = pj.stats()
    assert [int(record.constants["modulus"]) for record in records()] == [*range(1024, 2048)]
    assert (stats.compiles, stats.launches, code.launches) == (2049, 3, 3)
    assert stats.dropped == {"specializations": 1025, "events": 2}
    assert len(stats.events) == 2048 and "details of 1,025" in stats.explain()


def test_kernels_with_new_names_do_not_pile_up():
    class Usage(ctypes.Structure):
        _fields_ = [(f"_{n}", ctypes.c_size_t) for n in range(10)]

    usage = ctypes.CDLL(None).mallinfo2
    usage.restype = Usage
    rest(7, 20)
    code = rest.specializations[-1]
    copies_of(code, range(3000), "kernel{}")
    before = usage()._7  # the bytes in use
    copies_of(code, range(3000, 6000), "kernel{}")
    assert usage()._7 - before < 3000 * 50
    stats = pj.stats()
    assert len(stats.kernels) < 2100 and stats.kernels["<others>"].compiles > 3900
    assert sum(kernel.compiles for kernel in stats.kernels.values()) == stats.compiles == 6001
    assert (stats.kernels["rest"].launches, stats.kernels["kernel5999"].compiles) == (1, 1)


def test_a_long_text_is_cut_between_characters():
    heard = []
    with pj.listen(heard.append):
        timeline.add("failure", "odd\0\udc80", "x" + "\xe9" * 600)
    assert heard == pj.stats().events
    assert (heard[0].kernel, heard[0].text) == ("odd??", "x" + "\xe9" * 499)


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.cells = set(), []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.cells.append(data)


def test_names_stay_text_in_tables_and_rows_load_into_pandas():
    import pandas

    def odd(n, x):
        return n * x

    odd.__name__ = name = "<script>a&b</script>\x1b[2J"
    odd = pj.function(specialize="n")(odd)
    odd(2, 1), odd(3, 1), odd(3, 1)
    stats = pj.stats()
    page = Page(stats._repr_html_())
    assert page.tags == {"table", "thead", "tbody", "tr", "th", "td"}
    assert {"<script>a&b</script>\\x1b[2J", "n=3"} <= set(page.cells)
    assert "\x1b" not in str(stats) + stats.table() + stats.explain()
    head, _, last = stats.table().splitlines()
    assert last[: head.index("launches") + len("launches")].endswith(" 2")
    frame = pandas.DataFrame(stats.records())
    assert frame.groupby("constants.n").launches.sum().to_dict() == {"2": 1, "3": 2}
    assert set(frame.kernel) == {name} and frame["stages.optimize"].dtype == float


@pytest.mark.gpu
def test_registers_and_occupancy_are_the_drivers():
    from cuda.bindings import driver

    def call(function, *arguments):
        status, *results = function(*arguments)
        assert status == driver.CUresult.CUDA_SUCCESS
        return results[0] if results else None

    @pj.kernel
    def mirror(out):
        tile = pj.shared_array(3000, pj.f64)
        tile[pj.thread_idx.x] = pj.grid(1)
        pj.sync_threads()
        out[pj.grid(1)] = tile[pj.block_dim.x - 1 - pj.thread_idx.x]

    out = pj.device_array(96)
    mirror[1, 96](out)
    assert out.to_host().tolist() == list(range(95, -1, -1))
    (code,), (record,) = mirror.specializations, records("mirror")
    device = call(driver.cuDeviceGet, 0)
    call(driver.cuCtxPushCurrent, call(driver.cuDevicePrimaryCtxRetain, device))
    try:
        module = call(driver.cuModuleLoadData, code.binary)
        function = call(driver.cuModuleGetFunction, module, b"pj_mirror")
        blocks = call(driver.cuOccupancyMaxActiveBlocksPerMultiprocessor, function, 96, 0)
        which = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_NUM_REGS
        assert record.registers == call(driver.cuFuncGetAttribute, which, function)
        which = driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR
        assert record.occupancy == blocks * 96 / call(driver.cuDeviceGetAttribute, which, device)
    finally:
        call(driver.cuCtxPopCurrent)
