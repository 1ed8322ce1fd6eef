"""Quantizes an .onnx model, and checks that it still works."""

from .model import AccuracyError, ModelFigures, Quantization, quantize_model

__all__ = ["AccuracyError", "ModelFigures", "Quantization", "quantize_model"]
