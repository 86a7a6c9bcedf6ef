"""The ServerApp that Flower's runtime starts."""

import os

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from edgefed_protocol.flower.app_status import reporting
from edgefed_protocol.identity.keys import CLOUD
from edgefed_protocol.identity.member import Member
from edgefed_server.cloud import Cloud

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    with reporting():
        member = Member.from_environment()
        # The SuperExec discards a ServerApp's output.
        member.run.log(CLOUD).parent.mkdir(parents=True, exist_ok=True)
        with member.run.log(CLOUD).open("ab") as log:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
        Cloud(member, superlink=grid).serve()
