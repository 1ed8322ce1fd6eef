"""Classifies 8x8 images of digits: python classify.py digits.tflite digits/3.pgm ..."""

import sys

import numpy as np

import npu

model, *paths = sys.argv[1:]
graph = npu.load(model)

for path in paths:
    pixels = np.fromfile(path, np.uint8)[-64:]  # A binary PGM file ends with its pixels.
    image = pixels.reshape(1, 8, 8, 1) / 255
    # The model is int8. With quantize=True a run takes and gives real values.
    [scores] = graph.run([image], quantize=True)
    print(f"{path}: {scores.argmax()} ({scores.max():.1%})")
