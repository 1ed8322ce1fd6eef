"""From a picture to a model's input, and from its outputs to classes and boxes.

tensor, transform = vision.prepare("photo.jpg", graph.inputs[0])
[scores] = graph.run([tensor])
best = vision.top_k(scores, graph.outputs[0], labels=vision.labels("labels.txt"))
"""

from ._decode import Class, Detection, detect, top_k
from ._metadata import Metadata, labels, metadata
from ._pictures import open
from ._prepare import Frame, Transform, prepare

__all__ = [
    "Class",
    "Detection",
    "Frame",
    "Metadata",
    "Transform",
    "detect",
    "labels",
    "metadata",
    "open",
    "prepare",
    "top_k",
]
