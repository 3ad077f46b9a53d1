"""A sweep gives one table however it is run, and can be stopped."""

import itertools
import math
import os
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import MATMUL, UNPARTITIONED

import tpusim
from tpusim._sweep import _split_grid

# v9 does not exist, so its points fail; the product does not fit in 64 MiB.
GRID = {
    "on": ["v9-8", "v5e-1", "v6e-1", "v5p-8", "v3-8"],
    "hbm.size": ["64MiB", "16GiB"],
    "core.clock": ["0.5x", "1x"],
}
LARGE_GRID = {
    "core.clock": [f"{500 + i}MHz" for i in range(300)],
    "hbm.bandwidth": range(10**11, 10**13, 10**11),
}


@pytest.fixture(scope="module")
def local_result():
    return tpusim.sweep(MATMUL, vary=GRID)


def test_a_row_is_the_run_with_its_settings(local_result):
    table = local_result.to_pandas()
    assert list(table[list(GRID)].itertuples(index=False, name=None)) == list(
        itertools.product(*GRID.values())
    )
    single = tpusim.simulate(MATMUL, on="v3-8", set={"hbm.size": "16GiB"})
    assert local_result.rows[-1]["step_time_s"] == single.step_time_s


def test_dask_gives_the_table_of_one_process(local_result, tmp_path):
    from distributed import Client, LocalCluster

    (path := tmp_path / "matmul.hlo").write_text(MATMUL)
    cluster = LocalCluster(n_workers=2, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client:
        distributed_result = tpusim.sweep(path, vary=GRID, executor=client, csv=tmp_path / "spread.csv")
    assert distributed_result == local_result
    assert (tmp_path / "spread.csv").read_bytes() == local_result.render("csv")
    assert {row["pareto"] for row in distributed_result.rows if row["fits"]} == {True, False}


@pytest.mark.parametrize("tasks", [1, 2, 7, 1000])
def test_any_number_of_tasks(local_result, tasks):
    calls = []
    with ThreadPoolExecutor(2) as pool:
        distributed_result = tpusim.sweep(
            MATMUL, vary=GRID, executor=pool, tasks=tasks, progress=lambda *x: calls.append(x)
        )
    assert distributed_result == local_result and calls[-1] == (20, 20)


def test_split_grid_preserves_point_order():
    generator = random.Random(7)
    for _ in range(200):
        grid = {name: list("abcdefg"[: generator.randint(1, 7)]) for name in "xyz"}
        tasks = generator.randint(1, 80)
        pieces = _split_grid(grid, tasks)
        points = [point for piece in pieces for point in itertools.product(*piece.values())]
        assert points == list(itertools.product(*grid.values()))
        assert min(tasks, math.prod(map(len, grid.values()))) / 4 <= len(pieces) <= tasks


def test_an_unpartitioned_module_is_captured_first():
    rows = tpusim.sweep(UNPARTITIONED, on="v5e-4", vary={"core.clock": ["1x"]}).rows
    assert rows[0]["step_time_s"] == tpusim.simulate(UNPARTITIONED, on="v5e-4").step_time_s


def test_ctrl_c_stops_the_work_and_writes_no_table(tmp_path):
    calls = []

    def interrupt_once(process, total):
        if not calls:
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(0.2)  # for the main thread to take it, before the sweep can finish
        calls.append((process, total))

    with pytest.raises(KeyboardInterrupt):
        tpusim.sweep(MATMUL, on="v5e-1", vary=LARGE_GRID, progress=interrupt_once, csv=tmp_path / "table.csv")
    for thread in threading.enumerate():
        if thread.name == "tpusim":
            thread.join()
    assert calls[-1][0] < calls[-1][1] and not (tmp_path / "table.csv").exists()


def test_an_exception_in_progress_stops_the_work():
    with pytest.raises(ZeroDivisionError):
        tpusim.sweep(MATMUL, on="v5e-1", vary=LARGE_GRID, progress=lambda process, total: 1 / 0)


def test_a_value_can_be_a_list_or_a_boolean():
    model = {"on": "v5e-4", "layers": 2, "d_model": 256, "tensor": 2}
    vary = {"mesh": [(2, 2), (4, 1)], "keep": [["query_proj", "context"], []], "qk_norm": [True, False]}
    rows = tpusim.sweep("transformer", vary=vary, **model).rows
    for row, values in zip(rows, itertools.product(*vary.values()), strict=True):
        single = tpusim.simulate("transformer", **dict(zip(vary, values, strict=True)), **model)
        assert row["step_time_s"] == single.step_time_s
    with pytest.raises(tpusim.InputError, match="--batch 2,2"):
        tpusim.sweep("transformer", vary={"batch": [(2, 2)]}, **model)


def test_a_value_can_hold_coordinates():
    links, model = ["0,0,0:x", "1,0,0:y"], {"on": "v5p-16", "layers": 2, "d_model": 256}
    with ThreadPoolExecutor(2) as pool:
        for executor in (None, pool):
            rows = tpusim.sweep("transformer", vary={"dead_link": links}, executor=executor, **model).rows
            assert [row["dead_link"] for row in rows] == links


def test_a_sweep_with_no_result_fails_however_it_is_run():
    with ThreadPoolExecutor(2) as pool:
        for executor in (None, pool):
            with pytest.raises(
                tpusim.InputError, match="every point failed; the first: unknown generation 'v8'"
            ):
                tpusim.sweep(MATMUL, vary={"on": ["v8-8", "v9-8"]}, executor=executor)
