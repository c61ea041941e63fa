"""Execution contexts of TensorRT-RTX, which compiles an engine's kernels at run time."""

import hashlib
import logging
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..filesystem import write_bytes_atomically

logger = logging.getLogger(__name__)


class RtxRuntimeConfig:
    """Enables the library's CUDA graphs, and a kernel cache that persists across processes.

    The library captures a CUDA graph only once a shape's specialized kernels are compiled. A graph
    that the caller captured earlier would keep the slower fallback kernels.

    The cache is in the user's cache directory, because a model directory may be read-only and is
    shared between machines. The library itself rejects a cache that is corrupted or stale.
    """

    def __init__(self, trt: Any, engine: Any, serialized_engine: bytes, gpu_name: str) -> None:
        key = hashlib.sha256(serialized_engine)
        key.update(gpu_name.encode())
        cache_home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
        self._cache_path = Path(cache_home, "tvdeploy", f"{key.hexdigest()[:32]}.rtx-cache")
        self.native = engine.create_runtime_config()
        self.native.cuda_graph_strategy = trt.CudaGraphStrategy.WHOLE_GRAPH_CAPTURE
        self._cache, self._saved_content = self.native.create_runtime_cache(), b""
        with suppress(OSError):
            self._saved_content = self._cache_path.read_bytes()
            self._cache.deserialize(self._saved_content)
        self.native.set_runtime_cache(self._cache)

    def save_cache(self) -> None:
        """Write the cache if it has new kernels. A failure only costs compile time later."""
        serialized = self._cache.serialize()
        if serialized is None or (content := bytes(serialized)) == self._saved_content:
            return
        try:
            self._cache_path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_bytes_atomically(self._cache_path, content)
            self._saved_content = content
        except OSError as error:
            logger.info("cannot save the TensorRT-RTX kernel cache: %s", error)
