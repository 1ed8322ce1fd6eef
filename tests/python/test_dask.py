"""The Dask example, on worker processes that listen on the loopback interface."""

import importlib
import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import psutil
from distributed import Client
from helpers import DATA

import npu

EXAMPLES = DATA.parents[1] / "examples"


def test_the_example_names_each_digit():
    paths = [f"digits/{digit}.pgm" for digit in range(10)]
    command = [sys.executable, "classify_dask.py", "digits.tflite", *paths]
    printed = subprocess.check_output(command, cwd=EXAMPLES, text=True)
    assert printed.splitlines() == [f"{path}: {digit}" for digit, path in enumerate(paths)]


def test_workers_need_only_the_graph(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    example = importlib.import_module("classify_dask")
    model = shutil.copy(EXAMPLES / "digits.tflite", tmp_path)
    graph = pickle.loads(pickle.dumps(npu.load(model, threads=1)))
    os.remove(model)
    images = np.random.default_rng(0).integers(0, 256, (500, 64), np.uint8)
    expected = example.classify_batch(images, graph)
    assert len(set(expected)) > 1

    with example.local_cluster() as cluster, Client(cluster) as client:
        assert example.classify(client, graph, images, batch_size=32) == expected

        workers = client.run(os.getpid)
        assert len(set(workers.values()) - {os.getpid()}) == 2
        for worker in workers:
            task = client.submit(example.classify_batch, images, graph, workers=worker, pure=False)
            assert task.result() == expected

        listening = {
            connection.laddr.ip
            for pid in [os.getpid(), *workers.values()]
            for connection in psutil.Process(pid).net_connections()
            if connection.status == psutil.CONN_LISTEN
        }
        assert listening == {"127.0.0.1"}
