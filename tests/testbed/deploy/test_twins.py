"""One node's folder, started on two hosts by mistake."""

import asyncio

from edgefed.base.errors import RunError
from edgefed_node.resident import attend
from edgefed_protocol.identity.keys import CLOUD, load_keys, make_keys
from edgefed_protocol.identity.tls import open_channel
from edgefed_server.service import CloudService


def test_one_of_two_twins_gives_up_and_the_other_stays(tmp_path):
    make_keys(tmp_path, 1)

    def twin(port):
        with open_channel(f"127.0.0.1:{port}", load_keys(tmp_path / "node-0"), CLOUD) as channel:
            try:
                attend(channel, lambda message: message, 30)
            except RunError as error:
                return str(error)
        return "stayed to the end"

    async def play():
        service = CloudService(1)
        port = await service.start("127.0.0.1:0", load_keys(tmp_path / CLOUD))
        twins = [asyncio.create_task(asyncio.to_thread(twin, port)) for _ in range(2)]
        await asyncio.wait(twins, timeout=60, return_when=asyncio.FIRST_COMPLETED)
        await service.stop(None)
        return sorted(await asyncio.gather(*twins))

    assert asyncio.run(play()) == [
        "Another process runs as this node. Stop one of the two.",
        "stayed to the end",
    ]
