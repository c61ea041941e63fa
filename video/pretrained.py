"""Loads pretrained image models through transformers or timm, behind one interface."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from tvdeploy.runtime.errors import InputError, Parameter

from .dinov2 import RotatedDinov2
from .hub import fetch_model_file

TRANSFORMERS_CLASSES = {
    "dinov2": "Dinov2Model",
    "siglip": "SiglipVisionModel",
    "siglip_vision_model": "SiglipVisionModel",
    "resnet": "ResNetModel",
}
# DINOv2 was trained on small crops too. docs/accuracy.md compares this with other sizes.
DINOV2_PATCHES_PER_SIDE = 8
CNN_STRIDE = 32


class FrameEncoder(nn.Module):
    """Maps normalized pixels, (frame_count, 3, height, width), to (frame_count, 2 * channels).

    The features are the network's global embedding, followed by each channel's maximum over the
    image. The maximum responds to a small object wherever it is.
    """

    def __init__(
        self, network: Any, embed_pixels: Callable[[Any, Tensor], Sequence[Tensor]]
    ) -> None:
        super().__init__()
        self.network, self._embed_pixels = network, embed_pixels

    def forward(self, pixels: Tensor) -> Tensor:
        global_embedding, local_embeddings = self._embed_pixels(self.network, pixels)
        return torch.cat([global_embedding, local_embeddings.amax(1)], dim=1)


@dataclass(frozen=True)
class PretrainedModel:
    encoder: FrameEncoder  # The library's own implementation.
    exported_encoder: FrameEncoder  # An equivalent one that suits int8, or the same.
    weights_path: Path
    mean: Sequence[float]
    std: Sequence[float]
    image_size: int
    size_multiple: int
    has_fixed_input_shape: bool = False


def load_pretrained_model(name: str, image_size: int | None) -> PretrainedModel:
    """Load a hub model or a local directory. `image_size` overrides the model's default."""
    config = json.loads(fetch_model_file(name, "config.json").read_bytes())
    if "architecture" in config:
        return _load_timm_model(fetch_model_file(name, "model.safetensors"), config, image_size)
    if config.get("model_type") not in TRANSFORMERS_CLASSES:
        raise InputError(
            Parameter("backbone"), f" {name} is not a DINOv2, SigLIP, ResNet or timm model"
        )
    return _load_transformers_model(name, config["model_type"], image_size)


def _load_transformers_model(name: str, model_type: str, image_size: int | None) -> PretrainedModel:
    import transformers

    weights_path = fetch_model_file(name, "model.safetensors")
    processor = json.loads(fetch_model_file(name, "preprocessor_config.json").read_bytes())
    transformers.logging.set_verbosity_error()  # It would list each unused weight of SigLIP's.
    transformers.logging.disable_progress_bar()
    network = getattr(transformers, TRANSFORMERS_CLASSES[model_type]).from_pretrained(
        weights_path.parent, attn_implementation="eager", dtype=torch.float32
    )
    config = network.eval().config
    if model_type == "dinov2":
        encoder = exported_encoder = FrameEncoder(network, _embed_with_dinov2)
        if not config.use_swiglu_ffn:
            exported_encoder = FrameEncoder(RotatedDinov2(network), RotatedDinov2.__call__)
        default_size, size_multiple = DINOV2_PATCHES_PER_SIDE * config.patch_size, config.patch_size
    elif model_type == "resnet":
        encoder = exported_encoder = FrameEncoder(network, _embed_with_resnet)
        size = processor["size"]
        default_size = size["shortest_edge"] if isinstance(size, dict) else size
        size_multiple = CNN_STRIDE
    else:
        encoder = exported_encoder = FrameEncoder(network, _embed_with_siglip)
        default_size, size_multiple = config.image_size, config.patch_size
    mean, std = processor["image_mean"], processor["image_std"]
    return PretrainedModel(
        encoder,
        exported_encoder,
        weights_path,
        mean,
        std,
        image_size or default_size,
        size_multiple,
    )


def _load_timm_model(
    weights_path: Path, config: dict[str, Any], image_size: int | None
) -> PretrainedModel:
    import timm

    settings = config["pretrained_cfg"]
    is_fixed = bool(settings.get("fixed_input_size"))
    size_argument: dict[str, Any] = {"img_size": image_size} if is_fixed and image_size else {}
    try:
        network = timm.create_model(
            f"local-dir:{weights_path.parent}", pretrained=True, num_classes=0, **size_argument
        )
    except (RuntimeError, AssertionError, TypeError, ValueError) as error:
        raise InputError(f"timm cannot create {config['architecture']}: {error}") from None
    encoder = FrameEncoder(network.eval(), _embed_with_timm)
    image_size = image_size or settings["input_size"][1]
    size_multiple = image_size if is_fixed else CNN_STRIDE
    mean, std = settings["mean"], settings["std"]
    return PretrainedModel(
        encoder, encoder, weights_path, mean, std, image_size, size_multiple, is_fixed
    )


# Each function returns (frame_count, channels) and (frame_count, position_count, channels).


def _embed_with_dinov2(network: Any, pixels: Tensor) -> tuple[Tensor, Tensor]:
    tokens = network(pixel_values=pixels).last_hidden_state
    return tokens[:, 0], tokens[:, 1:]


def _embed_with_siglip(network: Any, pixels: Tensor) -> tuple[Tensor, Tensor]:
    output = network(pixel_values=pixels, interpolate_pos_encoding=True)
    return output.pooler_output, output.last_hidden_state


def _embed_with_resnet(network: Any, pixels: Tensor) -> tuple[Tensor, Tensor]:
    feature_map = network(pixel_values=pixels).last_hidden_state.flatten(2).transpose(1, 2)
    return feature_map.mean(1), feature_map


def _embed_with_timm(network: Any, pixels: Tensor) -> tuple[Tensor, Tensor]:
    features = network.forward_features(pixels)
    global_embedding = network.forward_head(features, pre_logits=True)
    if features.ndim == 3:
        return global_embedding, features[:, getattr(network, "num_prefix_tokens", 0) :]
    if getattr(network, "output_fmt", None) == "NHWC":
        return global_embedding, features.flatten(1, 2)
    return global_embedding, features.flatten(2).transpose(1, 2)
