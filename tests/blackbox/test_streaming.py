"""Bodies, interim responses and tunnels: they flow as they come, in both directions."""

import asyncio
import contextlib
import queue
import random
import threading

import pytest
import urllib3
import websockets

from harness import Reply, free_port
from harness.wire import chunk
from support import CHUNKED, OK, always, answering, assert_problem, curl

MB = 1_000_000
EXPECT = {"Expect": "100-continue", "Content-Length": 5}
UPGRADE = {"Connection": "Upgrade", "Upgrade": "websocket"}
SWITCH = "HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n"


def noise(size):
    return random.Random(size).randbytes(size)


def test_large_bodies_arrive_whole_on_one_connection(gateway, backend):
    upload, download = noise(2 * MB), noise(20 * MB)
    backend.handler = lambda request: Reply(body=download if request.target == "/file" else b"ok")
    with gateway.connect() as client:
        assert client.request("PUT", "/upload", body=upload).status == 200
        assert backend.last.body == upload
        assert client.request("GET", "/file").body == download
        assert client.request("HEAD", "/file").headers["Content-Length"] == str(20 * MB)
        assert client.request("GET", "/file").body == download


def bytes_accepted(wire):
    """Sends until the peer stops taking more, or up to a size that no socket buffer holds."""
    wire.socket.settimeout(0.5)
    sent = 0
    with contextlib.suppress(TimeoutError):
        while sent < 200 * MB:
            sent += wire.socket.send(bytes(MB))
    return sent


def test_client_that_does_not_read_holds_back_the_upstream(in_front_of):
    sent = queue.Queue()

    def serve(wire):
        wire.read_request()
        wire.send(f"HTTP/1.1 200 OK\r\nContent-Length: {1000 * MB}\r\n\r\n")
        sent.put(bytes_accepted(wire))

    with in_front_of(serve).connect() as client:
        client.send_request()
        assert sent.get(timeout=20) < 100 * MB


def test_upstream_that_does_not_read_holds_back_the_client(in_front_of):
    done = threading.Event()
    with in_front_of(lambda _: done.wait(20)).connect() as client:
        client.send_request("POST", "/", {"Content-Length": 1000 * MB})
        assert bytes_accepted(client) < 100 * MB
        done.set()


def test_head_and_each_event_arrive_before_the_next_is_sent(gateway, backend):
    events = queue.Queue()
    stream = (event for event in iter(events.get, None))
    backend.handler = lambda _: Reply(headers={"Content-Type": "text/event-stream"}, body=stream)
    with gateway.connect() as client:
        client.send_request()
        assert client.read_response_head().status == 200
        for event in (b"data: one\n\n", b"data: two\n\n"):
            events.put(event)
            client.read_until(event)
        events.put(None)
        client.read_until(b"0\r\n\r\n")


def test_both_bodies_stream_at_the_same_time(in_front_of):
    def echo(wire):
        wire.read_request_head()
        wire.send(CHUNKED)
        for word in (b"first", b"second"):
            wire.read_until(word)
            wire.send(chunk(word))
        wire.read_until(b"0\r\n\r\n")
        wire.send(chunk(""))

    with in_front_of(echo).connect() as client:
        client.send_request("POST", "/", {"Transfer-Encoding": "chunked"})
        for word in (b"first", b"second"):
            client.send(chunk(word))
            client.read_until(word)
        client.send(chunk(""))
        client.read_until(b"0\r\n\r\n")


def test_curl_and_urllib3_upload_and_download(gateway, backend, tmp_path):
    backend.handler = lambda request: Reply(body=request.body)
    data = noise(3 * MB)
    (tmp_path / "data").write_bytes(data)
    assert curl("--expect100-timeout", 60, "--upload-file", tmp_path / "data", gateway.url + "/a") == data
    with urllib3.PoolManager() as pool:
        assert pool.urlopen("POST", gateway.url, body=iter([data[:MB], data[MB:]]), chunked=True).data == data


def test_expectation_is_answered_before_the_body_is_sent(gateway, backend):
    with gateway.connect() as client:
        client.send_request("POST", "/", EXPECT)
        assert client.read_response().status == 100
        client.send("hello")
        assert client.read_response().status == 200
    assert backend.last.body == b"hello"


def test_client_need_not_wait_for_100(gateway, backend):
    with gateway.connect() as client:
        statuses = [client.request("POST", "/", EXPECT, b"hello").status]
        if statuses == [100]:
            statuses.append(client.read_response().status)
    assert statuses[-1] == 200 and backend.last.body == b"hello"


def test_expectation_is_answered_when_the_proxy_needs_the_body_itself(start_proxy):
    with start_proxy(always(api={"by": "body.user", "rate": "5/h"})).connect() as client:
        client.send_request("POST", "/", {**EXPECT, "Content-Length": 12, "Content-Type": "application/json"})
        assert client.read_response().status == 100
        client.send('{"user":"a"}')
        assert client.read_response().status == 200


def test_unknown_expectation_gets_417_or_passes(gateway, backend):
    status = gateway.get("/", {"Expect": "miracle"}).status
    assert (status, [request.headers["Expect"] for request in backend.requests]) in [
        (417, []),
        (200, ["miracle"]),
    ]


def test_interim_responses_pass_but_not_to_http_1_0(in_front_of):
    hints = "HTTP/1.1 103 Early Hints\r\nLink: </a.css>\r\nContent-Length: 0\r\n\r\n"
    proxy = in_front_of(answering("HTTP/1.1 102 Processing\r\n\r\n" + hints + OK))
    with proxy.connect() as client:
        first, second, final = client.request(), client.read_response(), client.read_response()
        assert (first.status, second.status, final.body) == (102, 103, b"ok")
        assert second.headers["Link"] == "</a.css>" and "Content-Length" not in second.headers
        assert "Link" not in final.headers
    with proxy.connect() as client:
        client.send("POST / HTTP/1.0\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\nhi")
        assert client.read_response().status == 200


def test_refused_upload_that_waits_gets_no_100(start_proxy):
    proxy = start_proxy(always(api={"rate": "1/h"}))
    proxy.get()
    with proxy.connect() as client:
        assert_problem(client.request("POST", "/", {**EXPECT, "Content-Length": 5 * MB}), 429)
        assert client.is_closed()


@pytest.mark.parametrize("size", [100, 5 * MB])
@pytest.mark.parametrize("headers", [{}, {"Expect": "100-continue"}])
def test_refused_upload_reads_its_429_and_is_never_a_request(start_proxy, backend, headers, size):
    proxy = start_proxy(
        {"limits": {"api": {"rate": "1/h"}}, "routes": [{"match": "POST /*", "limits": ["api"]}]}
    )
    proxy.post()
    body = b"GET /hidden HTTP/1.1\r\nHost: a\r\n\r\n".ljust(size, b"x")
    with proxy.connect() as client:
        response = client.request("POST", "/", headers, body)
        assert_problem(response, 429)
        if response.headers.get("Connection") == "close":
            assert client.is_closed()
        else:
            assert client.request("GET", "/next").status == 200
    assert "/hidden" not in [request.target for request in backend.requests]


@pytest.mark.parametrize("then", ["closes", "stops reading"])
def test_early_answer_reaches_a_client_that_is_still_uploading(in_front_of, then):
    done = threading.Event()

    def serve(wire):
        wire.read_request_head()
        wire.send("HTTP/1.1 413 Too Large\r\nContent-Length: 4\r\n\r\nless")
        if then == "stops reading":
            done.wait(20)

    proxy = in_front_of(serve)
    for _ in range(3):
        response = proxy.post(body=bytes(20 * MB))
        assert (response.status, response.body) == (413, b"less")
    done.set()


def test_websocket_is_limited_at_the_handshake_and_then_tunnelled(start_proxy):
    port = free_port()
    proxy = start_proxy({"upstream": f"http://127.0.0.1:{port}", **always(api={"rate": "1/h"})})

    async def echo(peer):
        async for message in peer:
            await peer.send(message)

    async def converse():
        async with websockets.serve(echo, "127.0.0.1", port):
            async with websockets.connect(f"ws://{proxy.address}/") as peer:
                for message in ["text", noise(500_000), *"many more than the limit"]:
                    await peer.send(message)
                    assert await peer.recv() == message
            assert peer.close_code == 1000
            with pytest.raises(websockets.InvalidStatusCode, match="429"):
                await websockets.connect(f"ws://{proxy.address}/")

    asyncio.run(asyncio.wait_for(converse(), 20))


def test_tunnel_passes_the_bytes_that_came_with_each_head(in_front_of):
    def serve(wire):
        headers = wire.read_request_head().headers
        assert (headers["Connection"].lower(), headers["Upgrade"]) == ("upgrade", "websocket")
        wire.send(SWITCH + "early answer")
        wire.send(wire.read(len("early question")))

    with in_front_of(serve).connect() as client:
        client.send(
            "GET / HTTP/1.1\r\nHost: a\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\nearly question"
        )
        response = client.read_response()
        assert (response.status, response.headers["Connection"].lower()) == (101, "upgrade")
        assert client.read_to_end() == b"early answerearly question"


def test_declined_upgrade_opens_no_tunnel(start_proxy):
    with start_proxy(always(api={"rate": "1/h"})).connect() as client:
        assert [client.request("GET", "/", UPGRADE).status, client.request().status] == [200, 429]


def test_switch_to_a_protocol_that_was_not_offered_gets_502(in_front_of):
    assert_problem(in_front_of(answering(SWITCH.replace("websocket", "h2c"))).get("/", UPGRADE), 502)


@pytest.mark.parametrize(
    "version, protocol", [("1.1", "h2c"), ("1.1", "websocket, H2C"), ("1.0", "websocket")]
)
def test_upgrade_that_would_hide_requests_is_dropped(gateway, backend, version, protocol):
    with gateway.connect() as client:
        client.send(f"GET / HTTP/{version}\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: {protocol}\r\n\r\n")
        assert client.read_response().status == 200
    assert backend.last.headers.get("Upgrade") in ((None, "websocket") if "," in protocol else (None,))
