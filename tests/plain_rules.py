"""The slot rules read literally from docs/model.md, with nothing shared with the product."""

import math
from decimal import ROUND_HALF_UP, Decimal
from fractions import Fraction

FACTORS = [round(10**9 * (Decimal(-q) / 1000).exp()) for q in range(1001)]


def price(weight, size, seller, task):
    asked = sum(seller["requests"])
    q = 1000 * seller["requests"][task] // asked if asked else 0
    base = int((10**6 * Decimal(str(weight)) * size).quantize(1, ROUND_HALF_UP))
    return (base * FACTORS[q] + 500_000_000) // 10**9


def play_market(slot, without_credit=(), not_selling=()):
    """Steps 2 to 4: {(node, task): (outcome, seller, price, transfer seconds, candidates)}."""
    params, tasks, nodes = slot["params"], slot["tasks"], slot["nodes"]
    count = len(nodes)
    per_second = params["time_weight"] + params["energy_weight"] * params["transmit_power_w"]

    def neighbours(buyer):
        ring = [(buyer + step) % count for step in range(1, count)]
        allowed = nodes[buyer].get("neighbours", ring)
        return [n for n in ring if n in allowed and n not in not_selling]

    served, planned, orders = {}, [[] for _ in nodes], [[] for _ in nodes]
    for m, node in enumerate(nodes):
        around = neighbours(m)
        for f, asked in enumerate(node["requests"]):
            if not asked:
                continue
            holders = [n for n in around if f in nodes[n]["cached"]]
            if f in node["cached"]:
                served[m, f] = ("hit", None, 0, 0.0, [])
            elif holders and m not in without_credit:
                weight, bits = params["share_credits_per_bit"], tasks[f]["result_bits"]
                quotes = {n: price(weight, bits, nodes[n], f) for n in holders}
                seller = min(quotes, key=quotes.get)
                served[m, f] = ("shared", seller, quotes[seller], 0.0, holders)
            elif f in node["offload"] and m not in without_credit:
                orders[m].append(f)
            else:
                served[m, f] = ("computed", None, 0, 0.0, [])
                planned[m].append(f)

    spare = [
        Fraction(node["cpu_hz"] * params["deadline_s"]) - sum(tasks[f]["cycles"] for f in own)
        for node, own in zip(nodes, planned, strict=True)
    ]
    for turn in range(count):
        m = (slot["slot"] + turn) % count
        weights = nodes[m].get("link_weights") or [math.sqrt(t["input_bits"]) for t in tasks]
        around = neighbours(m)
        for f in orders[m]:
            band = weights[f] / sum(weights[g] for g in orders[m]) * params["bandwidth_hz"]
            mean = sum(spare[n] for n in around) / max(len(around), 1)
            candidates = [n for n in around if spare[n] >= mean]
            offers = []
            for n in candidates:
                ask = price(params["compute_credits_per_cycle"], tasks[f]["cycles"], nodes[n], f)
                if f in planned[n]:
                    offers.append(("joined", n, ask, 0.0, candidates))
                elif spare[n] >= tasks[f]["cycles"]:
                    signal = params["transmit_power_w"] * params["channel_gain_squared"]
                    noise = params["noise_w_per_hz"] * slot["distance_m"][m][n] * band
                    seconds = tasks[f]["input_bits"] / (band * math.log2(1 + signal / noise))
                    offers.append(("offloaded", n, ask, seconds, candidates))
            best = min(offers, key=lambda o: o[2] / 1e6 + per_second * o[3], default=None)
            served[m, f] = best or ("computed", None, 0, 0.0, [])
            if served[m, f][0] != "joined":
                spare[best[1] if best else m] -= tasks[f]["cycles"]
    return served


def play_slot(slot, **restrictions):
    """Steps 2 to 6, in the form that `edgefed explain --json` prints."""
    params, tasks = slot["params"], slot["tasks"]
    served = play_market(slot, **restrictions)
    rows = []
    for m, node in enumerate(slot["nodes"]):
        own = sorted(f for n, f in served if n == m)
        weights = node.get("cpu_weights") or [math.sqrt(task["cycles"]) for task in tasks]
        all_weight = sum(weights[f] for f in own if served[m, f][0] == "computed")
        for f in own:
            outcome, seller, paid, delay, _ = served[m, f]
            energy = params["transmit_power_w"] * delay
            if outcome == "computed":
                delay = tasks[f]["cycles"] / (weights[f] / all_weight * node["cpu_hz"])
                energy = params["compute_power_w"] * delay
            cost = paid / 1e6 + params["time_weight"] * delay + params["energy_weight"] * energy
            late = delay > params["deadline_s"] or energy > params["energy_limit_j"]
            rows.append(
                {"node": m, "task": f, "outcome": outcome, "seller": seller, "price": paid}
                | {"delay_s": delay, "energy_j": energy, "cost": cost, "late": late}
            )
    return rows


def next_cache(scores, result_bits, capacity_bits):
    """Step 7, from {task: score} for what was cached or requested."""
    kept = []
    for task in sorted(scores, key=lambda task: (-scores[task], task)):
        if scores[task] > -math.inf and result_bits[task] <= capacity_bits:
            kept.append(task)
            capacity_bits -= result_bits[task]
    return sorted(kept)
