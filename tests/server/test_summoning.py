import asyncio
from types import SimpleNamespace

from edgefed_protocol.flower.messages import stand_alone
from edgefed_server import superlink


def test_nodes_are_summoned_a_few_at_a_time_and_once_each(monkeypatch):
    monkeypatch.setattr(superlink, "POLL_S", 0)
    stand_alone()
    nodes = [SimpleNamespace(node_id=n, name=f"node-{n}", last_activated_at="") for n in range(7)]
    lobby, summoned, polls = SimpleNamespace(streams={}), [], []
    grid = SimpleNamespace(
        get_nodes=lambda: polls.append(1) or nodes,
        push_messages=lambda sent: summoned.extend(m.metadata.dst_node_id for m in sent),
    )

    async def after_some_polls():
        enough = len(polls) + 3
        while len(polls) < enough:
            await asyncio.sleep(0.001)
        return list(summoned)

    async def play():
        summoner = asyncio.create_task(superlink.summon_nodes(grid, lobby, 7))
        assert await after_some_polls() == [0, 1, 2]
        lobby.streams = {0: None, 2: None}
        assert await after_some_polls() == [0, 1, 2, 3, 4]
        monkeypatch.setattr(superlink, "LOADING_S", 0)
        assert await after_some_polls() == list(range(7))
        summoner.cancel()

    asyncio.run(play())
