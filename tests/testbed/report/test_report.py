import json

import pytest
from selenium.webdriver import ActionChains
from selenium.webdriver.support.ui import WebDriverWait

import edgefed as library
from edgefed.base.errors import InputError
from edgefed.runs.folder import METRIC_COLUMNS, RunFolder
from edgefed.runs.inline import InlineRun, for_policy
from edgefed.scenario import load_scenario
from edgefed.tables.writer import csv_text
from edgefed.workloads.building import build_world
from edgefed.world import save_world
from edgefed_testbed.launch.rounds import parse_metrics
from edgefed_testbed.report import write_report
from edgefed_testbed.report.node_charts import cache_grid
from edgefed_testbed.report.records import read_run
from running import read_metrics


def near(expected):
    return pytest.approx(expected, rel=1e-4, abs=1e-6)


def test_a_run_leaves_a_page_that_draws_its_results(finished, browser):
    browser.open((finished / "report.html").as_uri(), "finished")
    summary = RunFolder(finished).read_summary()
    rows = [row for row in read_metrics(finished) if row["phase"] == "train"]

    costs = [sum(float(row["cost"]) for row in rows[i : i + 3]) / 3 for i in range(0, len(rows), 3)]
    assert [point["cost"] for point in browser.marks("Learning curve", "symbol")] == near(costs)
    levels = {mark["policy"]: mark["cost"] for mark in browser.marks("Learning curve", "rule")}
    baselines = {name: each["cost"] for name, each in summary["baselines"].items()}
    assert levels == near({name: cost for name, cost in baselines.items() if cost <= 2 * costs[-1]})
    weights = browser.marks("Aggregation weights by round", "rect")
    assert [mark["weight"] for mark in weights] == near([float(row["weight"]) for row in rows])

    served = browser.marks("How requests were served, by node", "rect")
    assert sum(mark["share"] for mark in served) == near(3)
    shared = [mark["share"] for mark in served if mark["served"] == "shared"]
    assert shared == near([node["shared_rate"] for node in summary["nodes"]])
    cached = sum(len(node["cached_tasks"]) for node in summary["nodes"])
    assert len(browser.marks("Who caches what", "rect")) == cached > 0

    flows = {(m["seller"], m["buyer"]): m["trades"] for m in browser.marks("Trade flows", "trail")}
    assert flows and flows == {
        (int(seller), node["node"]): trades
        for node in summary["nodes"]
        for seller, trades in node["bought_from"].items()
    }
    balances = [mark["credits"] for mark in browser.marks("Balances by node", "rect")]
    assert balances == near([node["earned"] - node["spent"] for node in summary["nodes"]])
    slots = parse_metrics(RunFolder(finished).slots.read_text().splitlines())
    trained = [row["cost"] for row in slots if row["phase"] == "train"]
    assert [sum(trained[i : i + 8]) / 8 for i in range(0, 48, 8)] == near(costs)
    assert len(browser.marks("Delay by slot", "line")) == 3 * 2  # percentiles, phases
    assert f"{summary['byte_hit_rate']:.1%}" in browser.card("Hits, delay and energy").text
    assert len(browser.marks("Time per node", "rect")) == 9
    assert min(mark["megabytes"] for mark in browser.marks("Traffic per node", "rect")) > 0
    assert f"trades {summary['trades']:,}" in browser.card("Audit").text
    assert browser.driver.execute_script("return performance.getEntriesByType('resource')") == []


def test_names_stay_text_in_labels_tooltips_and_tables(copy, browser, odd_names):
    RunFolder(copy).add_event("node left out", round=2, node=1, cause=odd_names[1])
    browser.open(write_report(copy).as_uri(), "finished")
    assert "<b>log.csv" in browser.text("header")
    assert 'path = ".../<b>log.csv"' in browser.card("Scenario").get_attribute("textContent")
    assert (
        f"2 node left out node 1 {odd_names[1]}" in browser.card("Failures and other events").text
    )

    card = browser.card("Who caches what")
    labels = [label.text for label in card.find_elements("css selector", ".role-axis-label text")]
    assert [label[:15] for label in labels if not label.isdigit()] == [
        name[:15] for name in odd_names
    ]
    cells = card.find_elements("css selector", ".role-mark.mark-rect > *")
    browser.driver.execute_script("arguments[0].scrollIntoView()", card)
    for cell, mark in zip(cells, browser.marks("Who caches what", "rect"), strict=True):
        ActionChains(browser.driver, 0).move_to_element(cell).perform()
        WebDriverWait(browser.driver, 20).until(
            lambda _, name=odd_names[mark["rank"]]: name in browser.text("#vg-tooltip-element")
        )
    assert browser.driver.execute_script("return [window.ran, document.images.length]") == [None, 0]


def test_a_failed_audit_and_a_missed_round_show(copy, browser):
    run = RunFolder(copy)
    run.write_summary(
        run.read_summary() | {"audit": {"verified": False, "error": "slot 7 differs"}}
    )
    run.metrics.write_text(csv_text(read_metrics(copy)[1:]))
    browser.open(write_report(copy).as_uri(), "finished")
    assert "Audit\nfailed" in browser.text("header")
    assert "slot 7 differs" in browser.card("Audit").text
    assert "missed 1 of their 21 rounds" in browser.card("Failures and other events").text
    cells = browser.marks("Aggregation weights by round", "rect")
    assert [(cell["round"], cell["node"]) for cell in cells if cell["absent"]] == [(1, 0)]
    drawn = [point["round"] for point in browser.marks("Learning curve", "symbol")]
    assert drawn == [2, 3, 4, 5, 6]
    assert "Only rounds" in browser.card("Learning curve").text

    run.write_summary(run.read_summary() | {"absent_nodes": [0]})
    browser.open(write_report(copy).as_uri(), "finished")
    assert len(browser.marks("Learning curve", "symbol")) == 6
    assert "Only rounds" not in browser.card("Learning curve").text


def test_the_headline_says_better_or_worse_and_a_dear_baseline_is_off_the_scale(copy, browser):
    run = RunFolder(copy)
    summary = run.read_summary()
    costs = {"untrained": 100 * summary["cost"], "lfu": summary["cost"] / 1.25, "clairvoyant": 0.0}
    baselines = {name: {"cost": cost} for name, cost in costs.items()}
    run.write_summary(summary | {"baselines": baselines, "dropped_updates": 2, "void_trades": 1})
    browser.open(write_report(copy).as_uri(), "finished")
    assert "Against the best rule, lfu\n25.0% worse" in browser.text("header")
    assert "Against its untrained self\n99.0% better" in browser.text("header")
    assert browser.text(".warning") == "This run had 2 updates dropped; 1 trade void."
    assert "untrained" not in {mark["policy"] for mark in browser.marks("Learning curve", "rule")}
    assert "Above the top: untrained" in browser.card("Learning curve").text


@pytest.mark.parametrize(("preset", "nodes"), [("city", 50), ("paper", 1)])
def test_the_map_is_to_scale_for_any_network(tmp_path, browser, preset, nodes):
    settings = ["policy=lru", "evaluation.slots=6", f"network.nodes={nodes}"]
    world, folder = for_policy(build_world(load_scenario(preset, settings))), RunFolder(tmp_path)
    folder.scenario.write_text(world.scenario.to_toml())
    save_world(world, folder.world)
    run = InlineRun(world, {})
    folder.add_round(next(run.rounds()))
    folder.finish(run.federation)

    browser.open(write_report(tmp_path).as_uri(), "finished")
    script = "return [...arguments[0].querySelectorAll('.role-mark.mark-symbol > *')]"
    script += ".map(m => [m.__data__.x, -m.__data__.y])"
    pixels = browser.driver.execute_script(script, browser.card("Trade flows"))
    assert len(pixels) == nodes
    if nodes > 1:
        scales = (world.positions_m[1:] - world.positions_m[0]) / [
            (x - pixels[0][0], y - pixels[0][1]) for x, y in pixels[1:]
        ]
        assert scales == near(scales[0, 0])


def test_caches_are_drawn_although_the_favourites_are_long_gone(tmp_path):
    log = tmp_path / "log.csv"
    log.write_text("\n".join(["object", *map(str, [*range(60)] * 3), *"abc" * 2]))
    settings = {"trace.path": log, "trace.slot_requests": 3, "network.nodes": 1}
    settings |= {"tasks.result_bits": [1000, 1000], "network.cache_bits": 3000}
    run = library.run(policy="lru", settings=settings, out=tmp_path / "run")
    [names] = cache_grid(read_run(RunFolder(run.folder)))["params"]
    assert names["value"] == ["a", "b", "c"]


def test_a_long_run_makes_a_small_page(copy):
    run = RunFolder(copy)
    run.scenario.write_text(load_scenario(run.scenario, ["training.rounds=5000"]).to_toml())
    row = dict.fromkeys(METRIC_COLUMNS, 0.1)
    rows = [row | {"round": r, "node": n} for r in range(1, 5001) for n in range(3)]
    run.metrics.write_text(csv_text(rows))
    before = (copy / "report.html").stat().st_size
    assert write_report(copy).stat().st_size < before + 150_000


def test_a_comparison_leaves_a_page(edgefed, tmp_path, browser):
    settings = "training.rounds=2", "training.replicas=1", "evaluation.slots=10", "network.nodes=2"
    arguments = "--policies=lru,bicc", "--seeds=2", "--workers=1", f"--out={tmp_path}", "--json"
    done = edgefed("compare", *arguments, *(f"--set={each}" for each in settings))
    costs = {name: each["cost"] for name, each in json.loads(done.stdout)["policies"].items()}
    browser.open((tmp_path / "report.html").as_uri(), "comparison")
    bars = browser.marks("Cost in the evaluation", "rect")
    assert {bar["policy"]: bar["cost"] for bar in bars} == near(costs)
    assert f"lru {costs['lru']:#.3g} [" in browser.card("Figures").text
    assert [point["round"] for point in browser.marks("Learning curves", "symbol")] == [1, 2]


@pytest.mark.parametrize("text", ["not\nthis\n", "[1]\n"])
@pytest.mark.parametrize("name", ["summary.json", "metrics.csv", "world.safetensors"])
def test_a_damaged_folder_keeps_its_old_report(copy, name, text):
    (copy / name).write_text(text)
    before = (copy / "report.html").read_bytes()
    with pytest.raises(InputError):
        write_report(copy)
    assert (copy / "report.html").read_bytes() == before


@pytest.mark.parametrize("command", ["report", "watch"])
def test_a_folder_with_no_run_is_refused(edgefed, tmp_path, command):
    assert "holds no run" in edgefed(command, tmp_path / "absent", expect=2).stderr
    assert not (tmp_path / "absent").exists()
