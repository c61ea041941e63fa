"""An ELAN document, .eaf. An annotation without a value takes its tier's name."""

from urllib.parse import unquote
from xml.etree.ElementTree import Element

from tvdeploy.runtime.errors import InputError

from ..annotations import AnnotationSet
from ..times import parse_signed_time, parse_time
from .elan_tiers import select_tiers
from .label_file import LabelFile, parse_annotation, parse_video_name

MAX_REFERENCE_DEPTH = 32


def matches_file(file: LabelFile) -> bool:
    return file.xml_root is not None and file.xml_root.tag == "ANNOTATION_DOCUMENT"


def read_file(file: LabelFile) -> AnnotationSet:
    root, location = file.xml_root, str(file.path)
    assert root is not None
    if any(
        header.get("TIME_UNITS", "milliseconds") != "milliseconds"
        for header in root.iterfind("HEADER")
    ):
        raise InputError(
            f"{location}: ELAN times in frames are not read; save it with a current ELAN"
        )
    media = root.findall("HEADER/MEDIA_DESCRIPTOR")
    media.sort(key=lambda element: not element.get("MIME_TYPE", "").startswith("video/"))
    name = (
        parse_video_name(unquote(media[0].get("MEDIA_URL", "")), location) if media else file.stem
    )
    origin = parse_signed_time(media[0].get("TIME_ORIGIN", 0), location) if media else 0
    slots = {
        slot.get("TIME_SLOT_ID"): slot.get("TIME_VALUE")
        for slot in root.iterfind("TIME_ORDER/TIME_SLOT")
    }
    tiers = {tier.get("TIER_ID", ""): tier for tier in root.iterfind("TIER")}
    elements = {
        element.get("ANNOTATION_ID"): element for element in root.iterfind("TIER/ANNOTATION/*")
    }
    values = {
        tier_name: [
            element.findtext("ANNOTATION_VALUE", "") for element in tier.iterfind("ANNOTATION/*")
        ]
        for tier_name, tier in tiers.items()
    }
    pairs = []
    for tier_name in select_tiers(
        file, values, [key for key in tiers if tiers[key].get("PARENT_REF")]
    ):
        for element, value in zip(
            tiers[tier_name].iterfind("ANNOTATION/*"), values[tier_name], strict=True
        ):
            location = (
                f"{file.path}, tier {tier_name[:40]!r}, annotation {element.get('ANNOTATION_ID')}"
            )
            aligned = _resolve_reference(element, elements)
            times = [
                slots.get(aligned.get(key, "")) for key in ("TIME_SLOT_REF1", "TIME_SLOT_REF2")
            ]
            if None in times or "PREVIOUS_ANNOTATION" in element.attrib:
                raise InputError(f"{location}: it subdivides another, and has no times of its own")
            start, end = ((parse_time(time, location) + origin) / 1000 for time in times)
            pairs.append((name, parse_annotation(start, end, value.strip() or tier_name, location)))
    return file.collect_annotations(pairs, [name])


def _resolve_reference(element: Element, elements: dict[str | None, Element]) -> Element:
    for _ in range(MAX_REFERENCE_DEPTH):
        if element.tag == "REF_ANNOTATION":
            element = elements.get(element.get("ANNOTATION_REF"), element)
    return element
