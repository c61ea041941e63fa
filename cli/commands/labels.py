"""The `labels` command."""

import logging
import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from .. import options

logger = logging.getLogger(__name__)


def run_labels(
    source: Annotated[Path, Argument(metavar="FILE_OR_DIR", help="The labels to read.")],
    label_field: options.LabelFieldOption = None,
    fps: options.FpsOption = None,
    subset: options.SubsetOption = None,
    format: Annotated[Literal["table", "csv", "json"], Option(help="The output format.")] = "table",
) -> None:
    """Print what a label file is read as, or convert it to CSV."""
    from tvdeploy.data.reading import read_all_labels, select_subset
    from tvdeploy.data.writing import LABEL_FORMATTERS

    labels = read_all_labels(source, fps, label_field)
    labels = select_subset(labels, subset) if subset else labels
    sys.stdout.write(LABEL_FORMATTERS[format](labels))
    logger.info("%s in %d videos", labels.describe_counts(), len(labels.videos))
