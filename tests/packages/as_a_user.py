"""Uses an installed npu, from a copy of the examples folder. It fails if anything is amiss."""

import sys
from pathlib import Path

import numpy as np

import npu

image = np.fromfile("digits/7.pgm", np.uint8)[-64:].reshape(1, 8, 8, 1) / 255
for isolated in (False, True):
    graph = npu.load("digits.tflite", isolated=isolated)
    [scores] = graph.run([image], quantize=True)
    assert scores.argmax() == 7
    assert (graph.worker_pid is not None) == isolated

# NIR files need the other helper, and the decompressor that is linked into it.
assert npu.nir.read("compressed.nir") == npu.nir.read("nir_sample.nir")
[spikes] = npu.load("compressed.nir", dt=1e-4).run([np.ones((100, 4), np.float32)])
assert spikes.shape == (100, 2) and spikes.any()

loaded = {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
[library] = [path for path in loaded if "libnpu" in path]
assert Path(library).is_relative_to(Path(sys.prefix).resolve()), library
