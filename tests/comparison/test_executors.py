import json
import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

import crispflow as cf
from crispflow.edges.learned import LearnedDetector


def test_a_process_pool_takes_closures_and_loads_a_network_once(own, toy):
    hed, sobel, options = cf.load_detector("hed"), cf.load_detector("sobel"), {"own": own, "tasks": ["boundaries"]}
    detectors, maps, truths = {"mine": lambda image: sobel(image)}, [sobel(toy[0])], [np.eye(96, 120)]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert cf.compare(detectors, executor=pool, **options).sections == cf.compare(detectors, **options).sections
        assert cf.eval.boundaries(maps, truths, executor=pool).summary["ods"] == cf.eval.boundaries(maps, truths).ods
        assert isinstance(hed, LearnedDetector) and len({pool.submit(id, hed).result() for _ in range(3)}) == 1


@pytest.fixture
def cluster(tmp_path):
    """A scheduler's address and two workers, each a process of its own on loopback, in another folder."""
    distributed = pytest.importorskip("distributed")
    (folder := tmp_path / "cluster").mkdir()
    shared = [
        "--scheduler-file",
        "where.json",
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
    ]
    roles = [["scheduler", "--port", "0"], *[["worker", "--nthreads", "1", "--no-nanny"]] * 2]
    processes = [subprocess.Popen([sys.executable, "-m", "dask", *role, *shared], cwd=folder) for role in roles]
    try:
        with distributed.Client(scheduler_file=folder / "where.json", timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
            yield client, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_that_loses_a_worker_gives_the_local_results(tmp_path, own, cluster, run, monkeypatch):
    (client, workers), options = cluster, {"own": own, "tasks": ["boundaries", "refinement"]}
    executor = client.get_executor(pure=False)
    remote = cf.compare(["sobel", "canny"], executor=executor, progress=lambda *_: workers[0].kill(), **options)
    local = cf.compare(["sobel", "canny"], **options)
    assert remote.to_dict() | {"timings": None} == local.to_dict() | {"timings": None}

    monkeypatch.chdir(tmp_path)
    scheduler = ("--scheduler", client.scheduler.address)
    assert run("edges", "own/images", "-o", "maps", "-d", "sobel", *scheduler).code == 0
    there, here = (
        json.loads(run("eval", "boundaries", "maps", "own/regions", "--json", *w).out) for w in (scheduler, ())
    )
    assert there == here and there["items"] == 3
