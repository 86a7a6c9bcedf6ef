"""Playing alone before the run, so that no import or compilation falls within a deadline."""

import numpy as np

from edgefed.market.exchange import Exchange
from edgefed.market.messages import TRADE
from edgefed.node.node import open_nodes
from edgefed.scenario.schedule import Phase, schedule_round
from edgefed.world import World
from edgefed_protocol.endorser import Endorser
from edgefed_protocol.rows import decode_fill, decode_order, encode_fill


def warm_up(world: World, index: int, phase: Phase, endorser: Endorser | None = None) -> None:
    """Take a throwaway node through the end of a round, where every built-in learner takes a step.

    A user's policy may first do its slow work in any slot, so it trains for the whole round.
    """
    training = phase == "train"
    round_ = schedule_round(world.scenario, 1 if training else world.scenario.training.rounds + 1)
    [node] = open_nodes(world, round_, [index])
    exchange, kinds = Exchange(world, round_.replicas), world.catalogue.kinds
    node.begin(round_, {})
    exchange.begin(round_)
    for slot in round_.slots if training and world.scenario.own_classes else round_.slots[-2:]:
        order = decode_order(node.order(slot).tobytes(), round_.replicas, kinds)
        clearing, fills = exchange.clear(slot, {index: order})
        exchange.record(slot, clearing)
        fill = decode_fill(encode_fill(fills[index]), order, world.nodes, round_.replicas, kinds)
        if endorser:
            endorser.endorse(0, slot, order, fill._replace(trades=np.zeros(1, TRADE)))
        node.settle(fill)
    node.finish(send_weights=False)
