"""Trains digits.tflite and writes the sample images. Needs TensorFlow 2.19 and scikit-learn.

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits", by E. Alpaydin and
C. Kaynak (1998), from the UCI Machine Learning Repository.
"""

from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

HERE = Path(__file__).parent


def train(images: NDArray[np.float32], labels: NDArray[np.int64]) -> keras.Model:
    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.Input((8, 8, 1)),
            keras.layers.Conv2D(16, 3, padding="same", activation="relu"),
            keras.layers.DepthwiseConv2D(3, padding="same", activation="relu"),
            keras.layers.Conv2D(16, 1, activation="relu"),
            keras.layers.MaxPooling2D(),
            keras.layers.Reshape((256,)),
            keras.layers.Dense(10, activation="softmax"),
        ]
    )
    model.compile(keras.optimizers.Adam(0.005), "sparse_categorical_crossentropy")
    model.fit(images, labels, epochs=30, verbose=0)
    return model


def quantize(model: keras.Model, images: NDArray[np.float32]) -> bytes:
    classify = tf.function(lambda image: {"scores": model(image)})
    function = classify.get_concrete_function(tf.TensorSpec((1, 8, 8, 1), name="image"))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function])
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([image[None]] for image in images)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = converter.inference_output_type = tf.int8
    return bytes(converter.convert())


def accuracy(content: bytes, pixels: NDArray[np.uint8], labels: NDArray[np.int64]) -> float:
    interpreter = tf.lite.Interpreter(model_content=content)
    interpreter.allocate_tensors()
    [image], [scores] = interpreter.get_input_details(), interpreter.get_output_details()
    correct = 0
    for sample, label in zip(pixels, labels, strict=True):
        interpreter.set_tensor(image["index"], (sample[None].astype(int) - 128).astype(np.int8))
        interpreter.invoke()
        correct += int(interpreter.get_tensor(scores["index"]).argmax() == label)
    return correct / len(labels)


def main() -> None:
    digits = load_digits()
    pixels = np.round(digits.images[..., None] * 255 / 16).astype(np.uint8)
    seen, unseen, seen_labels, unseen_labels = train_test_split(
        pixels, digits.target, test_size=0.2, random_state=0
    )
    images = seen.astype(np.float32) / 255
    content = quantize(train(images, seen_labels), images)
    (HERE / "digits.tflite").write_bytes(content)
    for digit in range(10):
        sample = unseen[unseen_labels == digit][0]
        (HERE / "digits" / f"{digit}.pgm").write_bytes(b"P5\n8 8\n255\n" + sample.tobytes())
    print(f"{accuracy(content, unseen, unseen_labels):.1%} of {len(unseen)} held-out images")


if __name__ == "__main__":
    main()
