"""Downloads pretrained models' files, once and with a notice."""

import logging
from pathlib import Path

from tvdeploy.runtime.dependencies import require_extra
from tvdeploy.runtime.errors import UnavailableError

logger = logging.getLogger(__name__)


def fetch_model_file(model_name: str, file_name: str) -> Path:
    """Return a file of a model on the Hugging Face hub, or of a local directory in that layout."""
    if Path(model_name).is_dir():
        if not (path := Path(model_name) / file_name).is_file():
            raise UnavailableError(f"{model_name} has no {file_name}")
        return path
    with require_extra("train"):
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached_path = try_to_load_from_cache(model_name, file_name)
        if isinstance(cached_path, str):
            return Path(cached_path)
        logger.warning("downloading %s of %s from huggingface.co, once", file_name, model_name)
        return Path(hf_hub_download(model_name, file_name))
    except Exception as error:  # The hub's client and its HTTP library have no common base class.
        reason = str(error).strip().partition("\n")[0]
        raise UnavailableError(
            f"cannot download {file_name} of {model_name} ({reason}); check the name, or pass a "
            "local path"
        ) from None
