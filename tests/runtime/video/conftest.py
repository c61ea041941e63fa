import shutil
import subprocess

import pytest


@pytest.fixture(scope="session")
def run_ffmpeg():
    """Run the FFmpeg CLI. Strings are split into arguments; the standard output is returned."""
    if shutil.which("ffmpeg") is None:
        pytest.skip("ffmpeg is not on PATH")

    def run(*parts, input_bytes=b""):
        command = ["ffmpeg", "-v", "error", "-y"]
        for part in parts:
            command += part.split() if isinstance(part, str) else [part]
        result = subprocess.run(command, input=input_bytes, capture_output=True, check=False)
        assert result.returncode == 0, result.stderr.decode()
        return result.stdout

    return run
