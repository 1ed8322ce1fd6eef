"""Attention, rotary embeddings, and what ONNX Runtime's optimizer makes of a transformer."""

import numpy as np
import pytest

import npu

from .harness import Const, Open, check_op, floats, ints, run_op

MICROSOFT = {"domain": "com.microsoft"}


@pytest.mark.parametrize("kv_heads", [6, 2, 1])
@pytest.mark.parametrize("is_causal", [0, 1])
@pytest.mark.parametrize("mask_type", [None, bool, np.float32])
def test_attention_with_a_past(rng, kv_heads, is_causal, mask_type):
    q, (k, v) = floats(rng, 2, 5, 6 * 16), floats(rng, 2, 2, 5, kv_heads * 16)
    past = floats(rng, 2, 2, kv_heads, 14, 16)
    mask = mask_type and Open((rng.random((2, 1, 5, 19)) > 0.3).astype(mask_type))
    options = {"q_num_heads": 6, "kv_num_heads": kv_heads, "is_causal": is_causal, "opset": 23}
    check_op("Attention", *map(Open, [q, k, v]), mask, *map(Open, past), outputs=3, **options)


def attention(q, k, v, allowed, cap=0):
    scores = q @ k.swapaxes(-1, -2) / np.sqrt(q.shape[-1])
    weights = np.exp(cap * np.tanh(scores / cap) if cap else scores) * allowed
    return [np.float32(weights / np.maximum(weights.sum(-1, keepdims=True), 1e-30) @ v)]


def test_hidden_keys_stay_hidden_under_a_cap_and_a_blind_query_gives_zeros(rng):
    q, k, v = floats(rng, 3, 2, 3, 7, 8)
    allowed = rng.random((7, 7)) > 0.5
    allowed[2] = False
    for cap in [0.0, 1.5]:
        expected = attention(q, k, v, allowed, cap)
        check_op("Attention", q, k, v, allowed, softcap=cap, opset=23, expected=expected)


def test_a_padded_cache_with_a_sliding_window(rng):
    q, (k, v), counts = floats(rng, 2, 3, 4, 8), floats(rng, 2, 2, 3, 12, 8), ints(9, 3)
    leads = np.arange(12) - np.arange(4)[:, None] - (counts.reshape(2, 1, 1, 1) - 4)
    expected = attention(q, k, v, (leads <= 0) & (leads >= -2))
    operands = *map(Open, [q, k, v]), None, None, None, counts
    check_op("Attention", *operands, is_causal=1, left_window_size=2, opset=25, expected=expected)


def test_bad_attention(rng):
    q, k = floats(rng, 1, 4, 3, 8), floats(rng, 1, 3, 3, 8)
    with pytest.raises(npu.InvalidModelError, match="4 heads of queries do not share out 3"):
        run_op("Attention", q, k, k, opset=23)
    with pytest.raises(npu.InvalidModelError, match="0 heads"):
        run_op("Attention", q[0], k[0], k[0], q_num_heads=0, kv_num_heads=0, opset=23)
    with pytest.raises(npu.UnsupportedError, match="qk_matmul_output_mode is 1"):
        run_op("Attention", q, q, q, qk_matmul_output_mode=1, outputs=4, opset=23)


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("turned", [0, 8])
@pytest.mark.parametrize("shape", [(2, 3, 5, 16), (2, 5, 48)])
def test_rotary_embedding(rng, shape, turned, interleaved):
    tables = map(Const, floats(rng, 2, 30, (turned or 16) // 2))
    options = {"interleaved": interleaved, "rotary_embedding_dim": turned, "num_heads": 3}
    places = Open(rng.integers(0, 30, (2, 5)))
    check_op("RotaryEmbedding", Open(floats(rng, *shape)), *tables, places, opset=23, **options)


def test_fused_activations_and_products(rng):
    x, bias = floats(rng, 2, 5, 19), Const(floats(rng, 19))
    check_op("Gelu", x, **MICROSOFT)
    check_op("BiasGelu", x, bias, **MICROSOFT)
    check_op("FastGelu", x, bias, **MICROSOFT)
    check_op("QuickGelu", x, **MICROSOFT)
    check_op("QuickGelu", x, alpha=1.0, **MICROSOFT)
    check_op("FusedMatMul", x, x, transB=1, alpha=0.25, **MICROSOFT)
    check_op("FusedMatMul", x, x, transA=1, **MICROSOFT)


def test_fused_normalizations(rng):
    x, skip = map(Open, floats(rng, 2, 2, 5, 24))
    scale, beta, bias = map(Const, floats(rng, 3, 24))
    check_op("SimplifiedLayerNormalization", x, scale, opset=14)
    check_op("SkipLayerNormalization", x, skip, scale, beta, bias, **MICROSOFT)
    check_op("SkipSimplifiedLayerNormalization", x, skip, scale, bias, **MICROSOFT)

    words, segments = map(Open, rng.integers(0, 2, (2, 2, 5), np.int32))
    tables = map(Const, floats(rng, 3, 9, 24))
    mask = Open(np.int32([[1, 1, 1, 0, 0], [1] * 5]))
    operands = words, segments, *tables, scale, beta, mask
    check_op("EmbedLayerNormalization", *operands, outputs=3, **MICROSOFT)


KEY_MASKS = [None, np.int32([5, 2]), np.int32([[1, 1, 1, 0, 0], [1, 0, 1, 1, 1]])]


@pytest.mark.parametrize("mask", KEY_MASKS)
@pytest.mark.parametrize("unidirectional", [0, 1])
def test_microsoft_attention(rng, mask, unidirectional):
    options = {"num_heads": 3, "unidirectional": unidirectional, **MICROSOFT}
    weights, bias = Const(floats(rng, 24, 72) / 5), Const(floats(rng, 72))
    q, k, v = floats(rng, 3, 2, 5, 24)
    scores = floats(rng, 1, 3, 5, 5)
    check_op("Attention", Open(q), weights, bias, mask, None, scores, **options)
    check_op("MultiHeadAttention", q, k, v, bias, mask, scores, **options)

    past = floats(rng, 2, 2, 3, 3, 8)
    q, k, v = q[:, :2], k[:, :2], v[:, :2]
    check_op("Attention", q, weights, bias, mask, past, outputs=2, **options)
    check_op("MultiHeadAttention", q, k, v, bias, mask, None, *past, outputs=3, **options)
