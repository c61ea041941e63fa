"""Converted backbones, compared with their own libraries on frames of several shapes."""

import json

import numpy as np
import pytest
import timm
import torch
import transformers
from safetensors.torch import save_file

from tvdeploy.runtime import TvdeployError
from tvdeploy.runtime.backends.onnx_runtime import create_onnx_runner
from tvdeploy.video.conversion import convert_backbone
from tvdeploy.video.options import BackboneOptions

LIBRARY_CLASSES = {
    "dinov2": (transformers.BitImageProcessorPil, transformers.Dinov2Model),
    "siglip": (transformers.SiglipImageProcessorPil, transformers.SiglipVisionModel),
    "resnet": (transformers.ConvNextImageProcessorPil, transformers.ResNetModel),
}


def iterate_graph_outputs(name):
    """Yield random frames of three aspect ratios, with the converted graph's features."""
    backbone, graph = convert_backbone(BackboneOptions(backbone=name))
    runner = create_onnx_runner(graph)
    for displayed_size in ((16, 9), (9, 16), (1, 1)):
        width, height = backbone.preprocessing.compute_input_size(*displayed_size)
        frames = np.random.default_rng(0).integers(256, size=(3, height, width, 3), dtype=np.uint8)
        yield frames, runner.run({"frames": frames})["features"]


@pytest.mark.parametrize(
    ("name", "family"),
    [
        (None, "dinov2"),
        pytest.param("facebook/dinov2-small", "dinov2", marks=pytest.mark.slow),
        pytest.param("google/siglip-base-patch16-224", "siglip", marks=pytest.mark.slow),
        pytest.param("microsoft/resnet-50", "resnet", marks=pytest.mark.slow),
    ],
)
def test_backbone_matches_transformers(tiny_backbone, name, family):
    name = name or tiny_backbone
    processor, network = (cls.from_pretrained(name) for cls in LIBRARY_CLASSES[family])
    options = {"interpolate_pos_encoding": True} if family == "siglip" else {}
    for frames, actual in iterate_graph_outputs(name):
        inputs = processor(list(frames), do_resize=False, do_center_crop=False, return_tensors="pt")
        with torch.no_grad():
            output = network(**inputs, **options)
        local = output.last_hidden_state
        local = local.flatten(2).mT if family == "resnet" else local[:, family == "dinov2" :]
        expected = torch.cat([output.pooler_output.flatten(1), local.amax(1)], dim=1)
        np.testing.assert_allclose(actual, expected, atol=5e-3)


@pytest.mark.parametrize("architecture", ["test_resnet", "test_vit"])
def test_backbone_matches_timm(tmp_path, architecture):
    torch.manual_seed(0)
    network = timm.create_model(architecture).eval()
    settings = network.pretrained_cfg
    config = {"architecture": architecture, "pretrained_cfg": settings}
    (tmp_path / "config.json").write_text(json.dumps(config))
    save_file(network.state_dict(), tmp_path / "model.safetensors")
    network.reset_classifier(0)
    for frames, actual in iterate_graph_outputs(str(tmp_path)):
        pixels = torch.tensor((frames / 255 - settings["mean"]) / settings["std"]).float()
        with torch.no_grad():
            expected = network(pixels.permute(0, 3, 1, 2))
        np.testing.assert_allclose(actual[:, : expected.shape[1]], expected, atol=1e-3)


def test_convert_backbone_rejects_unsupported_model(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(TvdeployError, match="not a DINOv2, SigLIP, ResNet or timm model"):
        convert_backbone(BackboneOptions(backbone=str(tmp_path)))
