"""The benchmarks run, and their candidates do equivalent work. No test asserts a duration."""

import contextlib
import io
import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch

from tvdeploy.benchmark import bench, pipeline, timing, video_baselines
from tvdeploy.benchmark.comparison import describe_agreement
from tvdeploy.benchmark.synthetic_videos import write_panning_video
from tvdeploy.cli.formatting import format_benchmark
from tvdeploy.cli.main import run_command
from tvdeploy.evaluation.agreement import compute_agreement
from tvdeploy.export import export
from tvdeploy.runtime import load
from tvdeploy.runtime.devices import CPU

MIN_INT8_AGREEMENT = 90


@dataclass(frozen=True)
class BenchRun:
    model_directory: Path
    cases: list[dict]
    inputs: list[tuple]  # The rows and queries of each case.


@pytest.fixture(scope="module", autouse=True)
def shorten_rounds():
    with mock.patch.multiple(timing, MIN_ROUND_SECONDS=1e-9, PAUSE_SECONDS=0):
        yield


@pytest.fixture(autouse=True)
def check_torch_thread_count_is_restored():
    thread_count = torch.get_num_threads()
    yield
    assert torch.get_num_threads() == thread_count


@pytest.fixture(scope="module", params=["localization", "grounding"])
def bench_run(request, get_model, tmp_path_factory):
    """The result of `tvdeploy bench` on a model with fp32 and int8 exports."""
    directory = tmp_path_factory.mktemp("bench") / "model"
    shutil.copytree(get_model(request.param).directory, directory)
    export(directory, precision="int8")
    with (
        mock.patch.object(pipeline, "time_exports", wraps=pipeline.time_exports) as spy,
        contextlib.redirect_stdout(io.StringIO()) as stdout,
    ):
        assert run_command(["bench", "--model", str(directory), "--format", "json"]) == 0
    inputs = [call.args[4:6] for call in spy.call_args_list]
    return BenchRun(directory, json.loads(stdout.getvalue())["cases"], inputs)


def test_bench_times_each_export_against_fp32(bench_run):
    assert len(bench_run.cases) == 3
    for case in bench_run.cases:
        fp32, int8 = case["timings"][:2]
        assert (fp32["name"], int8["name"]) == ("fp32", "int8")
        assert fp32["speedup"] == {"fp32": 1}


def test_bench_reports_cold_start_memory_and_stages(bench_run):
    for case in bench_run.cases:
        int8 = case["timings"][1]
        assert min(int8["cold_start_ms"], int8["peak_mb"], int8["stages_ms"]["numpy"]) > 0


def test_bench_reports_agreement_of_int8_with_fp32(bench_run):
    fp32_model = load(bench_run.model_directory, precision="fp32", device="cpu")
    int8_model = load(bench_run.model_directory, precision="int8", device="cpu")
    for case, (rows, queries) in zip(bench_run.cases, bench_run.inputs, strict=True):
        expected = fp32_model.predict_segments(rows, queries)
        actual = int8_model.predict_segments(rows, queries)
        assert expected
        fp32, int8 = case["timings"][:2]
        assert fp32["answers"] == f"{len(expected)} segments"
        assert int8["answers"] == describe_agreement(actual, expected, fp32_model.row_seconds)
        assert compute_agreement({"": expected}, {"": actual}, 0.0) >= MIN_INT8_AGREEMENT


@pytest.mark.parametrize("has_video_argument", [True, False])
def test_bench_times_backbone_model_from_video(
    shared_video_model, tiny_backbone, run_cli, monkeypatch, has_video_argument
):
    monkeypatch.setattr(video_baselines, "LOOP_BACKBONE", tiny_backbone)
    monkeypatch.setattr(
        pipeline, "write_panning_video", lambda path, *_, **__: write_panning_video(path, 72, 2)
    )
    flags = ["--video", shared_video_model.input_path] if has_video_argument else []
    output = run_cli("bench", "--model", shared_video_model.directory, *flags, "--format", "json")
    (case,) = json.loads(output.out)["cases"]
    assert [entry["name"] for entry in case["timings"]] == ["loop", "decode", "fp32"]
    assert list(case["timings"][2]["speedup"]) == ["loop", "decode"]
    assert list(case["timings"][2]["stages_ms"]) == ["decode", "backbone", "network"]


def test_loop_baseline_processes_same_row_count(shared_video_model, tiny_backbone, monkeypatch):
    monkeypatch.setattr(video_baselines, "LOOP_BACKBONE", tiny_backbone)
    loop = video_baselines.TransformersLoop(CPU, torch.get_num_threads())
    data_directory = shared_video_model.data_directory
    actual = loop.extract_features(data_directory / "videos/take0.mp4", 0.5)
    assert len(actual) == len(np.load(data_directory / "videos-features/take0.npy"))


def test_bench_rejects_video_for_model_without_backbone(get_model, run_cli):
    model_directory = get_model("localization").directory
    output = run_cli("bench", "--model", model_directory, "--video", "a.mp4", status=2)
    assert "has no backbone; remove --video" in output.err


@pytest.fixture(scope="module")
def quick_suite():
    return bench()


@pytest.mark.slow
def test_quick_suite_fp32_baselines_return_same_segments(quick_suite):
    entries = [entry for case in quick_suite.cases for entry in case.timings]
    agreements = [entry.answers for entry in entries if entry.name in ("eager", "plain")]
    assert agreements == ["same"] * 8


@pytest.mark.slow
def test_quick_suite_table_has_speedup_over_int8_baseline(quick_suite):
    assert "x stock INT8" in format_benchmark(quick_suite, as_json=False)
