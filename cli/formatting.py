"""Formats the results that the commands print."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, astuple
from pathlib import Path
from typing import TYPE_CHECKING

from tvdeploy.runtime.manifest import Export, PrecisionReport
from tvdeploy.runtime.terminal import escape_control_characters, format_table

if TYPE_CHECKING:
    from tvdeploy.benchmark import Benchmark
    from tvdeploy.evaluation import Scores
    from tvdeploy.evaluation.error_analysis import DetectionError, LabelTotals

MAX_LISTED_ERRORS = 10
ERROR_TITLES = {"miss": "misses", "false_positive": "false positives", "confusion": "confusions"}


def format_scores(scores: Scores, as_json: bool) -> str:
    if as_json:
        return json.dumps(asdict(scores)) + "\n"
    rows = [*scores.per_class.items(), ("all", scores.metrics)]
    cells = [[name, *(f"{value:.2f}" for value in row.values())] for name, row in rows]
    tables = [format_table(["", *scores.metrics], cells, range(1, len(scores.metrics) + 1))]
    if scores.totals:
        tables += [_format_label_totals(scores.totals), *_format_detection_errors(scores.errors)]
    return "\n".join(tables)


def _format_label_totals(totals: Mapping[str, LabelTotals]) -> str:
    header = [
        "",
        "true count",
        "predicted",
        "error per video",
        "true seconds",
        "predicted",
        "error per video",
    ]
    rows = [
        [
            label,
            *(
                f"{value:.2f}" if isinstance(value, float) else str(value)
                for value in astuple(total)
            ),
        ]
        for label, total in totals.items()
    ]
    return format_table(header, rows, right_aligned=range(1, len(header)))


def _format_detection_errors(errors: Sequence[DetectionError]) -> Iterator[str]:
    """Yield a table per error type. Of many errors, it has the highest-scoring or longest."""
    for error_type, title in ERROR_TITLES.items():
        matching = [error for error in errors if error.type == error_type]
        matching.sort(key=lambda error: (error.score or 0, error.end - error.start), reverse=True)
        heading = f"{title}: {len(matching)}"
        if len(matching) > MAX_LISTED_ERRORS:
            heading += f" ({MAX_LISTED_ERRORS} shown; --format json has all)"
        rows = [
            [
                *(error.video, f"{error.start:.2f}", f"{error.end:.2f}"),
                *(error.true_label or "", error.predicted_label or ""),
                "" if error.score is None else f"{error.score:.2f}",
            ]
            for error in matching[:MAX_LISTED_ERRORS]
        ]
        header = ["video", "start", "end", "true", "predicted", "score"]
        yield f"{heading}\n{format_table(header, rows, (1, 2, 5)) if rows else ''}"


def format_export(export: Export, model: Path) -> str:
    report, directory = export.report, str(model / export.artifact.directory)
    lines = [f"exported {export.name} to {escape_control_characters(directory)}"]
    for title, section in (("network", report.network), ("backbone", report.backbone)):
        if section:
            lines += ["", *_format_precision_report(title, section, export.precision)]
    if report.backbone_fp32_reason:
        lines.append(
            f"the backbone is in fp32: {escape_control_characters(report.backbone_fp32_reason)}"
        )
    if report.engine_not_run_reason:
        lines.append(f"the engines are built and not yet run: {report.engine_not_run_reason}")
    elif export.engine == "trt":
        lines.append("the engines are built, run and checked against the reference outputs")
    return "\n".join(lines) + "\n"


def _format_precision_report(title: str, report: PrecisionReport, precision: str) -> list[str]:
    comparisons = {
        report.metric_name: report.accuracy,
        "CPU latency, ms": report.cpu_latency_ms,
        "size, MB": report.size_mb,
    }
    rows = [[name, f"{pair.fp32:.2f}", f"{pair.reduced:.2f}"] for name, pair in comparisons.items()]
    layer_names = ", ".join(report.fp32_layers[:6]) + ", ..." * (len(report.fp32_layers) > 6)
    return [
        format_table([title, "fp32", precision], rows, right_aligned=(1, 2)).rstrip("\n"),
        f"multiply-accumulates in {precision}: {report.reduced_mac_fraction:.0%}",
        f"layers kept in fp32: {len(report.fp32_layers)}" + f" ({layer_names})" * bool(layer_names),
    ]


def format_benchmark(benchmark: Benchmark, as_json: bool) -> str:
    if as_json:
        return json.dumps(asdict(benchmark)) + "\n"

    def format_number(value: float | None, digits: int = 2) -> str:
        return "" if value is None else f"{value:.{digits}f}"

    text = ", ".join(f"{key} {value}" for key, value in benchmark.machine.items()) + "\n"
    for case in benchmark.cases:
        baselines = list(dict.fromkeys(name for timing in case.timings for name in timing.speedup))
        header = ["", "median ms", "p95 ms", f"{case.unit}/s", *(f"x {name}" for name in baselines)]
        header += ["segments", "cold ms", "peak MB", "stages, ms"]
        rows = [
            [
                timing.name,
                format_number(timing.median_ms),
                format_number(timing.p95_ms),
                format_number(timing.per_second, 0),
                *(format_number(timing.speedup.get(name), 1) for name in baselines),
                timing.answers,
                format_number(timing.cold_start_ms, 0),
                format_number(timing.peak_mb, 0),
                ", ".join(f"{name} {value:.2f}" for name, value in timing.stages_ms.items()),
            ]
            for timing in case.timings
        ]
        text += f"\n{case.title}\n" + format_table(
            header, rows, right_aligned=range(1, len(header) - 1)
        )
    return text + "".join(f"\n{escape_control_characters(note)}" for note in benchmark.notes) + "\n"
