import av

from tvdeploy.runtime.video.packet_dependencies import PacketClassifier


def classify_packets(codec, payloads):
    classifier = PacketClassifier(av.CodecContext.create(codec, "r"))
    return [classifier.classify_packet(av.Packet(payload)) for payload in payloads]


def test_classify_packet_allows_nonref_skip_only_in_highest_hevc_sub_layer():
    payloads = [b"\0\0\1\0" + bytes([temporal_id + 1, 255]) for temporal_id in (2, 0, 1, 2)]
    results = classify_packets("hevc", payloads)
    assert [result.allows_nonref_skip for result in results] == [True, False, False, True]


def test_classify_packet_reports_only_changed_parameter_sets():
    payloads = [b"\0\0\1\x68" + pps + b"\0\0\1\x65\xff" for pps in (b"a", b"a", b"b")]
    results = classify_packets("h264", payloads)
    assert [result.changes_parameters for result in results] == [True, False, True]
