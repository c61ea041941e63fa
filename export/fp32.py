"""The fp32 export, which is the only one that needs PyTorch."""

from pathlib import Path

from tvdeploy.graph.onnx_export import export_onnx_graph
from tvdeploy.graph.winograd import rewrite_with_winograd
from tvdeploy.runtime.backends.onnx_runtime import create_onnx_runner, load_onnx_runner
from tvdeploy.runtime.backends.runner import Runner
from tvdeploy.runtime.loading import assemble_model
from tvdeploy.runtime.manifest import Manifest
from tvdeploy.runtime.model_files import get_trained_files
from tvdeploy.runtime.reference_outputs import SAMPLES_FILE, write_reference_outputs
from tvdeploy.runtime.video.config import BACKBONE
from tvdeploy.training.network_loading import load_network
from tvdeploy.video.sample_frames import create_sample_frames

from .calibration_data import Example
from .verification import verify_graphs


def write_fp32_graphs(
    model_directory: Path, manifest: Manifest, examples: list[Example], output_directory: Path
) -> None:
    """Write the network's graphs and reference outputs, after verifying them against PyTorch.

    The backbone's fp32 graph was verified when it was converted, and stays in the trained artifact.
    """
    network = load_network(model_directory, manifest)
    variants: dict[str, list[Runner]] = {}
    for name, graph in network.define_graphs().items():
        models = {f"{name}.onnx": (model := export_onnx_graph(network, graph))}
        if graph.has_winograd_variant:
            models[f"{name}.long.onnx"] = rewrite_with_winograd(model)
        for file_name, model in models.items():
            (output_directory / file_name).write_bytes(serialized := model.SerializeToString())
            variants.setdefault(name, []).append(create_onnx_runner(serialized))
    runners = dict(network.create_runners())
    sample_inputs = verify_graphs(
        assemble_model(model_directory, manifest, runners), variants, examples
    )
    if manifest.backbone and manifest.backbone.preprocessing.supports_gpu:
        runners[BACKBONE] = load_onnx_runner(get_trained_files(model_directory, manifest), BACKBONE)
        sample_inputs[BACKBONE] = {"frames": create_sample_frames(manifest.backbone.preprocessing)}
    write_reference_outputs(output_directory / SAMPLES_FILE, runners, sample_inputs)
