"""A compiled vector does what its numpy body says, and a cached kernel follows its helpers."""

import json
import os
import subprocess
import sys

import numpy as np

from lpcm_core.kit import vectors as v
from lpcm_core.kit.jit import kernel


@kernel
def operations(a, b, out):
    for i in range(0, len(a), v.LANES):
        x, y = v.load_tail(a, i), v.load_tail(b, i)
        is_less = x < y
        v.store_tail(out[0], i, x * y - (x >> 3) + (y & 255))
        v.store_tail(out[1], i, v.where(is_less, -x, 7) + v.minimum(x, y) - v.maximum(x, y))
        v.store_tail(out[2], i, v.dealt(v.packed(x, is_less), is_less) * is_less.astype(np.int32))
        v.store_tail(out[3], i, v.running_sums(x) + v.lane_numbers() * v.count_of(is_less) + v.bits_of(is_less))
        v.store_tail(out[4], i, v.saturated_sum(x.astype(np.int16), y.astype(np.int16)))
        v.store_tail(out[5], i, v.signed_as(x.astype(np.int16), y.astype(np.int16)))
        v.store_tail(out[6], i, v.gather(a, y & 7) + v.union_of(y))
        v.store_tail(out[7], i, v.viewed(np.sqrt(abs(x.astype(np.float32))) * 0.3, np.int32))


def results():
    found = []
    for size in (8, 9, 15, 1000):
        a, b = np.random.default_rng(size).integers(-40_000, 40_000, (2, size), np.int32)
        operations(a, b, out := np.zeros((8, size), np.int32))
        found += out.tolist()
    return found


def test_vectors_compile_to_what_numpy_gives():
    command = [sys.executable, "-c", f"import runpy; print(runpy.run_path({__file__!r})['results']())"]
    uncompiled = subprocess.check_output(command, env=os.environ | {"NUMBA_DISABLE_JIT": "1"})
    assert results() == json.loads(uncompiled)


def test_a_cached_kernel_is_compiled_again_when_a_helper_changes(tmp_path):
    (tmp_path / "user.py").write_text(
        "from lpcm_core.kit.jit import kernel\nfrom helper import number\n@kernel\ndef get(): return number()"
    )
    for number in (1, 22):
        helper = f"from lpcm_core.kit.jit import inline\n@inline\ndef number(): return {number}"
        (tmp_path / "helper.py").write_text(helper)
        command = [sys.executable, "-c", "import user; print(user.get())"]
        assert int(subprocess.check_output(command, cwd=tmp_path)) == number
