"""Published models, fetched from Hugging Face by name and exported as their users export them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError
from numpy.typing import NDArray
from onnxruntime.quantization import QuantType, quantize_static

from .measure import ROOT

Inputs = dict[str, NDArray[Any]]


class UnavailableError(Exception):
    pass


def fetch(repository: str, file: str) -> Path:
    try:
        return Path(hf_hub_download(repository, file))
    except (OSError, EntryNotFoundError) as error:
        raise UnavailableError(f"Hugging Face did not give {repository}/{file}: {error}") from error


def made_once(name: str, make: Callable[[Path], object]) -> Path:
    path = ROOT / "build/models" / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        make(partial := path.with_suffix(".partial"))
        partial.rename(path)
    return path


def image(seed: int, batch: int = 1) -> Inputs:
    """Smooth patches of colour, which a network tells apart better than it does noise."""
    patches = np.random.default_rng(seed).standard_normal((batch, 3, 14, 14), np.float32)
    return {"image": patches.repeat(16, 2).repeat(16, 3)}


def tokens(length: int, batch: int = 1) -> Inputs:
    """Each sentence after the first ends in more padding."""
    ids = np.random.default_rng(length).integers(1000, 30000, (batch, length))
    mask = np.arange(length) < length - np.arange(batch)[:, None] * (length // batch)
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": ids * 0}


DETR = "facebook/detr-resnet-50"


def detr_network() -> Any:
    import transformers

    fetch(DETR, "model.safetensors")
    network: Any = transformers.DetrForObjectDetection.from_pretrained(DETR)
    return network.eval()


def detr() -> Path:
    """With the inputs, outputs and open axes that Optimum gives it."""

    def export(path: Path) -> None:
        import torch

        torch.onnx.export(
            detr_network(),
            (torch.zeros(1, 3, 320, 352), torch.ones(1, 64, 64, dtype=torch.int64)),
            path,
            input_names=["pixel_values", "pixel_mask"],
            output_names=["logits", "pred_boxes"],
            dynamic_axes={
                "pixel_values": dict(enumerate(["batch", "channels", "rows", "columns"]))
            },
            dynamo=False,
        )

    return made_once("detr.onnx", export)


def resnet18() -> Path:
    def export(path: Path) -> None:
        import timm
        import torch

        weights = fetch("timm/resnet18.a1_in1k", "model.safetensors")
        network = timm.create_model("resnet18", checkpoint_path=str(weights)).eval()
        torch.onnx.export(
            network,
            (torch.from_numpy(image(0, batch=2)["image"]),),
            path,
            input_names=["image"],
            dynamic_shapes=({0: "batch"},),
            external_data=False,
            verbose=False,
        )

    return made_once("resnet18.onnx", export)


class _Calibration:
    def __init__(self) -> None:
        self._images = map(image, range(4))

    def get_next(self) -> Inputs | None:
        return next(self._images, None)


def _quantized(name: str, activations: QuantType) -> Path:
    def quantize(path: Path) -> None:
        quantize_static(resnet18(), path, _Calibration(), activation_type=activations)

    return made_once(name, quantize)


def resnet18_qdq() -> Path:
    """With the quantizer's defaults."""
    return _quantized("resnet18_qdq.onnx", QuantType.QInt8)


def resnet18_qdq_u8() -> Path:
    """The form that ONNX Runtime runs wholly in integers on x86."""
    return _quantized("resnet18_qdq_u8.onnx", QuantType.QUInt8)


def minilm() -> Path:
    return fetch("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


def minilm_dynamic() -> Path:
    return fetch("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
