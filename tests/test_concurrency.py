import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from torch.utils.data import DataLoader

import crispflow as cf


@pytest.fixture(scope="module")
def tiny():
    return cf.load_detector("ced-tiny", device="cpu", precision="fp32")


def test_threads_share_a_detector_and_the_kernels(tiny, shifted):
    def job(_):
        return cf.FlowPipeline(tiny)(*shifted).flow, cf.ProposalPipeline(tiny)(shifted[0]).proposals.scores[:3]

    alone = job(None)
    with ThreadPoolExecutor(3) as threads:
        for found in threads.map(job, range(3)):
            for ours, expected in zip(found, alone, strict=True):
                np.testing.assert_allclose(ours, expected, atol=1e-2)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods())))
def test_pipelines_run_in_a_data_loaders_worker(tiny, shifted, method):
    pipeline = partial(cf.FlowPipeline(tiny), shifted[0])
    expected = pipeline(shifted[1]).flow
    loader = DataLoader(
        [shifted[1]], None, num_workers=1, collate_fn=pipeline, multiprocessing_context=method, timeout=200
    )
    np.testing.assert_allclose(next(iter(loader)).flow, expected, atol=1e-2)
