"""The page of a run, finished or not."""

import numpy as np

from edgefed_testbed.headline import counted
from edgefed_testbed.report import node_charts, round_charts, run_tables
from edgefed_testbed.report.cost_charts import cost_bars, learning_curve, mean_training_costs
from edgefed_testbed.report.page import LATER, Card, Page, Section, scenario_card
from edgefed_testbed.report.records import Run
from edgefed_testbed.report.run_header import run_warnings, status, subtitle, tiles
from edgefed_testbed.report.slot_charts import slot_cards


def run_page(run: Run) -> Page:
    scenario = run.scenario
    sections = [
        Section("Learning" if scenario.training.rounds else "Cost", _learning(run)),
        Section("Serving", [*_serving(run), *[run_tables.policies(run)] * bool(run.slots)]),
        *([Section("Slot by slot", slot_cards(run))] if run.slots else []),
        Section("Caches and trade", _caches_and_trade(run)),
        Section("Balances", _balances(run)),
        Section("Time and traffic", _time_and_traffic(run)),
        Section("Failures and audit", [run_tables.failures(run), run_tables.audit(run)]),
        Section("Details", [run_tables.nodes(run), scenario_card(scenario.to_toml(), 4)]),
    ]
    for card in (card for section in sections for card in section.cards):
        if card.chart and not card.chart["data"]["values"]:
            card.chart, card.note = None, "Nothing yet." if not run.summary else "Nothing to show."
    title = f"{scenario.policy} on {counted(run.nodes, 'node')}"
    return Page(title, subtitle(run), status(run), tiles(run), sections, run_warnings(run))


def _learning(run: Run) -> list[Card]:
    baselines, trains = run.baseline_costs, run.scenario.training.rounds > 0
    final = Card("Cost in the evaluation", LATER, columns=4 if trains else 12)
    if run.summary:
        final.note = "Every policy gets the same requests."
        final.chart = cost_bars(run)
    if not trains:
        return [final]
    note = "In training, the policy still explores"
    note += ", on the log's earlier part." if run.scenario.trace.path else "."
    note += " Dashes are the baselines' costs in the evaluation." * bool(baselines)
    if np.isnan(mean_training_costs(run)).any():
        note += " Only rounds that all the evaluated nodes took part in are drawn."
    curve, off_scale = learning_curve(run)
    cards = [Card("Learning curve", note + off_scale, curve, columns=8), final]
    if run.scenario.training.aggregation != "none":
        note = (
            f"Each node's share of the aggregated model. An equal share is {1 / run.nodes:.1%}. "
            "A black cell means that the node was absent."
        )
        chart = round_charts.weights_by_round(run)
        cards.append(Card("Aggregation weights by round", note, chart, columns=12))
    return cards


def _serving(run: Run) -> list[Card]:
    trains = run.scenario.training.rounds > 0
    by_node = Card("How requests were served, by node", LATER, columns=6 if trains else 12)
    if run.summary:
        by_node.note = "In the evaluation. A joined task is one that a neighbour computes anyway."
        by_node.chart = node_charts.served_by_node(run)
    if not trains:
        return [by_node]
    chart = round_charts.served_by_round(run)
    note = "In training, as the mean over nodes."
    return [Card("How requests were served, by round", note, chart), by_node]


def _caches_and_trade(run: Run) -> list[Card]:
    caches = Card("Who caches what", LATER, columns=5)
    note = "Flows appear when the evaluation ends."
    if run.summary:
        copies, flows = node_charts.copies_by_task(run), node_charts.trade_flows(run)
        caches.chart = node_charts.cache_grid(run)
        caches.note = (
            f"What is held after the last slot, with the most requested at the top. In all, the "
            f"nodes hold {counted(len(copies), 'object')} in {copies.total():,} copies."
        )
        note = "No node bought anything in the evaluation."
        if flows:
            note = (
                "A flow narrows from seller to buyer. The widest is "
                f"{counted(flows[0][0], 'trade')} in the evaluation. "
                "Point at a node to pick out its flows."
            )
        if len(flows) > node_charts.MOST_FLOWS:
            note += f" The busiest {node_charts.MOST_FLOWS} of {len(flows):,} are drawn."
    return [caches, Card("Trade flows", note, node_charts.trade_map(run), columns=7)]


def _balances(run: Run) -> list[Card]:
    note = "Summed over all rounds and replicas. Sellers rise above zero."
    by_node = Card("Balances by node", note, node_charts.balances_by_node(run))
    if not run.scenario.training.rounds:
        by_node.columns = 12
        return [by_node]
    note = "In training, summed over the replicas."
    return [Card("Balances by round", note, round_charts.balances_by_round(run)), by_node]


def _time_and_traffic(run: Run) -> list[Card]:
    if run.rounds_done and np.isnan(run.metrics["wait_s"]).all():
        note = "This run's nodes shared one process and sent nothing. Other runtimes measure both."
        return [Card("Time and traffic per node", note, columns=12)]
    note = "Nodes step together, so each waits for the slowest."
    return [
        Card("Time per node", note, node_charts.time_by_node(run)),
        Card("Traffic per node", "What each sent to the cloud.", node_charts.traffic_by_node(run)),
    ]
