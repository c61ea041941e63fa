"""Measurements that need a new process: cold start and peak memory."""

import json
import subprocess
import sys
import time
from dataclasses import asdict
from pathlib import Path

from tvdeploy.runtime.errors import UnavailableError
from tvdeploy.runtime.loading import LoadOptions

COLD_START_SCRIPT = """
import json, pathlib, re, sys
from tvdeploy.runtime import load
from tvdeploy.runtime.model import InferenceOptions
load_options, path, queries, row_seconds = json.loads(sys.argv[1])
load(**load_options).predict_segments(path, queries, InferenceOptions(row_seconds=row_seconds))
status = pathlib.Path("/proc/self/status")
print(re.search(r"VmHWM:\\s*(\\d+)", status.read_text())[1] if status.exists() else "")
"""
CLI_SCRIPT = "from tvdeploy.cli.main import main; main()"


def run_script(script: str, *arguments: object) -> str:
    """Run Python code in a new process, and return its standard output."""
    command = [sys.executable, "-P", "-c", script, *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True)
    if process.returncode:
        raise UnavailableError(f"a timed process failed: {process.stderr.strip()[-300:]}")
    return process.stdout


def measure_cold_start(
    load_options: LoadOptions, path: Path, queries: list[str] | None, row_seconds: float
) -> tuple[float, float | None]:
    """Return the milliseconds of a process that runs one input, and on Linux its peak in MB."""
    request = json.dumps([asdict(load_options), path, queries, row_seconds], default=str)
    start_time = time.perf_counter()
    peak_kb = run_script(COLD_START_SCRIPT, request).strip()
    return 1000 * (time.perf_counter() - start_time), int(peak_kb) / 1024 if peak_kb else None
