"""Kernels in the workers of multiprocessing and of Dask, which share a cache."""

import pytest
from programs import run_program, write_program

KERNEL = """
@pj.kernel(specialize="a")
def scale(a, x):
    x[pj.grid(1)] *= a

def task(kernel, n):
    x, before = np.arange(5000.0), pj.stats().compiles
    kernel.forall(len(x))(n % 2 + 2, x)
    assert (x == np.arange(5000.0) * (n % 2 + 2)).all()
    assert {"a": n % 2 + 2} in [code.constants for code in kernel.specializations]
    return pj.stats().compiles - before
"""


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_pool_compiles_each_key_once(tmp_path, method):
    main = """
if __name__ == "__main__":
    import multiprocessing
    scale.forall(5000)(7, np.ones(5000))  # so that a fork finds threads and a worker running
    with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
        print(sum(pool.starmap(task, [(scale, n) for n in range(6)], chunksize=1)))
"""
    assert run_program(write_program(tmp_path / "pool.py", KERNEL + main), method) == ["2"]


def test_dask_workers_compile_each_key_once(tmp_path):
    pytest.importorskip("distributed")
    main = """
def stay_on_this_host(event, arguments):
    if event in ("socket.bind", "socket.connect") and isinstance(arguments[1], tuple):
        assert arguments[1][0] == "127.0.0.1", arguments

sys.addaudithook(stay_on_this_host)

if __name__ == "__main__":
    from distributed import Client, LocalCluster
    local = "127.0.0.1:0"
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", local_directory=os.getcwd(),
        dashboard_address=local, worker_dashboard_address=local, silence_logs=100,
        scheduler_kwargs={"dashboard": False},
    ) as cluster, Client(cluster) as client:
        workers = list(cluster.scheduler.workers)
        tasks = [client.submit(task, scale, n, workers=workers[n // 2 % 2]) for n in range(6)]
        print(sum(client.gather(tasks)), pj.stats().launches)
"""
    assert run_program(write_program(tmp_path / "cluster.py", KERNEL + main)) == ["2", "0"]
