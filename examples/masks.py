"""Saves each object's mask as a picture: python masks.py MODEL PHOTO"""

import sys

import numpy as np
from PIL import Image

import npu

model, photo = sys.argv[1:]
for number, found in enumerate(npu.vision.predict(npu.load(model), photo).detections):
    if found.mask is not None:
        Image.fromarray(np.asarray(found.mask)).save(f"mask-{number}.png")
        print(f"mask-{number}.png: {found.label} ({found.score:.0%}), {found.mask.area} pixels")
