"""ONNX models, run on npu and held to ONNX Runtime and to the `onnx` package's node tests.

A test takes the `rng` fixture, which is seeded by the test's name:

    def test_softplus(rng):
        check_op("Softplus", floats(rng, 2, 7))

    def test_scaled_rows(rng):
        nodes = [node("Mul", ["x", "w"], "t"), node("ReduceSum", ["t", "axes"], "y")]
        constants = {"w": floats(rng, 7), "axes": ints(1)}
        check(nodes, {"x": floats(rng, 2, 7)}, constants, shapes={"x": [None, 7]})
"""
