"""Tiny decoders with the exporters' ports. `python -m tests.onnx.decoders` writes fixtures."""

from pathlib import Path

import numpy as np
import onnx

from .harness import build, floats, ints, node

HEADS, KEY_HEADS, SIZE, VOCABULARY, CONTEXT, LAYERS = 4, 2, 16, 50, 300, 2
WIDTH = HEADS * SIZE
MICROSOFT = "com.microsoft"


def adder(with_encoder=False):
    """Its next token is the sum of all so far, and of the encoder's output, modulo 10."""
    port = ", float[1, m, 1] encoder_hidden_states" if with_encoder else ""
    offset = "ReduceSum<keepdims = 0>(encoder_hidden_states)" if with_encoder else "Sub(ten, ten)"
    return onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 21]>
      adder (int64[1, n] input_ids, float[1, 1, past, 1] past_key_values {port})
        => (float[1, 1, 10] logits, float[1, 1, all, 1] present)
        <int64[2] axes = {{1, 3}}, float ten = {{10}},
         float[1, 1, 10] digits = {{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}}> {{
        real = Cast<to = 1>(input_ids)  new = Unsqueeze(real, axes)
        present = Concat<axis = 2>(past_key_values, new)
        own = ReduceSum<keepdims = 0>(present)  offset = {offset}  sum = Add(own, offset)
        next = Mod<fmod = 1>(sum, ten)  away = Sub(digits, next)  far = Abs(away)  logits = Neg(far)
      }}""").SerializeToString()


def rotation_tables(width=SIZE):
    angles = np.arange(CONTEXT)[:, None] / 100 ** (np.arange(0, width, 2) / width)
    return np.float32(np.cos(angles)), np.float32(np.sin(angles))


class _Writer:
    def __init__(self):
        self.nodes, self.constants = [], {}

    def __call__(self, op, *operands, to_names=None, **attributes):
        names = []
        for operand in operands:
            name = operand if isinstance(operand, str) else f"c{len(self.constants)}"
            if name is not operand:
                self.constants[name] = operand
            names.append(name)
        results = to_names or [f"v{len(self.nodes)}"]
        self.nodes.append(node(op, names, results, **attributes))
        return results[0]


def _grouped_attention(op, projections, pasts, presents):
    lengths = op("ReduceSum", "attention_mask", ints(1), keepdims=0)
    last = op("Cast", op("Sub", lengths, ints(1)), to=onnx.TensorProto.INT32)
    total = op("Gather", op("Shape", "attention_mask"), np.int64(1))
    return op(
        "GroupQueryAttention",
        *(*projections, *pasts, last, op("Cast", total, to=onnx.TensorProto.INT32)),
        *rotation_tables(),
        to_names=[f"attended {presents[0]}", *presents],
        domain=MICROSOFT,
        num_heads=HEADS,
        kv_num_heads=KEY_HEADS,
        do_rotary=1,
    )


def _spelled_out_attention(op, projections, pasts, presents):
    """As PyTorch exports Llama."""
    cos, sin = (
        op("Unsqueeze", op("Gather", np.tile(table, 2), "position_ids"), ints(1))
        for table in rotation_tables()
    )

    def rotated(x):
        low, high = (
            op("Slice", x, ints(at), ints(at + SIZE // 2), ints(3)) for at in (0, SIZE // 2)
        )
        turned = op("Concat", op("Neg", high), low, axis=-1)
        return op("Add", op("Mul", x, cos), op("Mul", turned, sin))

    def repeated(past, added, present):
        whole = op("Unsqueeze", op("Concat", past, added, axis=-2, to_names=[present]), ints(2))
        copies = op("Expand", whole, ints(1, 1, HEADS // KEY_HEADS, 1, 1))
        return op("Reshape", copies, ints(0, HEADS, -1, SIZE))

    queries, keys, values = (
        op("Transpose", op("Reshape", x, ints(0, 0, -1, SIZE)), perm=[0, 2, 1, 3])
        for x in projections
    )
    keys, values = map(repeated, pasts, (rotated(keys), values), presents)
    total = op("Gather", op("Shape", "attention_mask"), np.int64(1))
    places = op("Range", np.int64(0), total, np.int64(1))
    is_later = op("Greater", places, op("Unsqueeze", "position_ids", ints(1, 3)))
    mask = op("Where", is_later, np.float32(-1e30), np.float32(0))
    scores = op("MatMul", rotated(queries), op("Transpose", keys, perm=[0, 1, 3, 2]))
    weights = op("Softmax", op("Add", op("Mul", scores, np.float32(SIZE**-0.5)), mask))
    result = op("Transpose", op("MatMul", weights, values), perm=[0, 2, 1, 3])
    return op("Reshape", result, ints(0, 0, WIDTH))


def llama(style):
    """Takes "optimum" or "genai". Both have the same weights."""
    rng, op = np.random.default_rng(5), _Writer()
    attend = _grouped_attention if style == "genai" else _spelled_out_attention
    names = ["input_ids", "attention_mask", *(["position_ids"] if style == "optimum" else [])]
    inputs = {name: ints(0) for name in names}
    shapes = {name: [None, None] for name in names}
    outputs = ["logits"]
    x = op("Gather", floats(rng, VOCABULARY, WIDTH), "input_ids")
    for layer in range(LAYERS):
        pasts = [f"past_key_values.{layer}.{part}" for part in ("key", "value")]
        presents = [name.replace("past_key_values", "present") for name in pasts]
        inputs |= {name: np.float32(0) for name in pasts}
        shapes |= {name: [None, KEY_HEADS, None, SIZE] for name in pasts}
        outputs += presents
        normal = op("LayerNormalization", x, np.ones(WIDTH, np.float32))
        projections = [
            op("MatMul", normal, floats(rng, WIDTH, heads * SIZE) / 6)
            for heads in (HEADS, KEY_HEADS, KEY_HEADS)
        ]
        attended = attend(op, projections, pasts, presents)
        x = op("Add", x, op("MatMul", attended, floats(rng, WIDTH, WIDTH) / 4))
    op("MatMul", x, floats(rng, WIDTH, VOCABULARY) / 8, to_names=["logits"])
    return build(op.nodes, inputs, op.constants, outputs=outputs, shapes=shapes)


if __name__ == "__main__":
    folder = Path(__file__).parents[1] / "data"
    (folder / "decoder.onnx").write_bytes(adder())
    (folder / "decoder_with_encoder.onnx").write_bytes(adder(with_encoder=True))
