import json

import numpy as np
import pytest

from edgefed import load_scenario, save_model, simulate
from edgefed.base.model import own_weights
from edgefed.policies.greedy import Greedy
from edgefed_testbed.api import run as edgefed_run
from edgefed_testbed.experiments.evaluation import evaluate_model

# Leaves a file behind when it is imported.
OWN_LEARNER = """
import edgefed
open("imported", "w").close()

class Mine(edgefed.Policy):
    learns = True
    def load_weights(self, weights):
        self.sign = weights["sign"]
    def act(self, view):
        return edgefed.Action(self.sign * view.requests)
"""


def test_a_saved_model_is_evaluated_on_another_scenario(edgefed, tmp_path):
    short = ["evaluation.slots=20", "training.rounds=2", "network.nodes=3"]
    trained = simulate(load_scenario("paper", short))
    save_model(tmp_path / "model.safetensors", trained.model, "bicc")
    done = edgefed("evaluate", tmp_path, "crowded", "--set", short[0], "--seed=4", "--json")
    found = json.loads(done.stdout)
    expected = simulate(load_scenario("crowded", [short[0], "seed=4"]), trained.model).summary
    assert (found["cost"], len(found["nodes"])) == (expected["cost"], 7)
    assert found["model_sha256"] == trained.summary["model_sha256"]


def test_a_model_is_evaluated_with_the_settings_it_was_trained_with(tmp_path):
    short = ["network.nodes=2", "evaluation.slots=10"]
    scenario = load_scenario("paper", [*short, "policy=greedy", "agent.cached_bonus=50"])
    run = edgefed_run(scenario, out=tmp_path)

    def cost(*assignments):
        return evaluate_model(tmp_path, "paper", None, [*short, *assignments])[1]["cost"]

    default = simulate(scenario.changed({"agent": {}})).summary["cost"]
    assert cost() == run.summary["cost"] != default
    assert cost(f"agent.cached_bonus={Greedy.Options().cached_bonus}") == default
    save_model(tmp_path / "model.safetensors", {}, "greedy")  # as 0.2.0 wrote it
    assert cost() == run.summary["cost"]


def test_a_policy_named_in_the_file_is_imported_only_if_the_user_names_it(edgefed, tmp_path):
    (tmp_path / "mine.py").write_text(OWN_LEARNER)
    save_model(tmp_path / "mine.safetensors", {"sign": np.ones(1)}, "mine:Mine")
    refused = edgefed("evaluate", "mine.safetensors", cwd=tmp_path, expect=2)
    assert "--policy" in refused.stderr
    assert not (tmp_path / "imported").exists()
    done = edgefed("evaluate", "mine.safetensors", "--policy=mine:Mine", cwd=tmp_path)
    assert done.stdout.startswith("mine:Mine on paper")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.safetensors"], "Cannot read the model"),
        (["mine.py"], "Cannot read the model"),
        (["one-node.safetensors", "--policy=lru"], "has no weights"),
        (["one-node.safetensors", "--policy=mine:Mine"], "node 1"),
    ],
)
def test_a_model_that_does_not_fit_is_refused(edgefed, tmp_path, arguments, message):
    (tmp_path / "mine.py").write_text(OWN_LEARNER)
    save_model(tmp_path / "one-node.safetensors", own_weights(0, {"sign": np.ones(1)}), "mine:Mine")
    assert message in edgefed("evaluate", *arguments, cwd=tmp_path, expect=2).stderr
