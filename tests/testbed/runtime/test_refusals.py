"""Wrong callers and wrong messages, sent to a live run's own services."""

import grpc
import numpy as np
import psutil
import pytest

from edgefed.market.messages import ORDER
from edgefed.runs.inline import simulate
from edgefed.scenario import load_scenario
from edgefed_node.stream import Stream
from edgefed_protocol.flower.messages import decode_message
from edgefed_protocol.flower.rounds import unpack_invitation
from edgefed_protocol.identity.keys import CA_FILE, CLOUD, LEDGER, load_keys, make_keys
from edgefed_protocol.identity.member import VERSION
from edgefed_protocol.identity.tls import MAX_MESSAGE_BYTES, channel_credentials, channel_options
from edgefed_protocol.wire.cloud_pb2 import FlowerMessage, FromNode, Hello
from running import ENVIRONMENT, SMALL, paused_run, read_metrics, run_arguments, wait_for

ATTEND, TRADE = "/edgefed.Cloud/Attend", "/edgefed.Cloud/Trade"


def address_of(live, name):
    [listener] = [c for c in live.process(name).net_connections() if c.status == psutil.CONN_LISTEN]
    assert listener.laddr.ip.endswith("127.0.0.1")
    return f"127.0.0.1:{listener.laddr.port}"


def connect(live, server, credentials):
    options = dict(channel_options(server)) | {"grpc.max_send_message_length": -1}
    return grpc.secure_channel(address_of(live, server), credentials, list(options.items()))


def credentials_of(live, name):
    return channel_credentials(load_keys(live.folder.members / name))


def refusal(channel, method):
    with channel, pytest.raises(grpc.RpcError) as refused:
        next(channel.stream_stream(method)(iter([b""]), timeout=20))
    return refused.value.code()


def test_callers_without_a_nodes_certificate_are_refused(tmp_path):
    out, other = tmp_path / "run", tmp_path / "other"
    make_keys(other, 3, {})
    with paused_run(out, SMALL, 2) as live:
        authority = (live.folder.members / CLOUD / CA_FILE).read_bytes()
        key, certificate = ((other / "node-0" / f).read_bytes() for f in ("tls.key", "tls.pem"))
        strangers = [
            grpc.ssl_channel_credentials(authority),
            grpc.ssl_channel_credentials(authority, key, certificate),
        ]
        for server in (CLOUD, LEDGER):
            # A caller that got through would be told that there is no such method.
            assert refusal(connect(live, server, credentials_of(live, "node-0")), "/no/such") == (
                grpc.StatusCode.UNIMPLEMENTED
            )
            for credentials in strangers:
                code = refusal(connect(live, server, credentials), "/no/such")
                assert code == grpc.StatusCode.UNAVAILABLE
        for method in (ATTEND, TRADE):
            code = refusal(connect(live, CLOUD, credentials_of(live, LEDGER)), method)
            assert code == grpc.StatusCode.PERMISSION_DENIED
        live.release()
        assert live.finish()["audit"]["void_trades"] == 0
    assert not live.events("node left out")


def test_a_node_that_breaks_the_protocol_is_left_out_and_the_run_goes_on(tmp_path):
    """The test takes node 2's place, and misbehaves in another way in each round."""
    row = np.array([(0, 1, 0, False, False, False, 1.0)], ORDER)
    out_of_range = row.copy()
    out_of_range["task"] = 10**6

    def order(rows, version=VERSION):
        def message(invitation):
            hello = Hello(version=version, attempt=invitation.attempt, round=invitation.round)
            return FromNode(hello=hello, order=rows).SerializeToString()

        return message

    offences = [
        (order(out_of_range.tobytes()), "malformed order"),
        (order(b"short"), "malformed order"),
        (order(row.tobytes(), version="0.0.0"), "it runs edgefed '0.0.0'"),
        (lambda _: b"\xff" * 9, "malformed message"),
        (order(bytes(MAX_MESSAGE_BYTES + 1)), "connection closed"),
    ]
    settings = SMALL | {"training.rounds": 40, "runtime.slot_deadline_s": 5, "runtime.pace_s": 0.3}
    with paused_run(tmp_path, settings, 1) as live:
        real = live.process("node-2")
        real.suspend()
        live.release()
        wait_for(lambda: live.events("node left out"), "the real node to be left out")
        with connect(live, CLOUD, credentials_of(live, "node-2")) as channel:
            for offence, cause in offences:
                before = len(live.events("node left out"))
                with Stream(channel.stream_stream(ATTEND)) as attending:
                    message = decode_message(FlowerMessage.FromString(attending.receive()).message)
                    with Stream(channel.stream_stream(TRADE)) as trading:
                        trading.send(offence(unpack_invitation(message.content)[0]))
                        with pytest.raises(grpc.RpcError):
                            trading.receive()
                [event] = wait_for(lambda n=before: live.events("node left out")[n:], "the event")
                assert event["node"] == 2
                assert cause in event["cause"]
        real.resume()
        summary = live.finish()
    assert summary["absent_nodes"] == []
    assert {row["node"] for row in read_metrics(tmp_path) if row["round"] == "2"} == {"0", "1"}


def test_one_node_cannot_speak_as_another(edgefed, tmp_path):
    settings = SMALL | {"policy": "toy_policies:Impersonating", "runtime.slot_deadline_s": 5}
    edgefed(*run_arguments(tmp_path, settings), env=ENVIRONMENT)
    honest = simulate(load_scenario().changed(SMALL)).metrics

    def contributions(rows, number):
        return {int(r["node"]): float(r["contribution"]) for r in rows if int(r["round"]) == number}

    # A false sender changes nothing, and a false ticket loses the node its own update.
    assert contributions(read_metrics(tmp_path), 1) == contributions(honest, 1)
    assert contributions(read_metrics(tmp_path), 2) == {
        n: contributions(honest, 2)[n] for n in (0, 1)
    }
