"""The accuracy-constrained precision search: return layers to fp32 until the budget is met."""

import logging
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from onnx import ModelProto

from tvdeploy.runtime.backends.onnx_runtime import create_onnx_runner
from tvdeploy.runtime.backends.runner import Runners
from tvdeploy.runtime.errors import AccuracyError, Parameter
from tvdeploy.runtime.manifest import CalibrationMethod

from .converters import CONVERTER_CLASSES, PORTABLE_SUFFIX, Converter

Variants = dict[str, dict[str, ModelProto]]  # By file suffix, and then by graph name.
MIN_REDUCED_MAC_FRACTION = 0.1  # Below this, reduced precision has no useful effect.
COARSE_STEP_COUNT = 6
logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class PrecisionSearch:
    """The objective of a search.

    Attributes:
        precision: `fp16` or `int8`.
        method: How int8 ranges are chosen.
        calibrate: Runs the pipeline on calibration data, with the runners that it is given.
        compute_score: Scores the pipeline, in points, with the runners that it is given.
        fp32_score: The score that the result is compared with.
        max_drop: The points that may be lost.
        is_coarse: Whether to estimate sensitivities and take large steps, for large graphs.
    """

    precision: str
    method: CalibrationMethod
    calibrate: Callable[[Runners], object]
    compute_score: Callable[[Runners], float]
    fp32_score: float
    max_drop: float
    is_coarse: bool = False


@dataclass(frozen=True)
class PrecisionResult:
    variants: Variants
    score: float  # Of the worst variant.
    fp32_layers: list[str]
    reduced_mac_fraction: float


def reduce_precision(models: Mapping[str, ModelProto], search: PrecisionSearch) -> PrecisionResult:
    """Convert as many layers of `models` as the budget allows, the least sensitive first.

    Raises:
        AccuracyError: No conversion of `MIN_REDUCED_MAC_FRACTION` or more meets the budget.
    """
    converters = _calibrate_graphs(models, search)
    total_mac_count = sum(
        converter.observer.mac_counts.total() for converter in converters.values()
    )
    for converter in converters.values():
        converter.exclude_low_cost_layers(total_mac_count)
    layers = [
        (graph, layer) for graph, converter in converters.items() for layer in converter.layers
    ]
    fp32_count, best_score = 0, -math.inf
    while True:
        selected = {
            graph: [layer for owner, layer in layers[fp32_count:] if owner == graph]
            for graph in converters
        }
        mac_count = sum(converters[graph].count_converted_macs(selected[graph]) for graph in models)
        fraction = mac_count / total_mac_count
        if fp32_count and (fraction < MIN_REDUCED_MAC_FRACTION or fp32_count >= len(layers)):
            raise AccuracyError(
                f"{search.precision} loses at least {search.fp32_score - best_score:.2f} points "
                "even with its most sensitive layers in fp32, which exceeds ",
                Parameter("max_drop", search.max_drop),
            )
        variants: Variants = {}
        for graph, converter in converters.items():
            for suffix, model in converter.convert_layers(selected[graph]).items():
                variants.setdefault(suffix, {})[graph] = model
        score = _score_variants(variants, search)
        if search.fp32_score - score <= search.max_drop:
            for graph, converter in converters.items():
                converter.check_variant(graph, variants[PORTABLE_SUFFIX][graph])
            fp32_layers = [f"{graph}:{layer}" for graph, layer in layers[:fp32_count]]
            return PrecisionResult(variants, score, fp32_layers, fraction)
        best_score = max(best_score, score)
        logger.info("%d layers in fp32: %.2f points lost", fp32_count, search.fp32_score - score)
        if not fp32_count:
            _sort_by_sensitivity(layers, converters, search.is_coarse)
        fp32_count += max(
            len(layers) // COARSE_STEP_COUNT if search.is_coarse else fp32_count // 3, 1
        )


def _calibrate_graphs(
    models: Mapping[str, ModelProto], search: PrecisionSearch
) -> dict[str, Converter]:
    converters = {
        name: CONVERTER_CLASSES[search.precision](model) for name, model in models.items()
    }
    observers = {name: converter.observer for name, converter in converters.items()}
    search.calibrate(observers)
    for name, observer in observers.items():
        if not observer.sample_inputs:
            raise AccuracyError(f"the calibration data never reached the {name} graph; pass more")
    if search.method != "minmax":
        for observer in observers.values():
            observer.start_histograms()
        search.calibrate(observers)
        for converter in converters.values():
            converter.ranges = converter.observer.compute_ranges(search.method)
    return converters


def _score_variants(variants: Variants, search: PrecisionSearch) -> float:
    """Return the lowest score, stopping at the first variant that exceeds the budget."""
    score = math.inf
    for models in variants.values():
        runners = {
            name: create_onnx_runner(model.SerializeToString(), graph_name=name)
            for name, model in models.items()
        }
        score = min(score, search.compute_score(runners))
        if search.fp32_score - score > search.max_drop:
            break
    return score


def _sort_by_sensitivity(
    layers: list[tuple[str, str]], converters: Mapping[str, Converter], is_coarse: bool
) -> None:
    sensitivities = {
        graph: converter.estimate_sensitivities()
        if is_coarse
        else converter.measure_sensitivities()
        for graph, converter in converters.items()
    }
    layers.sort(key=lambda pair: -sensitivities[pair[0]][pair[1]])
