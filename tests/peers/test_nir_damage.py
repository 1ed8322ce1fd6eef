"""Damaged NIR files, many more than the quick tests try."""

import collections
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import npu

sys.path.append(str(Path(__file__).parents[1] / "python"))
from nir_helpers import FILES, SAMPLE, damaged_copies, survive


def check(path, count):
    with ThreadPoolExecutor(2) as pool:
        copies = damaged_copies(path.read_bytes(), count, seed=0)
        outcomes = collections.Counter(pool.map(survive, copies))
    assert outcomes.total() == count
    assert outcomes["ran"] > 0
    assert outcomes[npu.InvalidModelError] > 0


def test_damaged_copies_of_the_sample_give_an_error_or_a_graph():
    check(SAMPLE, 600)


@pytest.mark.skipif(FILES is None, reason="NPU_TEST_DATA is not set")
@pytest.mark.parametrize("name", ["synthetic_all_nodes_gzip", "braille_noDelay_bias_zero"])
def test_damaged_copies_of_real_files_give_an_error_or_a_graph(name):
    check(FILES / f"{name}.nir", 200)
