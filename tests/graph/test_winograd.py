import numpy as np
import pytest
import torch

from tests.support import concatenate_videos
from tvdeploy.runtime.backends.onnx_runtime import create_onnx_runner
from tvdeploy.runtime.model_store import read_manifest
from tvdeploy.training.network_loading import load_network


@pytest.mark.parametrize("file_name", ["detector.onnx", "detector.long.onnx"])
def test_detector_variant_matches_1d_convolutions(get_model, localization_dataset, file_name):
    directory = get_model("localization-paper").directory
    (path,) = directory.glob(f"onnx-fp32*/{file_name}")
    runner, rows = create_onnx_runner(path.read_bytes()), concatenate_videos(localization_dataset)
    detector = load_network(directory, read_manifest(directory)).detector
    for row_count in [*range(1, 20), 2399]:
        expected = detector(torch.tensor(rows[:row_count])).sigmoid()
        actual = runner.run({"features": rows[:row_count]})["heat"]
        np.testing.assert_allclose(actual, expected, atol=1e-5)
