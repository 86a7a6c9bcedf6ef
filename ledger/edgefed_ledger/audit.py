"""The audit: replay every entry from the genesis, trusting nothing else in the file."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from edgefed.base.errors import InputError
from edgefed.contracts import Contract
from edgefed.runs.files import RunFiles
from edgefed_ledger.books import Books, Settlement
from edgefed_ledger.entries import Batch, Entry, unseal
from edgefed_ledger.findings import Audit
from edgefed_ledger.reader import Reader, ledger_path, open_reader
from edgefed_ledger.store import Head
from edgefed_protocol.identity.keys import node_name
from edgefed_protocol.log import merkle
from edgefed_protocol.log.checkpoint import Checkpoint, open_checkpoint
from edgefed_protocol.log.genesis import Genesis, load_genesis
from edgefed_protocol.log.records import MARK_NAMES, PAID, LedgerError, decode_header
from edgefed_protocol.log.witness import KEPT_FILE

Progress = Callable[[int, int], object]  # entries checked, and entries in all

_OWN = "the ledger's own checkpoint"


def audit_run(
    source: Path,
    contract: Contract | str | None = None,
    *,
    genesis_file: Path | None = None,
    kept_files: tuple[Path, ...] = (),
    progress: Progress | None = None,
) -> Audit:
    """Audit a run's ledger against the genesis and the nodes' checkpoints that lie beside it.

    `contract` is needed only if the genesis pins one that is not built in. Raises LedgerError.
    """
    path = ledger_path(source)
    beside = RunFiles(path.parent)
    # Read before the ledger, which may be live and must not be the older of the two.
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
        if genesis_file and load_genesis(genesis_file).data != head.genesis:
            raise LedgerError(f"The genesis in {path} is not the one in {genesis_file}.")
        claims = _claims(genesis, head, kept)
        if isinstance(contract, Contract):
            genesis.check_contract(contract)
        else:
            contract = genesis.load_contract(contract)
        audit = _Replay(reader, contract, claims).run(progress)
    audit.witnesses = len(kept)
    audit.unwitnessed_entries = head.size - max((claims[name].size for name in kept), default=0)
    return audit


def _claims(genesis: Genesis, head: Head, kept: Mapping[str, bytes]) -> dict[str, Checkpoint]:
    """Every signed statement of what the history is."""
    stored = {
        f"the stored cosignature of {node_name(node)}": (data, [node])
        for node, data in head.cosigned.items()
    }
    stored[_OWN] = head.checkpoint, []
    claims = {}
    for name, data in kept.items():
        claims[name] = open_checkpoint(data, genesis, f"The audit failed: {name}")
    for name, (data, cosigners) in stored.items():
        claims[name] = claim = open_checkpoint(data, genesis, f"The audit failed: {name}")
        if claim.encode() != data or list(claim.cosignatures) != cosigners:
            raise LedgerError(f"The audit failed: {name} has the wrong signatures.")
    if claims[_OWN].size < head.size:
        raise LedgerError("The audit failed: entries were added after the ledger's checkpoint.")
    return claims


class _Replay:
    def __init__(
        self, reader: Reader, contract: Contract, claims: Mapping[str, Checkpoint]
    ) -> None:
        genesis = reader.genesis
        self._store, self._head, self._books = reader.store, reader.head, Books(genesis, contract)
        self._claims: dict[int, list[tuple[str, bytes]]] = defaultdict(list)
        for name, claim in claims.items():
            self._claims[claim.size].append((name, claim.root))
        # Taken on trust for now, and compared with the replay at its end.
        self._standing = {opening.attempt: slots for opening, slots in reader.standing}
        self._audit = Audit(
            genesis.id.hex(), f"{contract.name}, version {contract.version}", [], []
        )
        self._flows = np.zeros((2, genesis.nodes), object)  # a long run's sums may pass 64 bits

    def run(self, progress: Progress | None) -> Audit:
        books, head, audit = self._books, self._head, self._audit
        openings = {opening.position for opening in head.openings}
        where = "its start"
        try:
            self._check_claims()
            for position in range(head.size):
                where = f"slot {books.next_slot} of attempt {books.attempt}"
                if position in openings:
                    where = f"the opening of attempt {books.attempt + 1}"
                self._check_entry(self._store.entry(position))
                self._check_claims()
                if progress:
                    progress(position + 1, head.size)
            where = f"slot {books.next_slot} of attempt {books.attempt}"
            if self._claims:
                size = max(self._claims)
                name, _ = self._claims[size][0]
                raise LedgerError(
                    f"the ledger ends here, after {head.size:,} entries, but {name} covers "
                    f"{size:,}. Its tail was cut, or the file was rolled back to an older copy"
                )
            where = "its end"
            if books.openings != head.openings:
                raise LedgerError("the stored list of attempts was changed")
            if books.encode_accounts() != head.accounts:
                raise LedgerError("the stored balances are not those that the trades give")
        except LedgerError as error:
            raise LedgerError(f"The audit failed at {where}: {str(error).rstrip('.')}.") from None
        audit.attempts, audit.balances = books.attempt, books.genesis.by_phase(books.accounts[0])
        audit.spent_micro, audit.earned_micro = self._flows.tolist()
        return audit

    def _check_claims(self) -> None:
        frontier = self._books.frontier
        for name, root in self._claims.pop(frontier.size, ()):
            if root != frontier.root:
                raise LedgerError(
                    f"{name} is of another history up to here. The ledger signed two histories, "
                    "or this one was rewritten"
                )

    def _check_entry(self, stored: Entry) -> None:
        books = self._books
        header = decode_header(stored.header, books.genesis.nodes)
        if header.previous != books.last_leaf:
            raise LedgerError("it does not follow the entry before it, so one was moved or changed")
        settlement = None
        if header.kind == "opening":
            entry = books.open_attempt(header.attempt, header.slot, self._store.entry)
        else:
            key = header.attempt, header.slot, header.kind
            settlement = books.settle(
                Batch(*key, header.present, stored.trades, stored.endorsements)
            )
            entry = settlement.entry
        if entry != stored:
            raise LedgerError(_difference(stored, entry, settlement, books.genesis.nodes))
        if settlement is None:
            return
        if header.slot in self._standing.get(header.attempt, ()):
            self._audit.count(header, settlement)
            self._flows += settlement.flows
        else:
            self._audit.reversed_slots += 1
            self._audit.reversed_trades += header.trades


def _difference(stored: Entry, replayed: Entry, settlement: Settlement | None, nodes: int) -> str:
    """Why a stored entry is not the one that its own trades and endorsements give."""
    header, _, marks = unseal(stored, nodes)
    if hashlib.sha256(stored.endorsements).digest() != header.endorsements_hash:
        return "its endorsements were changed: they do not match the header"
    if settlement and settlement.vote.false_endorsers:
        names = ", ".join(map(node_name, settlement.vote.false_endorsers))
        return f"{names} did not sign these trades, so one was changed, dropped or made up"
    if settlement and (wrong := np.flatnonzero(marks != settlement.vote.marks)).size:
        index, mark = wrong[0], settlement.vote.marks[wrong[0]]
        if mark == PAID:
            return f"trade {index} is marked void, though it has its endorsements"
        claim = "was paid" if marks[index] == PAID else "has another cause marked"
        return f"trade {index} {claim}, though {MARK_NAMES[mark]}"
    if header.accounts_hash != decode_header(replayed.header, nodes).accounts_hash:
        return "the balances in its header are not those that the trades give"
    if merkle.leaf_hash(stored.header) != stored.leaf or stored.subtrees != replayed.subtrees:
        return "its header or its hashes in the tree were changed"
    return "it holds trades or nodes, which an opening must not"
