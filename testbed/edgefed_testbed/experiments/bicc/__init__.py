"""Figures 4 to 11 of the BICC-FDRL paper, and its claims.

Claims about "our scheme" are tested twice: for `bicc-paper`, the network that the paper describes,
and for `bicc`, this project's agent.
"""

from edgefed_testbed.experiments.bicc.figures import draw_figures
from edgefed_testbed.experiments.bicc.plan import FULL, QUICK, Plan, Results
from edgefed_testbed.experiments.bicc.verdicts import judge_claims
from edgefed_testbed.experiments.claims import Claim
from edgefed_testbed.experiments.study import Study


def reproduce(study: Study, plan: Plan | None = None) -> list[Claim]:
    results = Results(study, plan or (QUICK if study.quick else FULL))
    study.table("runs", results.rows())
    draw_figures(study, results)
    return judge_claims(results)
