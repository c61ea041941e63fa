"""`tvdeploy serve`, with real clients on 127.0.0.1."""

import os
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support import assert_segments_close, start_server, wait_until
from tvdeploy.runtime import Segment, load

QUEUE_LENGTH = 4


@pytest.fixture(scope="module")
def client(shared_video_model):
    flags = (
        "--model",
        shared_video_model.directory,
        f"--max-queue={QUEUE_LENGTH}",
        "--max-upload-mb=1",
    )
    with (
        start_server("serve", *flags) as (_, url),
        httpx.Client(base_url=url, trust_env=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def feature_path(shared_video_model):
    return shared_video_model.data_directory / "videos-features/take0.npy"


def parse_segments(response):
    assert response.status_code == 200, response.text
    return [Segment(**fields) for fields in response.json()["segments"]]


def read_metric(client, name, **labels):
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return sum(sample.value for sample in samples if (sample.name, sample.labels) == (name, labels))


def start_upload(client, content):
    """Return a socket that has sent a request, except for its last byte."""
    connection = socket.create_connection(("127.0.0.1", client.base_url.port))
    head = f"POST /v1/locate HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(content)}\r\n\r\n"
    connection.sendall(head.encode() + content[:-1])
    return connection


def test_locate_returns_segments_of_video_and_features(client, shared_video_model, feature_path):
    for path in (shared_video_model.input_path, feature_path):
        actual = parse_segments(client.post("/v1/locate", content=path.read_bytes()))
        assert_segments_close(actual, load(shared_video_model.directory).locate(path))


def test_misdirected_request_is_rejected_with_its_cause(client, feature_path):
    content = feature_path.read_bytes()
    assert "'min-score'" in client.post("/v1/locate?min-score=0.5", content=content).text
    assert "post to /v1/locate" in client.post("/v1/ground?query=a", content=content).text
    assert "multipart" in client.post("/v1/locate", files={"file": content}).text


def test_ground_with_token_returns_moments(get_model):
    model, environment = get_model("grounding"), os.environ | {"TVDEPLOY_TOKEN": "secret"}
    with start_server("serve", "--model", model.directory, env=environment) as (_, url):
        rejected, accepted = (
            httpx.post(
                f"{url}/v1/ground",
                params={"query": model.queries},
                content=model.input_path.read_bytes(),
                headers={"Authorization": f"Bearer {token}"},
                trust_env=False,
            )
            for token in ("wrong", "secret")
        )
    assert rejected.json()["error"]["code"] == "unauthorized"
    expected = load(model.directory).predict_segments(model.input_path, model.queries)
    assert_segments_close(parse_segments(accepted), expected)


def test_public_host_requires_token(run_cli, monkeypatch):
    monkeypatch.delenv("TVDEPLOY_TOKEN", raising=False)
    assert "TVDEPLOY_TOKEN" in run_cli("serve", "--host=0.0.0.0", status=2).err


def test_invalid_request_does_not_affect_concurrent_ones(client, feature_path):
    content = feature_path.read_bytes()
    with ThreadPoolExecutor(QUEUE_LENGTH - 1) as executor:
        responses = list(
            executor.map(
                lambda body: client.post("/v1/locate", content=body), [content, content[:200]] * 20
            )
        )
    assert [response.status_code for response in responses] == [200, 400] * 20
    assert len({response.text for response in responses[::2]}) == 1


@pytest.mark.parametrize(
    ("path", "content", "status", "message"),
    [
        ("/v1/locate", b"", 400, "the input is empty"),
        ("/v1/locate", b"not a video", 400, "the input cannot be read as a video"),
        ("/v1/locate?top=0", b"x", 422, "top"),
        ("/v1/ground?query=a", b"x", 400, "localization model"),
        ("/v1/locate", bytes(2 << 20), 413, "exceeds"),
        ("/v1/locate", [bytes(1 << 19)] * 3, 413, "exceeds"),
        ("/unknown", b"", 404, "Not Found"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_error_is_typed_json(client, path, content, status, message):
    response = client.post(path, content=iter(content) if isinstance(content, list) else content)
    assert response.status_code == status
    assert message in response.json()["error"]["message"]


@pytest.mark.parametrize(
    "template",
    [
        "{}",
        "ffconcat version 1.0\nfile '{}'\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:9,\n{}\n#EXT-X-ENDLIST\n",
    ],
)
def test_body_cannot_name_a_file(client, shared_video_model, template):
    body = template.format(shared_video_model.input_path).encode()
    assert client.post("/v1/locate", content=body).status_code == 400


@pytest.mark.parametrize(
    "headers", [{"Host": "example.invalid"}, {"Origin": "http://example.invalid"}]
)
def test_other_host_name_or_origin_is_refused(client, headers):
    assert client.get("/v1/model", headers=headers).status_code == 403


def test_full_queue_gives_429_until_dropped_uploads_leave(client, feature_path):
    content = feature_path.read_bytes()
    with ExitStack() as stack:
        for _ in range(QUEUE_LENGTH):
            stack.enter_context(start_upload(client, content))
        wait_until(lambda: read_metric(client, "tvdeploy_queue_length") == QUEUE_LENGTH)
        assert client.post("/v1/locate", content=content).status_code == 429
    wait_until(lambda: read_metric(client, "tvdeploy_queue_length") == 0)
    assert client.post("/v1/locate", content=content).status_code == 200


def test_metrics_count_responses(client):
    labels = {"path": "/healthz", "status": "200"}
    count = read_metric(client, "tvdeploy_requests_total", **labels)
    client.get("/healthz")
    assert read_metric(client, "tvdeploy_requests_total", **labels) == count + 1


def test_model_endpoint_describes_model(client):
    body = client.get("/v1/model").json()
    assert (body["labels"], body["reads_video"]) == (["grow", "left", "right"], True)


def test_sigterm_finishes_request_in_flight(shared_video_model, feature_path):
    content = feature_path.read_bytes()
    with (
        start_server("serve", "--model", shared_video_model.directory) as (process, url),
        httpx.Client(base_url=url, trust_env=False) as client,
        start_upload(client, content) as connection,
    ):
        wait_until(lambda: read_metric(client, "tvdeploy_queue_length") == 1)
        process.terminate()

        def is_refusing():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", client.base_url.port))

        wait_until(is_refusing)
        connection.sendall(content[-1:])
        assert connection.recv(12) == b"HTTP/1.1 200"
        assert process.wait(30) == 0
