"""Loads the trained network of a model directory."""

from pathlib import Path

from safetensors.torch import load_file

from tvdeploy.runtime.manifest import WEIGHTS_FILE, Manifest
from tvdeploy.runtime.migration import migrate_weight_keys
from tvdeploy.runtime.model_files import get_trained_files

from .network import Network
from .recipes import get_recipe


def load_network(model_directory: Path, manifest: Manifest) -> Network:
    files = get_trained_files(model_directory, manifest)
    training_class = get_recipe(manifest.task.task_name, manifest.recipe).import_training_class()
    network = training_class.restore_network(manifest, files)
    network.load_state_dict(migrate_weight_keys(load_file(files.verify_path(WEIGHTS_FILE))))
    return network.eval().requires_grad_(False)
