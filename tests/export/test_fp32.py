"""The fp32 export, compared with PyTorch and with the paper's published steps."""

from dataclasses import replace

import pytest

from tests.support import (
    RECIPE_OPTIONS,
    assert_segments_close,
    concatenate_videos,
    snapshot_directory,
)
from tvdeploy.benchmark.reference_localization import (
    define_reference_graphs,
    run_reference_localization,
)
from tvdeploy.export import export, fp32
from tvdeploy.graph.onnx_export import export_onnx_graph
from tvdeploy.graph.torch_runner import create_torch_runner
from tvdeploy.runtime import TvdeployError, load
from tvdeploy.runtime.loading import assemble_model
from tvdeploy.runtime.model_store import read_manifest
from tvdeploy.training.network_loading import load_network


@pytest.mark.parametrize("recipe_name", RECIPE_OPTIONS)
def test_export_matches_pytorch(get_model, recipe_name):
    trained_model = get_model(recipe_name)
    directory, manifest = trained_model.directory, read_manifest(trained_model.directory)
    runners = load_network(directory, manifest).create_runners()
    inputs = trained_model.input_path, trained_model.queries
    expected = assemble_model(directory, manifest, runners).predict_segments(*inputs)
    assert_segments_close(load(directory).predict_segments(*inputs), expected)


@pytest.mark.parametrize("constant_row_count", [0, 400])
def test_paper_localization_matches_reference(get_model, localization_dataset, constant_row_count):
    directory = get_model("localization-paper").directory
    model, rows = load(directory), concatenate_videos(localization_dataset, 3)
    rows[300 : 300 + constant_row_count] = 0  # Produces clips with more than 2 * clip_rows rows.
    graphs = define_reference_graphs(load_network(directory, read_manifest(directory)))
    runners = {name: create_torch_runner(graph) for name, graph in graphs.items()}
    expected = run_reference_localization(runners, model.task, model.row_seconds, rows)
    assert_segments_close(model.locate(rows), expected)


def test_output_mismatch_fails_export_without_modifying_model(copy_model, monkeypatch):
    def export_biased_graph(network, graph):
        def add_bias(rows):
            return tuple(output + 1e-3 for output in graph.function(rows))

        return export_onnx_graph(network, replace(graph, function=add_bias))

    directory = copy_model("localization").directory
    expected = snapshot_directory(directory)
    monkeypatch.setattr(fp32, "export_onnx_graph", export_biased_graph)
    with pytest.raises(TvdeployError, match="differs from PyTorch"):
        export(directory)
    assert snapshot_directory(directory) == expected
