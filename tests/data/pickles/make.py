"""Writes the installed release's pickles beside this file: `python make.py VERSION`.

Each graph but "steps" gives 5 for four ones. Those of a released version are never written again.
"""

import pickle
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper, parser

import npu
from npu import nir

HERE = Path(__file__).parent
# The tests put another folder in its place.
FOLDER = Path("/tmp/npu-pickles")
ROW = np.float32([[1, 1, 1, 2]])


def write_models() -> None:
    model = parser.parse_model("""<ir_version: 9, opset_import: ["": 18]>
        g (float[1,4] x) => (float[1,1] y) { y = MatMul(x, w) }""")
    model.graph.initializer.append(numpy_helper.from_array(ROW.T, "w"))
    (FOLDER / "model").mkdir(parents=True)
    onnx.save(model, FOLDER / "whole.onnx")
    external = {"save_as_external_data": True, "location": "w.bin", "size_threshold": 0}
    onnx.save(model, FOLDER / "model" / "m.onnx", **external)
    shutil.copytree(FOLDER / "model", HERE / "model", dirs_exist_ok=True)


def make_graphs(version: int) -> dict[str, npu.Graph]:
    b = npu.Builder()
    nodes = {"in": nir.Input([4]), "w": nir.Linear(ROW), "out": nir.Output([1])}
    slow = nodes | {"w": nir.LI(tau=2, r=1, v_leak=0), "out": nir.Output([4])}
    edges = [("in", "w"), ("w", "out")]
    # Only version 1 could hold a graph whose time constants are in steps, without its dt.
    only_first = {"steps": npu.load(nir.Graph(slow, edges))} if version == 1 else {}
    return only_first | {
        "bytes": npu.load((FOLDER / "whole.onnx").read_bytes(), context=npu.Context(queue=7)),
        "file": npu.load(FOLDER / "whole.onnx", threads=1),
        "repickled": pickle.loads(pickle.dumps(npu.load(FOLDER / "whole.onnx"))),
        "built": b.build([b.fully_connected(b.input("f32", [None, 4]), ROW)]),
        "nir": npu.load(nir.Graph(nodes, edges)),
        "external": npu.load(FOLDER / "model" / "m.onnx"),
        "fallback": npu.load(FOLDER / "absent.cix", fallback=FOLDER / "model" / "m.onnx"),
    }


if __name__ == "__main__":
    write_models()
    for kind, graph in make_graphs(int(sys.argv[1])).items():
        (HERE / f"{kind}-{sys.argv[1]}.pickle").write_bytes(pickle.dumps(graph, 0))
    shutil.rmtree(FOLDER)
