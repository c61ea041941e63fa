"""Converts a pretrained image model to an fp32 ONNX graph from uint8 frames to features."""

import logging

import torch
from torch import Tensor

from tvdeploy.graph.definition import GraphDefinition
from tvdeploy.graph.onnx_export import export_onnx_graph
from tvdeploy.runtime.backends.onnx_runtime import create_onnx_runner
from tvdeploy.runtime.errors import AccuracyError, InputError, Parameter
from tvdeploy.runtime.filesystem import compute_file_sha256
from tvdeploy.runtime.reference_outputs import MAX_RELATIVE_ERROR, compute_relative_error
from tvdeploy.runtime.video.config import FULL_FRAME, Backbone, WholeFrame

from .options import DEFAULT_BACKBONE, BackboneOptions, get_recorded_name
from .pretrained import load_pretrained_model
from .sample_frames import create_sample_frames

VERIFIED_ASPECT_RATIOS = (16 / 9, 3 / 4)
logger = logging.getLogger(__name__)


def convert_backbone(options: BackboneOptions) -> tuple[Backbone, bytes]:
    """Return the backbone's record and serialized graph, verified against its own library.

    Raises:
        InputError: The model is not supported, or `image_size` is too small for it.
        AccuracyError: The graph's features differ from the library's.
    """
    name = options.backbone or DEFAULT_BACKBONE
    model = load_pretrained_model(name, options.image_size)
    if model.image_size < 2 * model.size_multiple and not model.has_fixed_input_shape:
        raise InputError(
            Parameter("image_size"),
            f" must be at least {2 * model.size_multiple} for {name}, not {model.image_size}",
        )
    preprocessing = WholeFrame(
        image_size=model.image_size,
        size_multiple=model.size_multiple,
        roi=options.roi or FULL_FRAME,
        keeps_aspect_ratio=not model.has_fixed_input_shape,
    )
    mean, std = 255 * torch.tensor([model.mean, model.std])[..., None, None]

    def normalize_frames(frames: Tensor) -> Tensor:
        # TensorRT supports no operation on uint8 other than the cast.
        return (frames.float().permute(0, 3, 1, 2) - mean) / std

    logger.info("converting %s to ONNX", name)
    size = (model.image_size,) * 2 if model.has_fixed_input_shape else ("height", "width")
    graph = GraphDefinition(
        lambda frames: (model.exported_encoder(normalize_frames(frames)),),
        {"frames": ("frames", *size, 3)},
        ("features",),
        torch.uint8,
    )
    serialized = export_onnx_graph(model.exported_encoder, graph).SerializeToString()
    runner = create_onnx_runner(serialized)
    for aspect_ratio in VERIFIED_ASPECT_RATIOS:
        frames = create_sample_frames(preprocessing, aspect_ratio)
        with torch.inference_mode():
            expected = model.encoder(normalize_frames(torch.from_numpy(frames))).numpy()
        error = compute_relative_error(runner.run({"frames": frames})["features"], expected)
        if error > MAX_RELATIVE_ERROR["fp32"]:
            raise AccuracyError(
                f"the ONNX graph of {name} differs from PyTorch by {error:.2g} on frames of shape "
                f"{frames.shape}"
            )
    backbone = Backbone(
        name=get_recorded_name(name),
        weights_sha256=compute_file_sha256(model.weights_path),
        width=expected.shape[1],
        preprocessing=preprocessing,
    )
    return backbone, serialized
