"""Auditing a run's ledger against the genesis and the checkpoints that are kept outside it."""

from pathlib import Path
from typing import Any

from edgefed.base.errors import InputError
from edgefed.contracts import Contract
from edgefed.runs.files import RunFiles
from edgefed_ledger.deliveries.audit import LiveAudit, LiveAuditor
from edgefed_ledger.deliveries.reader import LiveReader
from edgefed_ledger.log.audit import Progress
from edgefed_ledger.reader import ledger_path, open_reader
from edgefed_ledger.trades.audit import Auditor
from edgefed_ledger.trades.findings import Audit
from edgefed_protocol.log.checkpoint import open_checkpoint
from edgefed_protocol.log.genesis import load_any_genesis
from edgefed_protocol.log.records import LedgerError
from edgefed_protocol.log.witness import KEPT_FILE


def audit_run(source: Path, contract: Contract | str | None = None, **options: Any) -> Audit:
    """`audit_ledger`, for the ledger of a simulated run."""
    audit = audit_ledger(source, contract, **options)
    if not isinstance(audit, Audit):
        raise LedgerError(f"{ledger_path(source)} is the ledger of a live network.")
    return audit


def audit_live_run(source: Path, contract: Contract | str | None = None) -> LiveAudit:
    """`audit_ledger`, for the ledger of a live network."""
    audit = audit_ledger(source, contract)
    if not isinstance(audit, LiveAudit):
        raise LedgerError(f"{ledger_path(source)} is the ledger of a simulated run.")
    return audit


def audit_ledger(
    source: Path,
    contract: Contract | str | None = None,
    *,
    genesis_file: Path | None = None,
    kept_files: tuple[Path, ...] = (),
    progress: Progress | None = None,
) -> Audit | LiveAudit:
    """Audit a ledger against the genesis and the nodes' checkpoints that lie beside it.

    `contract` is needed only if the genesis pins one that is not built in. Raises LedgerError.
    """
    path = ledger_path(source)
    beside = RunFiles(path.parent)
    # Read these first: if the run is still going, a newer checkpoint would look like a rollback.
    kept = {
        f"the checkpoint kept by {file.parent.name}": file.read_bytes()
        for file in sorted(path.parent.glob(f"checkpoints/*/{KEPT_FILE}"))
    }
    for file in kept_files:
        if not file.is_file():
            raise InputError(f"There is no checkpoint at {file}. Nodes keep theirs as {KEPT_FILE}.")
        kept[f"the checkpoint in {file}"] = file.read_bytes()
    if genesis_file is None and beside.genesis.exists():
        genesis_file = beside.genesis
    with open_reader(path) as reader:
        head, genesis = reader.head, reader.genesis
        if genesis_file and load_any_genesis(genesis_file).data != head.genesis:
            raise LedgerError(f"The genesis in {path} is not the one in {genesis_file}.")
        # An altered genesis must fail here, and not look like the user's wrong contract.
        open_checkpoint(head.checkpoint, genesis, "The audit failed: the ledger's own checkpoint")
        if isinstance(contract, Contract):
            genesis.check_contract(contract)
        else:
            contract = genesis.load_contract(contract)
        if isinstance(reader, LiveReader):
            return LiveAuditor(reader, kept, contract).run(progress)
        return Auditor(reader, kept, contract).run(progress)
