"""npu.gemm on square float32 matrices, packing included, beside NumPy's OpenBLAS."""

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

import npu

from .measure import THREADS, interleaved, print_table

SIZES = (256, 512, 1024, 2048)


def _cells(size: int, threads: int) -> list[str]:
    a, b, out = np.random.default_rng(size).standard_normal((3, size, size), np.float32)
    with npu.Context(threads=threads) as context, threadpool_limits(threads):
        ours, theirs = interleaved(
            [lambda: npu.gemm(a, b, context=context, out=out), lambda: np.matmul(a, b, out=out)],
            threads,
        )
    rates = (f"{2 * size**3 / seconds / 1e9:.1f}" for seconds in (ours, theirs))
    return [*rates, f"{theirs / ours:.2f}"]


def report(wanted: str) -> None:
    if sizes := [size for size in SIZES if wanted in f"gemm_{size}"]:
        libraries = ", ".join(
            f"{info['internal_api']} {info['version']} for {info.get('architecture')}"
            for info in threadpool_info()
            if info["user_api"] == "blas"
        )
        print_table(
            f"GFLOP/s on 1 and 2 threads. NumPy uses {libraries}.",
            ["Product", *(f"{name} ({n})" for n in THREADS for name in ("npu", "NumPy", "Ratio"))],
            ([f"gemm_{size}", *(c for n in THREADS for c in _cells(size, n))] for size in sizes),
        )
