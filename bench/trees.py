"""Tree ensembles as their converters write them, on one row and on 10,000, beside ONNX Runtime."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

import npu

from .measure import THREADS, interleaved, print_table

_FEATURES = 30
_BATCHES = (1, 10_000)


def _models(x: NDArray[np.float32], classes: NDArray[np.int64]) -> Iterator[tuple[str, Any]]:
    # These take seconds to import, which the other benchmarks need not wait for.
    import lightgbm
    import onnxmltools
    import skl2onnx
    import xgboost
    from onnxmltools.convert.common.data_types import FloatTensorType
    from sklearn import ensemble, tree

    for name, estimator in {
        "One tree, 4 classes": tree.DecisionTreeClassifier(random_state=0),
        "Random forest of 100, 4 classes": ensemble.RandomForestClassifier(random_state=0),
    }.items():
        yield name, skl2onnx.to_onnx(estimator.fit(x, classes), x[:1], options={"zipmap": False})
    typed = [("x", FloatTensorType([None, _FEATURES]))]
    boosted = xgboost.XGBClassifier(n_estimators=200, n_jobs=1).fit(x, classes % 2)
    yield "XGBoost, 200 trees, 2 classes", onnxmltools.convert_xgboost(boosted, initial_types=typed)
    light = lightgbm.LGBMRegressor(n_estimators=300, n_jobs=1, verbose=-1).fit(x, classes)
    yield (
        "LightGBM, 300 trees, regression",
        onnxmltools.convert_lightgbm(light, initial_types=typed),
    )


def _cells(model: bytes, x: NDArray[np.float32], batch: int, threads: int) -> list[str]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    peer = onnxruntime.InferenceSession(model, options)
    graph = npu.load(model, threads=threads)
    # The rows change, or a branch predictor would learn the one path.
    feeds = [{graph.inputs[0].name: part} for part in np.split(x, len(x) // batch)]
    np.testing.assert_allclose(graph.run(feeds[0])[-1], peer.run(None, feeds[0])[-1], atol=1e-4)
    turns = itertools.cycle(feeds)
    ours, theirs = interleaved(
        [lambda: graph.run(next(turns)), lambda: peer.run(None, next(turns))], threads
    )
    return [f"{ours * 1e6:.1f}", f"{theirs / ours:.2f}"]


def _rows() -> Iterator[list[str]]:
    from sklearn.datasets import make_classification

    x, classes = make_classification(
        15_000, _FEATURES, n_informative=15, n_classes=4, random_state=0
    )
    x = x.astype(np.float32)
    for name, model in _models(x[10_000:], classes[10_000:]):
        cases = [
            (model.SerializeToString(), x[:10_000], rows, n) for rows in _BATCHES for n in THREADS
        ]
        yield [name, *(cell for case in cases for cell in _cells(*case))]


def report(wanted: str) -> None:
    if wanted in "trees":
        columns = [(rows, n) for rows in _BATCHES for n in THREADS]
        print_table(
            "Microseconds from Python, and ONNX Runtime's time over ours, by rows (and threads).",
            ["Trees", *(name for rows, n in columns for name in (f"{rows:,} ({n})", "Ratio"))],
            _rows(),
        )
