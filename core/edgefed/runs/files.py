"""The names of the files in a run's folder. Quick to import, for checks that must not wait."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class RunFiles:
    path: Path

    @property
    def scenario(self) -> Path:
        return self.path / "scenario.toml"

    @property
    def world(self) -> Path:
        return self.path / "world.safetensors"

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.csv"

    @property
    def slots(self) -> Path:
        return self.path / "slots.csv"

    @property
    def events(self) -> Path:
        return self.path / "events.jsonl"

    @property
    def model(self) -> Path:
        return self.path / "model.safetensors"

    @property
    def ledger(self) -> Path:
        return self.path / "ledger.sqlite"

    @property
    def genesis(self) -> Path:
        """Every run with a ledger has one."""
        return self.path / "genesis.json"

    @property
    def evaluation(self) -> Path:
        """The cloud's figures, written when the last round ends."""
        return self.path / "evaluation.json"

    @property
    def summary(self) -> Path:
        """The evaluation with its baselines, gains and audit. Only `conclude` writes it."""
        return self.path / "summary.json"

    @property
    def played(self) -> bool:
        """Whether every round is over. A folder from 0.2.0 has a summary and no evaluation."""
        return self.evaluation.exists() or self.summary.exists()

    @property
    def wall_time(self) -> Path:
        """The seconds that a deployed cloud served for, written as it stops."""
        return self.checkpoints("cloud") / "wall_s"

    @property
    def self_reported(self) -> Path:
        """Exists if the run began under 0.2.0, whose totals of money came from the nodes."""
        return self.checkpoints("cloud") / "self-reported"

    @property
    def baselines(self) -> Path:
        return self.checkpoints("baselines.safetensors")

    @property
    def alone_costs(self) -> Path:
        return self.checkpoints("alone-costs.safetensors")

    @property
    def honest_profits(self) -> Path:
        return self.checkpoints("honest.safetensors")

    @property
    def hold(self) -> Path:
        """While this file holds a round's number, the broker stops halfway through that round."""
        return self.path / "hold"

    @property
    def members(self) -> Path:
        """A folder for each process, with its private keys."""
        return self.path / "members"

    def checkpoints(self, name: str) -> Path:
        return self.path / "checkpoints" / name

    def log(self, name: str) -> Path:
        return self.path / "logs" / f"{name}.log"
