"""Steers the stand-in for libnoe, which tests/noe/README.md describes."""

import struct
from pathlib import Path

NOE = Path(__file__).resolve().parents[1] / "noe"
CIX = NOE / "double.cix"
ONNX = NOE / "double.onnx"
VERSIONS = ["0.5", "0.6", "3.1"]


def cix_bytes(*tensors):
    graph = b"\x7fELF" + "\n".join(tensors).encode()
    return b"stand-in" + struct.pack("<I", len(graph)) + graph


class StandIn:
    def __init__(self, version, library, folder):
        self.version = version
        self.library = library
        self.folder = folder
        (folder / "calls").touch()

    def cix(self, *tensors):
        path = self.folder / "model.cix"
        path.write_bytes(cix_bytes(*tensors))
        return path

    def set(self, fault, number=0):
        (self.folder / "next").write_text(f"{number:x}")
        (self.folder / "next").rename(self.folder / fault)

    def clear(self, fault):
        (self.folder / fault).unlink()

    def calls(self):
        return (self.folder / "calls").read_text().splitlines()

    def count(self, call):
        return self.calls().count(call)
