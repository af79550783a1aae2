import os
import subprocess
import sys

import pytest

from crispflow.ops.kernels import parallel_map


def test_nested_maps_keep_their_order_and_do_not_deadlock():
    assert parallel_map(lambda n: sum(parallel_map(abs, range(n))), range(9)) == [n * (n - 1) // 2 for n in range(9)]


def test_an_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        parallel_map(lambda n: 1 / n, range(-3, 50))


def test_compiled_kernels_are_reused_unless_damaged_or_a_helper_has_changed(tmp_path):
    helper = "from crispflow.ops.kernels import inline_kernel\n@inline_kernel\ndef offset(): return {}"
    (tmp_path / "helper.py").write_text(helper.format(1))
    (tmp_path / "job.py").write_text(
        "from crispflow.ops.kernels import kernel\nfrom helper import offset\n"
        "@kernel\ndef shifted(x): return x + offset()\nprint(shifted(1), len(shifted.stats.cache_hits))"
    )

    def result_and_hits():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "kernels")}
        return subprocess.check_output([sys.executable, tmp_path / "job.py"], env=environment, text=True).strip()

    assert result_and_hits() == "2 0"
    for pattern in ("*.nbi", "*.nbc"):
        next(tmp_path.rglob(pattern)).write_bytes(b"")
        assert result_and_hits() == "2 0"
    assert result_and_hits() == "2 1"
    (tmp_path / "helper.py").write_text(helper.format(10))
    assert result_and_hits() == "11 0"
