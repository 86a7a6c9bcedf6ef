import asyncio
from types import SimpleNamespace

from edgefed_protocol.flower.messages import stand_alone
from edgefed_server import superlink


def test_an_absent_node_is_summoned_once_in_each_life(monkeypatch):
    monkeypatch.setattr(superlink, "POLL_S", 0)
    stand_alone()
    nodes = [SimpleNamespace(node_id=n, name=f"node-{n}", last_activated_at="") for n in range(3)]
    lobby, summoned, polls = SimpleNamespace(streams={1: None}), [], []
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
        summoner = asyncio.create_task(superlink.summon_nodes(grid, lobby, 3))
        assert await after_some_polls() == [0, 2]
        nodes[2].last_activated_at = "later"
        assert await after_some_polls() == [0, 2, 2]
        summoner.cancel()

    asyncio.run(play())
