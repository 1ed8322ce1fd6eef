"""Shows a NIR file, then saves and verifies a copy: python nir_inspect.py [FILE [COPY]]"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import npu
from npu import nir


def show_parameters(lif: nir.Node, indent: str) -> None:
    for name in ("tau", "r", "v_leak", "v_threshold", "v_reset"):
        if (value := getattr(lif, name)) is None:
            print(f"{indent}{name}: absent")
            continue
        array = np.asarray(value)
        first = " ".join(str(number) for number in array.flat[:8])
        print(
            f"{indent}{name}: {array.dtype} {list(array.shape)} {first}{' ...' * (array.size > 8)}"
        )


def show(graph: nir.Graph, indent: str = "") -> None:
    for name, node in graph.nodes.items():
        print(f"{indent}{name}: {node.type}")
        if isinstance(node, nir.Graph):
            show(node, indent + "  ")
        elif node.type == "LIF":
            show_parameters(node, indent + "  ")
    for source, target in graph.edges:
        print(f"{indent}{source} -> {target}")


def main(path: Path, copy: Path) -> None:
    graph = nir.read(path)
    print(f"{path}, version {graph.version or 'absent'}")
    show(graph)
    try:
        nir.write(copy, graph)
    except npu.InvalidModelError as error:
        print(f"Validation refused it: {error}\nSaving in preservation mode.")
        nir.write(copy, graph, validate=False)
    if nir.read(copy) != graph:
        sys.exit(f"{copy} differs from the original")
    print(f"Saved and verified {copy}")


paths = [Path(argument) for argument in sys.argv[1:]] or [
    Path(__file__).with_name("nir_sample.nir")
]
try:
    with tempfile.TemporaryDirectory() as folder:
        main(paths[0], paths[1] if len(paths) > 1 else Path(folder, "copy.nir"))
except npu.Error as error:
    sys.exit(str(error))
