"""The options that determine a feature directory's contents."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path

from tvdeploy.runtime.errors import InputError, Parameter
from tvdeploy.runtime.limits import MAX_IMAGE_SIZE
from tvdeploy.runtime.video.config import Roi

DEFAULT_BACKBONE = "facebook/dinov2-small"
DEFAULT_ROW_SECONDS = 0.5


@dataclass(frozen=True, kw_only=True)
class BackboneOptions:
    """None selects an existing feature directory's setting, or else the default."""

    backbone: str | None = None
    roi: Roi | None = None
    image_size: int | None = None

    def __post_init__(self) -> None:
        if self.image_size is not None and self.image_size not in range(1, MAX_IMAGE_SIZE + 1):
            raise InputError(
                Parameter("image_size"),
                f" must be a whole number of pixels up to {MAX_IMAGE_SIZE}, not {self.image_size}",
            )

    def list_specified(self) -> list[Parameter]:
        names = (field.name for field in fields(self))
        return [Parameter(name) for name in names if getattr(self, name) is not None]


def parse_roi(roi: str | Sequence[float] | None) -> Roi | None:
    """Parse `X,Y,W,H` or four numbers: a region of the displayed frame, in fractions of it."""
    if roi is None:
        return None
    try:
        x, y, width, height = map(float, roi.split(",") if isinstance(roi, str) else roi)
        if (
            min(x, y) >= 0
            and min(width, height) > 0
            and all(end <= 1 + 1e-9 for end in (x + width, y + height))
        ):
            return x, y, min(width, 1), min(height, 1)
    except TypeError, ValueError:
        pass
    raise InputError(
        Parameter("roi"),
        " must be X,Y,W,H in fractions of the frame from its top left corner, with X + W and "
        f"Y + H at most 1, such as 0.5,0,0.5,1 for the right half; not {roi!r}",
    )


def get_recorded_name(backbone: str) -> str:
    """Return a hub name unchanged, or a local directory's name without its private path."""
    return Path(backbone).resolve().name if Path(backbone).is_dir() else backbone
