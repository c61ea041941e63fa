"""Times a model's exports on features. This needs no PyTorch."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from tvdeploy.runtime import Segment
from tvdeploy.runtime.arrays import FloatArray
from tvdeploy.runtime.errors import UnavailableError
from tvdeploy.runtime.loading import LoadOptions
from tvdeploy.runtime.model import InferenceOptions, Model
from tvdeploy.runtime.model_store import read_manifest

from .comparison import describe_agreement
from .processes import measure_cold_start
from .stages import measure_graph_times
from .timing import Case, time_candidates

ROW_COUNTS = (72, 400, 2500)  # Short, typical and long.
# Each engine's devices, with the back end's name in a row's title.
BACKEND_NAMES = {"onnx": {"cpu": "", "cuda": "CUDA"}, "trt": {"cuda": "TensorRT"}}
Baseline = Callable[[FloatArray, list[str] | None], list[Segment]]


@dataclass(frozen=True)
class LoadedExport:
    model: Model
    load_options: LoadOptions
    recipe_name: str  # Exports of one recipe should return the same segments.


def load_exports(
    model_directory: Path, thread_count: int, notes: list[str], recipe_name: str = ""
) -> dict[str, LoadedExport]:
    """Load each export on each device, fp32 first, and add a note for those that cannot run."""
    loaded = {}
    exports = read_manifest(model_directory).exports
    for export in sorted(exports, key=lambda export: export.name != "onnx-fp32"):
        for device, backend_name in BACKEND_NAMES[export.engine].items():
            options = LoadOptions(
                model_directory, export.engine, export.precision, device, thread_count
            )
            try:
                model = options.load_model()
            except UnavailableError as error:
                if (note := f"Not run on {backend_name or 'the CPU'}: {error}") not in notes:
                    notes.append(note)
            else:
                title = f"{recipe_name} {export.precision} {backend_name}".strip()
                loaded[title] = LoadedExport(model, options, recipe_name)
    return loaded


def time_exports(
    title: str,
    exports: Mapping[str, LoadedExport],
    baselines: Mapping[str, Baseline],
    baseline_names: Sequence[str],
    rows: FloatArray,
    queries: list[str] | None,
    temporary_directory: Path,
) -> Case:
    """Time exports and baselines. The baselines run the first export's network."""
    first_export = next(iter(exports.values()))
    row_seconds = first_export.model.row_seconds or 1.0

    def run_model(model: Model) -> list[Segment]:
        return model.predict_segments(rows, queries, InferenceOptions(row_seconds=row_seconds))

    calls = {name: partial(baseline, rows, queries) for name, baseline in baselines.items()}
    calls |= {name: partial(run_model, export.model) for name, export in exports.items()}
    item_count, unit = (len(queries), "queries") if queries else (len(rows), "rows")
    case = time_candidates(title, calls, baseline_names, item_count, unit)

    np.save(path := temporary_directory / "timed.npy", rows)
    references: dict[str, list[Segment]] = {}
    for name, export in exports.items():
        segments, timing = calls[name](), case[name]
        if export.recipe_name in references:
            timing.answers = describe_agreement(
                segments, references[export.recipe_name], row_seconds
            )
        else:
            references[export.recipe_name], timing.answers = segments, f"{len(segments)} segments"
        timing.stages_ms = measure_graph_times(export.model, run_model)
        timing.cold_start_ms, timing.peak_mb = measure_cold_start(
            export.load_options, path, queries, row_seconds
        )
    expected = references[first_export.recipe_name]
    for name in baselines:
        case[name].answers = describe_agreement(calls[name](), expected, row_seconds)
    return case
