"""Classifies digits on Dask workers: python classify_dask.py digits.tflite digits/*.pgm"""

import sys
from typing import Any

import numpy as np
import numpy.typing as npt
from distributed import LocalCluster

import npu

Images = npt.NDArray[np.uint8]


def classify_batch(images: Images, graph: npu.Graph) -> list[int]:
    """Runs on a worker, whose threads all share its one copy of the graph."""
    runs = (graph.run([image.reshape(1, 8, 8, 1) / 255], quantize=True) for image in images)
    return [int(scores.argmax()) for [scores] in runs]


def classify(client: Any, graph: npu.Graph, images: Images, batch_size: int = 256) -> list[int]:
    # A graph pickles with its model inside, so the workers need no file. Scattered, it is
    # compiled once on each of them; as a plain argument it would be compiled for every task.
    shared_graph = client.scatter(graph, broadcast=True)
    batches = [images[start : start + batch_size] for start in range(0, len(images), batch_size)]
    answers = client.gather(client.map(classify_batch, batches, graph=shared_graph))
    return [digit for answer in answers for digit in answer]


def local_cluster() -> Any:
    """For a real cluster, give `distributed.Client` its scheduler's address instead."""
    return LocalCluster(  # type: ignore[no-untyped-call,unused-ignore]
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )


def main(model: str, *paths: str) -> None:
    graph = npu.load(model, threads=1)  # Dask keeps the cores busy.
    images = np.stack([np.fromfile(path, np.uint8)[-64:] for path in paths])
    with local_cluster() as cluster, cluster.get_client() as client:
        for path, digit in zip(paths, classify(client, graph, images, batch_size=4), strict=True):
            print(f"{path}: {digit}")


if __name__ == "__main__":
    main(*sys.argv[1:])
