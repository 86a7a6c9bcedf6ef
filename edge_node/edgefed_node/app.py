"""The ClientApp. Flower's runtime starts it; in the `local` runtime, `serve_alone` does."""

from functools import cache

from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp

from edgefed_node.edge import Edge
from edgefed_node.resident import attend
from edgefed_protocol.flower.app_status import reporting
from edgefed_protocol.flower.messages import stand_alone
from edgefed_protocol.flower.rounds import WITNESS
from edgefed_protocol.identity.member import Member

app = ClientApp()


@cache
def load_edge() -> Edge:
    return Edge(Member.from_environment())


@app.train()
def play(message: Message, context: Context) -> Message:
    """A round of training or the evaluation: the invitation says which."""
    return load_edge().play(message)


@app.query(WITNESS)
def witness(message: Message, context: Context) -> Message:
    return load_edge().witness(message)


@app.query()
def stay(message: Message, context: Context) -> Message:
    """The one message that Flower itself carries when rounds are resident."""
    with reporting():
        _attend(context)
    return Message(RecordDict(), reply_to=message)


def serve_alone() -> None:
    stand_alone()
    _attend(Context(run_id=0, node_id=0, node_config={}, state=RecordDict(), run_config={}))


def _attend(context: Context) -> None:
    edge = load_edge()
    attend(edge.channel, lambda message: app(message, context), edge.world.scenario.runtime.wait_s)
