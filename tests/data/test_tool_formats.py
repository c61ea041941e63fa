"""The exports of annotation tools and public data sets, as they are and as they are damaged."""

import contextlib
import json
import random
import re

import pytest

from tests.support import PROJECT_ROOT
from tvdeploy.data.reading import read_labels
from tvdeploy.runtime.errors import InputError

DIRECTORY = PROJECT_ROOT / "tests/fixtures/tool-exports"
BORIS = (
    "pen_a 2 5.48 peck; pen_a 4 7 peck; pen_a 12.52 12.52 flap; pen_a 20 31.2 dust "
    "bath; pen_a 50 56.4 peck"
)
ELAN = "talk_01 1.5 3.25 wave; talk_01 10 12.4 point; talk_01 11 14 nod; talk_01 48.2 55.9 wave"
CVAT = "gate_1 1 3 enter; gate_1 5 6 leave; gate_1 7 10 enter"
VIA = "bench 1 2.5 6.125 knead; bench 1 40 57.75 roll; bench 2 11.2 19 knead"
THUMOS = (
    "video_validation_9000001 3.2 7.9 RopeSkip; video_validation_9000001 41 55.5 "
    "RopeSkip; video_validation_9000002 0.4 4 RopeSkip"
)
CAPTIONS = (
    "rice_1 1 4.5 A cook rinses the rice.; rice_1 20.25 26 The pot goes on the "
    "stove.; rice_1 52 58 Steam rises."
)
CASES = {
    "boris7_tabular.csv": BORIS,
    "boris8_tabular.csv": BORIS,
    "project.boris": BORIS,
    "boris8_aggregated.tsv": (
        "pen_a 2 5.48 peck; pen_a 12.52 12.52 flap; pen_a 20 31.2 dust bath; pen_b 3 8 "
        "peck; pen_b 40 55 dust bath"
    ),
    "session.eaf": ELAN,
    "elan_tab/talk_01.txt": ELAN,
    "labelstudio_timeline.json": (
        "dock_1 0 2 lift; dock_1 10 16 carry; dock_1 56 56.04 drop; dock_2 40 58 lift"
    ),
    "cvat_video_tracks.xml": CVAT,
    "cvat_images_tags.xml": CVAT,
    "via3_project.json": VIA,
    "via3_segments.csv": VIA,
    "audacity/yard_1.txt": (
        "yard_1 1.25 3.5 bark; yard_1 10 10 door; yard_1 20.4 26 howl; yard_1 50 57.125 bark"
    ),
    "epic_kitchens.csv": "X01_01 1.2 3.5 lift; X01_01 40 58.25 stir; X02_01 3000 3004.5 lift",
    "charades.csv": "AAAA1 1.2 8.4 c901; AAAA1 6 30.25 c902; CCCC3 0 12.7 c901",
    "thumos/RopeSkip_val.txt": THUMOS,
    "thumos_tabs/RopeSkip_val.txt": THUMOS,
    "groundTruth/tea_01.txt": "tea_01 1 3 fill; tea_01 3 4 stir; tea_01 4.4 6 fill",
    "deepethogram/cage_1_labels.csv": "cage_1 0.5 1.5 groom; cage_1 1 2 rear; cage_1 2.5 3 groom",
    "soccernet/Labels-v2.json": (
        "1_* 0 0 Kick-off; 1_* 2467.36 2467.36 Corner; 2_* 195.84 195.84 Goal; 2_* 2670 2670 Corner"
    ),
    "captions/rice_1.srt": CAPTIONS,
    "captions/rice_1.vtt": CAPTIONS,
    "ego4d_nlq.json": (
        "clip-0001 12.5 15 Where is the blue mug?; clip-0001 200 204.2 Where is the "
        "ladder?; clip-0001 455 470 Where is the hose?"
    ),
}
FPS = {"labelstudio": 25, "cvat": 25, "groundTruth": 15, "deepethogram": 10}
FUZZ_TOKENS = [
    *'"\t\n,;|:-[]{}<>\\/0',
    "",
    "null",
    "true",
    "1e999",
    "NaN",
    "[]",
    "{}",
    '""',
    "-1",
    "9" * 30,
    "START",
    "\0",
]


def get_options(name):
    fps = next((rate for prefix, rate in FPS.items() if name.startswith(prefix)), None)
    return {"fps": fps, "label_field": "verb" if name.startswith("epic") else None}


def describe_labels(labels):
    rows = sorted(
        (name.rpartition("/")[2], span.start, span.end, span.label)
        for name, video in labels.videos.items()
        for span in video.annotations
    )
    return "; ".join(f"{name} {start:g} {end:g} {label}" for name, start, end, label in rows)


@pytest.fixture
def read_modified(tmp_path):
    def read_file(name, *replacements, **options):
        text = (DIRECTORY / name).read_text()
        for old, new in replacements:
            assert old in text
            text = text.replace(old, new)
        (path := tmp_path / name.rpartition("/")[2]).write_text(text)
        return describe_labels(read_labels(path, **get_options(name) | options))

    return read_file


@pytest.mark.parametrize("name", CASES)
def test_export_has_expected_values(name):
    assert describe_labels(read_labels(DIRECTORY / name, **get_options(name))) == CASES[name]


@pytest.mark.parametrize("name", [name for name in CASES if "/" in name])
def test_directory_has_values_of_its_files(name):
    assert (
        describe_labels(read_labels((DIRECTORY / name).parent, **get_options(name))) == CASES[name]
    )


@pytest.mark.parametrize("name", CASES)
def test_labels_command_converts_to_equivalent_csv(run_cli, tmp_path, name):
    flags = [
        f"--{key.replace('_', '-')}={value}" for key, value in get_options(name).items() if value
    ]
    (tmp_path / "out.csv").write_text(
        run_cli("labels", DIRECTORY / name, "--format=csv", *flags).out
    )
    assert describe_labels(read_labels(tmp_path / "out.csv")) == CASES[name]


def test_labels_command_prints_json(run_cli):
    body = json.loads(run_cli("labels", DIRECTORY / "audacity", "--format=json").out)
    assert body["annotations"][1] == {"video": "yard_1", "start": 10, "end": 10, "label": "door"}


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("labelstudio_timeline.json", "Label Studio.*--fps"),
        ("cvat_video_tracks.xml", "CVAT.*--fps"),
        ("groundTruth", "label per frame.*--fps"),
        ("deepethogram", "DeepEthogram.*--fps"),
        ("epic_kitchens.csv", "EPIC-KITCHENS.*--label-field.*'verb'"),
    ],
)
def test_missing_choice_names_format_and_option(run_cli, name, pattern):
    assert re.search(pattern, run_cli("labels", DIRECTORY / name, status=2).err)


@pytest.mark.parametrize(
    ("name", "replacements", "options", "expected"),
    [
        ("session.eaf", [], {"label_field": "head"}, "talk_01 11 14 nod"),
        ("session.eaf", [], {"label_field": "side"}, "talk_01 10 12.4 left"),
        (
            "session.eaf",
            [
                (
                    'talk_01.mp4" MIME_TYPE="video',
                    'my%20talk.mp4" TIME_ORIGIN="500" MIME_TYPE="video',
                )
            ],
            {"label_field": "head"},
            "my talk 11.5 14.5 nod",
        ),
        (
            "boris8_aggregated.tsv",
            [("20.000\t31.200", "50.000\t61.000")],
            {},
            "pen_a 50 60 dust bath; pen_b 0 1 dust bath",
        ),
        ("boris7_tabular.csv", [("(s),0.0", "(s),-1.5")], {}, "pen_a 3.5 6.98 peck"),
        ("boris7_tabular.csv", [("Media file path", "video"), ("Behavior,", "label,")], {}, BORIS),
        ("boris8_tabular.csv", [], {"label_field": "Subject"}, "pen_a 2 5.48 hen1"),
        ("epic_kitchens.csv", [], {"label_field": "narration"}, "X01_01 1.2 3.5 lift lid"),
        ("cvat_images_tags.xml", [("step=25", "")], {}, "gate_1 1 1 enter; gate_1 2 2 enter"),
    ],
)
def test_variant_has_expected_values(read_modified, name, replacements, options, expected):
    assert expected in read_modified(name, *replacements, **options)


@pytest.mark.parametrize(
    ("name", "replacement", "pattern"),
    [
        (
            "boris7_tabular.csv",
            ("hen1,dust bath,,,STOP", "hen1,flap,,,POINT"),
            "START of 'dust bath' has no STOP",
        ),
        (
            "boris7_tabular.csv",
            ("Player #1,", "Player #1,b.mp4\nPlayer #1,"),
            "lacks their durations",
        ),
        ("session.eaf", (">nod<", ">and then I went home<"), "ELAN has several label fields"),
        ("session.eaf", (' TIME_VALUE="1500"', ""), "no times of its own"),
        ("session.eaf", ("?>", '?><!DOCTYPE a [<!ENTITY e SYSTEM "secret.txt">]>'), "DOCTYPE"),
        ("cvat_video_tracks.xml", ("<meta>", "<a>" * 200_000 + "<meta>"), "not valid XML"),
        ("via3_segments.csv", ('"[""bench 2', '"' + "[" * 100_000), "not valid in a VIA export"),
        ("ego4d_nlq.json", ('"made up"', "[" * 500_000), "JSON"),
        ("deepethogram/cage_1_labels.csv", ("\n3,1,0,0", "\n3,0,2,0"), "not 0, 1 or -1"),
        ("groundTruth/tea_01.txt", ("fill\nstir", "fill\n\nstir"), "blank line"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_doubtful_export_is_rejected(read_modified, name, replacement, pattern):
    with pytest.raises(InputError, match=pattern):
        read_modified(name, replacement)


def test_unlabeled_deepethogram_frame_is_not_reviewed(tmp_path):
    (path := tmp_path / "a_labels.csv").write_text(",background,run\n0,1,0\n1,-1,-1\n2,0,1\n")
    assert read_labels(path, fps=10).videos["a"].reviewed == [(0, 0.1), (0.2, 0.3)]


@pytest.mark.parametrize("count", [40, pytest.param(10_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", CASES)
def test_damaged_export_is_read_or_rejected(tmp_path, name, count):
    rng, path = random.Random(name), tmp_path / name.rpartition("/")[2]
    original = re.findall(r'"[^"\n]*"|[\w.]+|.', (DIRECTORY / name).read_text(), re.DOTALL)
    for _ in range(count):
        tokens = original.copy()
        for _ in range(rng.randint(1, 3)):
            index = rng.randrange(len(tokens))
            tokens[index : index + rng.choice([0, 1, 1, 9])] = [
                rng.choice(rng.choice([FUZZ_TOKENS, original]))
            ]
        path.write_text("".join(tokens))
        with contextlib.suppress(InputError):
            labels = read_labels(path, **get_options(name))
            assert all(
                0 <= span.start <= span.end < 1e15 and span.label for span in labels.annotations
            )
