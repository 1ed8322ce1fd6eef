"""Generated .tflite models, run on TensorFlow's reference kernels and on npu.

writer     builds a model: tensors, operators, subgraphs and signatures
generate   seeded random tensors and quantization
reference  runs a model on TensorFlow
harness    `check`, which holds npu to TensorFlow on every instruction set

A test takes the `rng` fixture, which is seeded by the test's name:

    def test_relu(rng):
        model = Model()
        x = model.input(values(rng, np.int8, [2, 7]), quant(rng, np.int8))
        y = model.op("RELU", [x], Out(np.int8, quant(rng, np.int8)))
        check(model, [y])
"""
