import csv
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from edgefed import InputError, Policy, RunError, load_scenario, simulate
from edgefed_testbed.experiments.grid import plan_cells
from edgefed_testbed.experiments.runs import simulation_job
from edgefed_testbed.experiments.study import Study
from edgefed_testbed.experiments.workers import Workers

TINY = ["network.nodes=3", "evaluation.slots=20"]
SET_TINY = [f"--set={each}" for each in TINY]

# Notes each seed that it runs, and hangs in seed 1 for as long as the file `hang` exists.
HANGING_POLICY = """
import sys, time
from pathlib import Path
import edgefed

class Hanging(edgefed.Policy):
    def act(self, view):
        if view.slot == 0 and self.site.node == 0:
            assert "torch" not in sys.modules
            print("a policy may print")
            with open("started", "a") as file:
                print(self.site.scenario.seed, file=file)
            while self.site.scenario.seed == 1 and Path("hang").exists():
                time.sleep(0.05)
        return edgefed.Action(view.requests)
"""


def direct_cost(policy, seed, *assignments):
    scenario = load_scenario("paper", [*TINY, *assignments, f"policy={policy}", f"seed={seed}"])
    return simulate(scenario).summary["cost"]


def wait_until(condition):
    deadline_s = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline_s
        time.sleep(0.05)


def test_a_sweep_gives_each_runs_own_cost_and_a_full_folder(edgefed, tmp_path):
    done = edgefed(
        *("compare", "--policies=lru, Greedy", "--seeds=2", "--first-seed=5", "--json", *SET_TINY),
        *("--sweep=network.cache_bits=1e6,4e6", "--set=agent.cached_bonus=2", "--out", tmp_path),
    )
    found = json.loads(done.stdout)["policies"]
    lru, greedy = found["lru@network.cache_bits=4e6"], found["Greedy@network.cache_bits=4e6"]
    settings = "network.cache_bits=4e6", "agent.cached_bonus=2"
    assert lru["cost_by_seed"] == [direct_cost("lru", seed, settings[0]) for seed in (5, 6)]
    assert greedy["cost_by_seed"] == [direct_cost("greedy", seed, *settings) for seed in (5, 6)]
    assert greedy["cost_over"]["lru"]["mean"] == pytest.approx(greedy["cost"] / lru["cost"])

    runs = list(csv.DictReader((tmp_path / "runs.csv").read_text().splitlines()))
    assert [float(run["cost"]) for run in runs] == [
        cost for entry in found.values() for cost in entry["cost_by_seed"]
    ]
    assert (tmp_path / "cost.pdf").read_bytes().startswith(b"%PDF")
    assert (tmp_path / "cost.png").read_bytes().startswith(b"\x89PNG")
    assert "Greedy" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("stop", ["ctrl-c", "parent killed", "worker killed"])
def test_a_stopped_comparison_leaves_no_process_and_resumes(edgefed, tmp_path, stop):
    (tmp_path / "mine.py").write_text(HANGING_POLICY)
    (tmp_path / "hang").touch()
    arguments = ["compare", "--policies=mine:Hanging", "--seeds=3", "--workers=2", "--json"]
    with subprocess.Popen(
        ["edgefed", *arguments, *SET_TINY],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A shell's background jobs inherit an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            wait_until(lambda: len(list(tmp_path.glob("runs/*/jobs/*.json"))) == 2)
            workers = psutil.Process(process.pid).children()
            if stop == "ctrl-c":
                os.killpg(process.pid, signal.SIGINT)
            else:
                (process if stop == "parent killed" else workers[0]).kill()
            # The workers hold this pipe too, so it closes only once they are gone.
            _, errors = process.communicate(timeout=60)
        finally:
            process.kill()
    assert len(workers) == 2
    assert process.returncode == {"ctrl-c": 130, "parent killed": -9, "worker killed": 1}[stop]
    assert "Traceback" not in errors

    if stop == "ctrl-c":
        (tmp_path / "hang").unlink()
        (tmp_path / "started").unlink()
        done = edgefed(*arguments, *SET_TINY, "--resume", cwd=tmp_path)
        assert (tmp_path / "started").read_text() == "1\n"
        assert len(json.loads(done.stdout)["policies"]["mine:Hanging"]["cost_by_seed"]) == 3


def test_a_result_is_reused_only_while_settings_code_and_data_are_the_same(tmp_path, monkeypatch):
    code = tmp_path / "code"
    code.mkdir()
    (code / "kept_helper.py").write_text("SIGN = 1")
    (code / "kept_policy.py").write_text(
        "import edgefed, kept_helper\n"
        "class Mine(edgefed.Policy):\n"
        "    def act(self, view): return edgefed.Action(kept_helper.SIGN * view.requests)\n"
    )
    monkeypatch.syspath_prepend(code)
    log = tmp_path / ("deep/" * 60) / "log.csv"
    log.parent.mkdir(parents=True)
    log.write_text("object\n" + "a\nb\nc\n" * 600)
    study = Study("test", tmp_path / "out", Workers(1))

    def stored_after(*assignments):
        settings = [TINY[0], "policy=kept_policy:Mine", f"trace.path={log}", *assignments]
        study.run([simulation_job(load_scenario("paper", settings))] * 2, resume=True)
        return list((study.folder / "jobs").glob("*.json"))

    (first,) = stored_after()
    written_ns = first.stat().st_mtime_ns
    assert len(stored_after("network.nodes=3")) == 1
    assert first.stat().st_mtime_ns == written_ns
    first.write_text('{"vers')
    assert "result" in json.loads(stored_after()[0].read_text())

    assert len(stored_after("costs.time_weight=0.6")) == 2
    (code / "kept_helper.py").write_text("SIGN = -1")
    assert len(stored_after()) == 3
    log.write_text("object\n" + "a\nb\nb\n" * 600)
    assert len(stored_after()) == 4


def test_an_own_class_runs_again_unless_asked_to_resume(tmp_path, monkeypatch):
    (tmp_path / "reads_data.py").write_text(
        "import edgefed, pathlib\n"
        "class Mine(edgefed.Policy):\n"
        "    def act(self, view):\n"
        "        sign = int(pathlib.Path(__file__).with_name('sign').read_text())\n"
        "        return edgefed.Action(sign * view.requests)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    job = simulation_job(load_scenario("paper", [*TINY, "policy=reads_data:Mine"]))

    def cost(sign, resume):
        (tmp_path / "sign").write_text(str(sign))
        return Study("test", tmp_path / "out", Workers(1)).run([job], resume)[0]["measures"]["cost"]

    assert cost(1, resume=False) == cost(-1, resume=True) < cost(-1, resume=False)


def test_a_lone_policy_is_set_against_its_first_swept_value(edgefed, tmp_path):
    options = "--policies=lru", "--sweep=network.cache_bits=1e6,4e6", "--seeds=1", "--latex"
    done = edgefed("compare", *options, "--label=lru=k=1", *SET_TINY, cwd=tmp_path)
    small, large = (direct_cost("lru", 0, f"network.cache_bits={bits}") for bits in (1e6, 4e6))
    assert f"4,000,000 & k=1 & {large:#.3g} & {large / small:#.4g} & " in done.stdout


class Dividing(Policy):
    def act(self, view):
        return 1 / 0


def test_a_bug_in_a_policy_is_located(tmp_path):
    job = simulation_job(load_scenario("paper", [f"policy={__name__}:Dividing"]))
    with pytest.raises(RunError, match=r"(?s)(?=.*ZeroDivisionError).*test_compare.py, line \d+"):
        Study("test", tmp_path, Workers(1)).run([job])


def test_a_dask_cluster_gives_the_same_costs_and_follows_an_edit(edgefed, tmp_path):
    pytest.importorskip("distributed")
    project, found = tmp_path / "project", {}
    project.mkdir()
    contact = tmp_path / "scheduler.json"
    dask = [sys.executable, "-m", "dask"]
    common = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    common.append(f"--scheduler-file={contact}")
    services = [
        subprocess.Popen([*dask, *role, *common], cwd=tmp_path, stderr=subprocess.DEVNULL)
        for role in (["scheduler", "--port=0"], ["worker", "--nthreads=2", "--no-nanny"])
    ]
    try:
        wait_until(lambda: contact.exists() and contact.read_text().endswith("}"))
        address = json.loads(contact.read_text())["address"]
        for rule in ("lfu", "greedy"):
            source = f"from edgefed.policies import load_policy as p\nclass Mine(p('{rule}')): ..."
            (project / "mine.py").write_text(source)
            arguments = "--policies=mine:Mine", "--seeds=3", "--json", "--cluster", address
            done = edgefed("compare", *arguments, *SET_TINY, cwd=project)
            found[rule] = json.loads(done.stdout)["policies"]["mine:Mine"]["cost_by_seed"]
    finally:
        for service in services:
            service.kill()
            service.wait()
    assert found == {rule: [direct_cost(rule, seed) for seed in range(3)] for rule in found}


def test_a_worker_with_another_copy_of_a_file_is_refused(tmp_path):
    class Elsewhere(Workers):
        def map(self, function, calls):
            log.write_text("object\nb\n")
            return Workers(1).map(function, calls)

    log = tmp_path / "log.csv"
    log.write_text("object\na\n")
    job = simulation_job(load_scenario("paper", ["policy=lru", f"trace.path={log}"]))
    with pytest.raises(RunError, match=r"log\.csv is missing or differs"):
        Study("test", tmp_path / "out", Elsewhere(cluster="its own")).run([job])


def test_each_policy_gets_only_its_own_options(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text('policy = "greedy"\n[agent]\ncached_bonus = 0.5\n')
    policies = "lru,greedy,greedy@agent.cached_bonus=1@network.users=[1,2]"
    cells = plan_cells(str(path), policies, ["network.nodes=2"], ["agent.step_floor=0.1"], 1)
    assert [cell.scenario.agent for cell in cells] == [
        {},
        {"cached_bonus": 0.5, "step_floor": 0.1},
        {"cached_bonus": 1, "step_floor": 0.1},
    ]
    assert [cell.scenario.network.users for cell in cells] == [25, 25, [1, 2]]
    cells = plan_cells("paper", "lru,greedy", ["nodes.1.agent.cached_bonus=2"], [], 1)
    assert [cell.scenario.nodes["1"].agent for cell in cells] == [{}, {"cached_bonus": 2}]


@pytest.mark.parametrize(
    "arguments",
    [["--policies=lru", "--sweep=network.neighbours=2"], ["--policies=lru@network.neighbours=2"]],
)
def test_the_shared_settings_need_not_be_a_whole_scenario(edgefed, tmp_path, arguments):
    shared = "--set=network.nodes=70", "--set=evaluation.slots=2", "--seeds=1", "--json"
    done = edgefed("compare", *arguments, *shared, cwd=tmp_path)
    [entry] = json.loads(done.stdout)["policies"].values()
    settings = "network.nodes=70", "evaluation.slots=2", "network.neighbours=2"
    assert entry["cost"] == direct_cost("lru", 0, *settings)


@pytest.mark.parametrize(
    ("policies", "sweeps", "message"),
    [
        ("lru,gredy", [], "Did you mean 'greedy'"),
        ("lru,lru", [], "twice"),
        (" , ", [], "lists nothing"),
        ("lru@fast", [], "not KEY=VALUE"),
        ("lru", ["network.nodes"], "not KEY=A,B,C"),
        ("lru", ["nodes=3,5"], "Did you mean 'network.nodes'"),
        ("lru", ["network.nodes=3,0"], "network.nodes is 0"),
        ("lru", ["network.nodes=3", "Network.Nodes=4"], "swept twice"),
        ("lru", ["seed=1,2"], "--seeds"),
        ("lru,lru@seed=4", [], "cannot have a seed of its own"),
        ("lru,greedy", ["agent.cache_bonus=1,2"], "Did you mean 'cached_bonus'"),
        ("lru", [f"k{i}=1,2,3,4,5,6,7,8,9,10" for i in range(9)], "over the limit"),
    ],
)
def test_mistakes_name_their_cause(policies, sweeps, message):
    with pytest.raises(InputError, match=message):
        plan_cells("paper", policies, [], sweeps, 3)


def test_a_folder_with_other_files_is_left_alone(edgefed, tmp_path):
    Path(tmp_path, "scenario.toml").write_text("# mine")
    done = edgefed("compare", "--policies=lru", "--out", tmp_path, expect=2)
    assert "already holds" in done.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["# mine"]
