"""The public data sets' label files in `$TVDEPLOY_DATA/annotations`, with their known sizes."""

from typing import NamedTuple

import pytest


class PublicFile(NamedTuple):
    name: str
    options: dict
    annotation_count: int
    video_count: int


PUBLIC_FILES = [
    PublicFile("thumos-clicks-1.txt", {}, 2980, 200),
    PublicFile("thumos-clicks-2.txt", {}, 2920, 201),
    PublicFile("gtea-clicks.txt", {}, 369, 21),
    PublicFile("gtea-truth.json", {"subset": "training"}, 367, 21),
    PublicFile("gtea-truth.json", {"subset": "validation"}, 130, 7),
    PublicFile("thumos-points.csv", {"fps": "thumos-fps.json"}, 3003, 200),
    PublicFile("gtea-points.csv", {"fps": 15}, 367, 21),
    PublicFile("thumos-truth.json", {"subset": "train"}, 3007, 200),
    PublicFile("thumos-truth.json", {"subset": "test"}, 3311, 210),
    PublicFile("charades-sta-test.txt", {}, 3720, 1334),
    PublicFile("activitynet-captions-val2.json", {}, 17031, 4885),
    PublicFile("tacos-val.json", {}, 4436, 27),
    PublicFile("qvhighlights-val.jsonl", {}, 1550, 1519),
]
parametrize_public_files = pytest.mark.parametrize("file", PUBLIC_FILES, ids=lambda file: file.name)
