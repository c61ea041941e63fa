"""The registry of label file formats. Each is a module with `matches_file` and `read_file`."""

from typing import Protocol

from ..annotations import AnnotationSet
from . import (
    activitynet,
    activitynet_captions,
    audacity,
    boris_project,
    boris_table,
    captions,
    charades,
    charades_sta,
    cvat,
    deepethogram,
    ego4d,
    elan,
    elan_tab,
    epic_kitchens,
    frame_labels,
    label_studio,
    qvhighlights,
    soccernet,
    table,
    thumos,
    via_project,
    via_table,
)
from .label_file import LabelFile


class LabelFormat(Protocol):
    def matches_file(self, file: LabelFile) -> bool: ...

    def read_file(self, file: LabelFile) -> AnnotationSet: ...


# The first match reads the file. `activitynet` matches any JSON, and `table` any text.
FORMATS: tuple[LabelFormat, ...] = (
    *(captions, elan, cvat),
    *(label_studio, boris_project, via_project, soccernet, ego4d),
    *(qvhighlights, activitynet_captions, activitynet),
    *(via_table, boris_table, epic_kitchens, charades, deepethogram),
    *(charades_sta, thumos, audacity, elan_tab, frame_labels, table),
)
