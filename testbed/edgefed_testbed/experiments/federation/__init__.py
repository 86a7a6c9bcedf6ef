"""The usual experiments of a federated-learning paper, on `iot`, and what cheating earns."""

from edgefed_testbed.experiments.claims import Claim
from edgefed_testbed.experiments.federation.figures import draw_figures
from edgefed_testbed.experiments.federation.plan import FULL, QUICK, Plan, Results
from edgefed_testbed.experiments.federation.verdicts import judge_claims
from edgefed_testbed.experiments.study import Study


def reproduce(study: Study, plan: Plan | None = None) -> list[Claim]:
    results = Results(study, plan or (QUICK if study.quick else FULL))
    study.table("runs", results.rows())
    draw_figures(study, results)
    return judge_claims(results)
