"""The `features` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from .. import options


def run_features(
    context: Context,
    videos: Annotated[
        list[Path], Argument(metavar="VIDEO", help="Videos, or directories of them.")
    ],
    output: Annotated[Path, Option(metavar="DIR", help="The feature directory.")],
    row_seconds: Annotated[
        float | None, Option(metavar="S", help="The time between sampled frames; 0.5 by default.")
    ] = None,
    backbone: options.BackboneOption = None,
    roi: options.RoiOption = None,
    image_size: options.ImageSizeOption = None,
    device: options.DeviceOption = "cpu",
    threads: options.ThreadsOption = None,
    cluster: options.ClusterOption = None,
) -> None:
    """Extract features from videos. A repeated run skips finished files."""
    from tvdeploy.video import extract_features

    result = extract_features(**options.get_keyword_arguments(context))
    options.exit_on_failures(len(result.failures), len(result.files))
