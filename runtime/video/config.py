"""The records that identify a backbone and its frame preprocessing."""

import math
from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from ..limits import MAX_IMAGE_SIZE
from ..records import Count, Fraction, PositiveFraction, Record

BACKBONE = "backbone"  # The graph's name.
BACKBONE_FILE = f"{BACKBONE}.onnx"
MAX_ASPECT_RATIO = 4  # A more elongated frame is stretched to this, which bounds each side.
GPU_BATCH_PIXELS = 128 * 112**2

Roi = tuple[Fraction, Fraction, PositiveFraction, PositiveFraction]  # x, y, width, height
FULL_FRAME = (0.0, 0.0, 1.0, 1.0)


class WholeFrame(Record, frozen=True, kw_only=True, tag="whole_frame"):
    """Scales the displayed frame, or its region `roi`, to about `image_size` squared pixels."""

    supports_gpu: ClassVar[bool] = True

    image_size: Annotated[int, Meta(ge=1, le=MAX_IMAGE_SIZE)]
    size_multiple: Count  # The network's patch size or total stride.
    roi: Roi = FULL_FRAME
    keeps_aspect_ratio: bool = True  # False for a network with a fixed input shape.
    # A frame is still, and reuses the last embedded frame's features, if no pixel differs from that
    # frame by more than `still_noise_level` plus `still_jitter_fraction` of its local contrast.
    # The first allows for sensor and codec noise, and the second for sub-pixel camera shake.
    still_noise_level: Annotated[int, Meta(ge=0, le=255)] = 12
    still_jitter_fraction: Fraction = 0.25

    def compute_input_size(self, width: float, height: float) -> tuple[int, int]:
        """Return the network's input width and height for a displayed size."""
        aspect_ratio = min(max(width / height, 1 / MAX_ASPECT_RATIO), MAX_ASPECT_RATIO)
        stretch = math.sqrt(aspect_ratio) if self.keeps_aspect_ratio else 1
        side = self.image_size / self.size_multiple
        column_count, row_count = max(round(side * stretch), 1), max(round(side / stretch), 1)
        return column_count * self.size_multiple, row_count * self.size_multiple

    def describe_input(self) -> str:
        region = "the region " + ",".join(f"{value:g}" for value in self.roi)
        region = "the whole frame" if self.roi == FULL_FRAME else region
        return f"{region} at image size {self.image_size}"


class CenterCrop(Record, frozen=True, kw_only=True, tag="center_crop"):
    """The preprocessing of format 1. Its graphs can contain CPU-only integer operators."""

    supports_gpu: ClassVar[bool] = False
    roi: ClassVar[Roi] = FULL_FRAME

    image_size: Count  # The side of the square crop.
    shortest_edge: Count | None  # Scaled to before cropping. None stretches to the square.
    interpolation: Literal["BILINEAR", "BICUBIC"]

    def compute_input_size(self, width: float, height: float) -> tuple[int, int]:
        return self.image_size, self.image_size

    def describe_input(self) -> str:
        return f"a center crop at image size {self.image_size}"


def get_gpu_batch_size(image_size: int) -> int:
    return min(max(GPU_BATCH_PIXELS // image_size**2, 1), 256)


class Backbone(Record, frozen=True, kw_only=True):
    """The image network that extracts features. Equal records give interchangeable features."""

    name: str
    weights_sha256: str
    width: Count
    preprocessing: WholeFrame | CenterCrop
