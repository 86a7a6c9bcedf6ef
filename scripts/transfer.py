"""Train `bicc` on `crowded`, and run that model on `city` beside two rules, on seeds 0 to 9."""

import numpy as np

from edgefed import load_scenario, simulate

costs: dict[str, list[float]] = {"bicc": [], "greedy": [], "lfu": []}
for seed in range(10):
    model = simulate(load_scenario("crowded", [f"seed={seed}"])).model
    for policy, found in costs.items():
        city = load_scenario("city", [f"seed={seed}", f"policy={policy}"])
        found.append(simulate(city, model if policy == "bicc" else None).summary["cost"])

for policy, found in costs.items():
    ratios = np.divide(found, costs["lfu"])
    print(f"{policy:<7} cost {np.mean(found):.3f}, worst seed over lfu's {ratios.max():.3f}")
