"""npu.gemm on square float32 matrices, packing included, beside NumPy's OpenBLAS."""

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

import npu

from . import peak
from .measure import THREADS, Result, interleaved, print_table

_SIZES = {f"gemm_{size}": size for size in (256, 512, 1024, 2048)}
NAMES = tuple(_SIZES)


def _cells(result: Result, threads: int) -> list[str]:
    size = _SIZES[result.name]
    a, b, out = np.random.default_rng(size).standard_normal((3, size, size), np.float32)
    with npu.Context(threads=threads) as context, threadpool_limits(threads):
        times = interleaved(
            [lambda: npu.gemm(a, b, context=context, out=out), lambda: np.matmul(a, b, out=out)],
            threads,
        )
    result.ours[threads], result.theirs[threads] = times
    rates = (f"{2 * result.float_macs / seconds / 1e9:.1f}" for seconds in times)
    return [*rates, f"{result.ratio(threads):.2f}", peak.share(result, threads)]


def report(wanted: str) -> list[Result]:
    results = [Result(name, "OpenBLAS", n**3) for name, n in _SIZES.items() if wanted in name]
    if results:
        libraries = ", ".join(
            f"{info['internal_api']} {info['version']} for {info.get('architecture')}"
            for info in threadpool_info()
            if info["user_api"] == "blas"
        )
        columns = ("npu", "NumPy", "Ratio", "Of peak")
        print_table(
            f"GFLOP/s on 1 and 2 threads. NumPy uses {libraries}.",
            ["Product", *(f"{name} ({n})" for n in THREADS for name in columns)],
            ([r.name, *(cell for n in THREADS for cell in _cells(r, n))] for r in results),
        )
    return results
