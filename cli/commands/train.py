"""The `train` command."""

import logging
import shlex
from pathlib import Path
from typing import Annotated, Literal

from typer import Context, Option

from tvdeploy.runtime.dependencies import import_optional
from tvdeploy.runtime.errors import InputError
from tvdeploy.training.recipes import describe_hyperparameters

from .. import options

EPILOG = f"Hyperparameters for --set:\n\n{describe_hyperparameters()}"
logger = logging.getLogger(__name__)


def run_train(
    context: Context,
    labels: Annotated[Path, Option(metavar="FILE|DIR", help="Clicks, segments or sentences.")],
    features: options.FeaturesOption = None,
    row_seconds: options.RowSecondsOption = None,
    model: options.ModelOption = options.DEFAULT_MODEL,
    subset: options.SubsetOption = None,
    fps: options.FpsOption = None,
    label_field: options.LabelFieldOption = None,
    skip_missing: Annotated[
        bool, Option("--skip-missing", help="Leave out labeled videos that have no file.")
    ] = False,
    val: options.ValOption = None,
    val_subset: options.ValSubsetOption = None,
    recipe: Annotated[
        Literal["default", "paper"], Option(help="`paper` is the published network.")
    ] = "default",
    preset: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="For the paper recipe: thumos, beoid, gtea; activitynet, charades, tacos.",
        ),
    ] = None,
    set: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="Override a hyperparameter.")
    ] = None,
    epochs: Annotated[int | None, Option(metavar="N", help="The number of epochs.")] = None,
    seed: Annotated[int, Option(metavar="N", help="The random seed.")] = 0,
    device: options.DeviceOption = "cpu",
    simulate_clicks: Annotated[
        Literal["uniform", "gaussian"] | None, Option(help="Train on one click per segment.")
    ] = None,
    backbone: options.BackboneOption = None,
    roi: options.RoiOption = None,
    image_size: options.ImageSizeOption = None,
    pseudo_labels: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write the segments that the clicks expand to, as a new CSV."),
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Continue an unfinished run.")] = False,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace an existing model after training completes.")
    ] = False,
) -> None:
    """Train a model. The label file determines the task."""
    overrides = {}
    for pair in [*(context.default_map or {}).get("set", ()), *(set or ())]:
        key, equals_sign, value = pair.partition("=")
        if not equals_sign:
            raise InputError(f"--set takes KEY=VALUE, not {pair!r}")
        overrides[key.strip().replace("-", "_")] = value.strip()
    from tvdeploy.data.video_files import contains_videos

    extra = "backbone" if features and contains_videos(Path(features[0])) else "train"
    train = import_optional("tvdeploy.training.pipeline", extra).train
    arguments = options.get_keyword_arguments(context, "resume", "overwrite")
    arguments.update(features=features or (), set=overrides)
    train(**arguments)
    model_flag = "" if model == options.DEFAULT_MODEL else f" --model {shlex.quote(str(model))}"
    logger.info("next: tvdeploy export%s", model_flag)
