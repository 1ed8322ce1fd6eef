"""Writes double.cix, for the stand-in, and the ONNX model that it stands for.

From the repository's root, with the package onnx: python -m tests.noe.make
"""

from pathlib import Path

from ..python.stand_in import cix_bytes

HERE = Path(__file__).parent

if __name__ == "__main__":
    from onnx import parser

    source = """
    <ir_version: 8, opset_import: ["": 17]>
    twice (float[N, 3, 2, 2] image) => (float[N, 12] scores) {
        doubled = Add(image, image)
        positive = Relu(doubled)
        scores = Flatten(positive)
    }"""
    (HERE / "double.onnx").write_bytes(parser.parse_model(source).SerializeToString())
    (HERE / "double.cix").write_bytes(cix_bytes("input 7 3 12 16 12", "output 9 3 12 8 100"))
