"""A package, so that tests/onnx does not hide the `onnx` library."""
