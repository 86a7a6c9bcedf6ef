import warnings

import numpy as np
import pytest

pytest.importorskip("pettingzoo")

import gymnasium
from gymnasium.utils.env_checker import check_env
from pettingzoo.test import parallel_api_test, parallel_seed_test

import edgefed
from edgefed.envs import (
    CONTROLS,
    FEATURES,
    EdgeEnv,
    EdgeParallelEnv,
    EdgeVectorEnv,
    evaluate_agent,
)

SMALL = edgefed.load_scenario(
    "scarce",
    ["seed=3", "network.nodes=3", "tasks.kinds=20", "evaluation.slots=40", "training.rounds=1"],
)


class SmallestResults(edgefed.Policy):
    """`smallest_results`, written against the simulator's own interface."""

    learns = True  # so that a run has a training round to compare with

    def act(self, view):
        _, cycles, result_bits = self.site.catalogue
        offload = cycles[view.task] > 0.6 * cycles.max()
        return edgefed.Action(-result_bits[view.task], offload)


def smallest_results(observations):
    tasks = observations.reshape(len(observations), -1, len(FEATURES))
    scores = -tasks[..., FEATURES.index("result_bits")]
    return np.hstack([scores, tasks[..., FEATURES.index("cycles")] - 0.6])


def simulated(**changes):
    return edgefed.simulate(SMALL.changed({"policy": f"{__name__}:SmallestResults", **changes}))


def test_the_libraries_own_checks_pass_without_a_warning():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(gymnasium.make("edgefed/Edge-v0", scenario=SMALL, controls=CONTROLS).unwrapped)
        parallel_api_test(EdgeParallelEnv(SMALL, slots=20), num_cycles=30)
        parallel_seed_test(lambda: EdgeParallelEnv(SMALL, slots=20), num_cycles=30)


def test_an_agent_is_evaluated_exactly_as_the_same_policy_is():
    summary, measures = simulated().summary, evaluate_agent(SMALL, smallest_results)
    assert measures["offloaded_rate"] > 0
    assert measures == {key: summary[key] for key in measures}


@pytest.mark.parametrize(
    ("reward", "column", "sign"), [("cost", "cost", -1), ("paper", "reward", 1)]
)
def test_vector_rewards_are_those_of_a_training_round(reward, column, sign):
    rows = [row for row in simulated().metrics if row["phase"] == "train"]
    env = EdgeVectorEnv(SMALL, num_envs=8 * 3, node=None, reward=reward, slots=20)
    observations, _ = env.reset(seed=SMALL.seed)
    rewards = []
    for _ in range(20):
        observations, slot_rewards, *_ = env.step(smallest_results(observations))
        assert observations in env.observation_space
        rewards.append(slot_rewards.reshape(8, 3))
    assert np.mean(rewards, axis=(0, 1)) == pytest.approx([sign * row[column] for row in rows])


def test_each_parallel_agent_pays_its_own_nodes_cost():
    rows = [row for row in simulated(**{"training.replicas": 1}).metrics if row["phase"] == "train"]
    env = EdgeParallelEnv(SMALL, slots=20)
    observations, _ = env.reset(seed=SMALL.seed)
    costs = []
    while env.agents:
        actions = {name: smallest_results(seen[None])[0] for name, seen in observations.items()}
        observations, rewards, *_ = env.step(actions)
        costs.append([-rewards[f"node_{node}"] for node in range(3)])
    assert np.mean(costs, axis=0) == pytest.approx([row["cost"] for row in rows])


class SmallestResultsFrozen(SmallestResults):
    learns = False


def test_the_other_nodes_follow_their_policy():
    rows = simulated(**{"training.replicas": 1}).metrics
    env = EdgeEnv(SMALL, node=1, others=f"{__name__}:SmallestResultsFrozen", slots=20)
    observation, _ = env.reset(seed=SMALL.seed)
    costs, truncated = [], False
    while not truncated:
        observation, _, _, truncated, info = env.step(smallest_results(observation[None])[0])
        costs.append(info["cost"])
    assert np.mean(costs) == pytest.approx(rows[1]["cost"])


def test_uneven_cpu_weights_cost_more_than_the_default():
    def agent(spread):
        def act(observations):
            weights = np.resize([spread, -spread], (len(observations), 20))
            return np.hstack([smallest_results(observations), weights])

        return evaluate_agent(SMALL, act, ("cache", "offload", "cpu"))["cost"]

    assert agent(0) == pytest.approx(simulated().summary["cost"])
    assert agent(1) > 1.2 * agent(0)


def test_the_vector_environment_starts_a_new_episode_on_the_step_after_the_last():
    env = gymnasium.make_vec("edgefed/Edge-v0", 4, scenario=SMALL, slots=3)
    assert isinstance(env, EdgeVectorEnv)
    env = gymnasium.wrappers.vector.RecordEpisodeStatistics(env)
    first, _ = env.reset(seed=1)
    steps = [env.step(env.action_space.sample()) for _ in range(7)]
    assert [step[3].all() for step in steps] == [False, False, True, False, False, False, True]
    assert steps[6][4]["episode"]["r"] == pytest.approx(sum(step[1] for step in steps[3:]))
    cached = np.s_[:, FEATURES.index("cached") :: len(FEATURES)]
    assert (steps[3][0][cached] == first[cached]).all()
    assert (steps[3][0] != first).any()


@pytest.mark.parametrize("preset", ["drift", "three-tier"])
def test_equal_seeds_give_equal_episodes(preset):
    env = EdgeEnv(preset)

    def episode(seed):
        env.reset(seed=seed)
        return [env.step(np.linspace(-1, 1, env.action_space.shape[0]))[1] for _ in range(5)]

    assert episode(1) == episode(1) != episode(2)


def test_a_trace_can_be_played_and_evaluated(tmp_path):
    objects = np.random.default_rng(0).zipf(1.5, 3500) % 20
    (tmp_path / "log.csv").write_text("object\n" + "".join(f"o{x}\n" for x in objects))
    scenario = SMALL.changed({"trace.path": str(tmp_path / "log.csv")})
    expected = simulated(**{"trace.path": str(tmp_path / "log.csv")}).summary["cost"]
    assert evaluate_agent(scenario, smallest_results)["cost"] == expected
    env = EdgeEnv(scenario)
    env.reset(seed=0)
    assert sum(env.step(env.action_space.sample())[1] for _ in range(50)) < 0


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: EdgeEnv(SMALL, node=3), "nodes are 0 to 2"),
        (lambda: EdgeEnv(SMALL, controls=["offload"]), "should list 'cache'"),
        (lambda: EdgeEnv(SMALL, controls="cache"), "should list 'cache'"),
        (lambda: EdgeEnv(SMALL, reward="utility"), "'cost' or 'paper'"),
        (lambda: EdgeEnv(SMALL, others=f"{__name__}:SmallestResults"), "neither learns"),
        (lambda: EdgeEnv(SMALL).step(np.zeros(40)), "reset"),
        (lambda: EdgeVectorEnv(SMALL, num_envs=4, node=None), "must be 3, 6"),
        (lambda: evaluate_agent(SMALL, lambda seen: smallest_results(seen).T), "40 finite"),
        (lambda: evaluate_agent(SMALL, lambda seen: smallest_results(seen) * np.nan), "40 finite"),
    ],
)
def test_mistakes_name_their_cause(make, message):
    with pytest.raises(edgefed.InputError, match=message):
        make()
