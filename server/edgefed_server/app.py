"""The ServerApp that Flower's runtime starts."""

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from edgefed_protocol.flower.app_status import reporting
from edgefed_protocol.identity.member import Member
from edgefed_server.cloud import Cloud

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    with reporting():
        Cloud(Member.from_environment(), superlink=grid).serve()
