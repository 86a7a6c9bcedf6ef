"""A node's own pages, for health checks and for Prometheus."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

from edgefed.contracts import MICRO
from edgefed_node.live.directory import Directory
from edgefed_node.live.policy_thread import PolicyThread
from edgefed_node.live.resolver import Resolver
from edgefed_node.live.uplink import Uplink
from edgefed_node.payments import Payments
from edgefed_protocol.live import HEALTH_PATH, METRICS_PATH
from edgefed_protocol.live.http_server import Response, header_lines
from edgefed_protocol.live.totals import LATENCY_BOUNDS_S

_BUCKET_STEP = 4  # one bucket to each doubling is enough for a dashboard


@dataclass
class Monitor:
    node: int
    resolver: Resolver
    directory: Directory
    uplink: Uplink
    payments: Payments
    policy: PolicyThread

    @property
    def pages(self) -> dict[str, Callable[[], Response]]:
        return {HEALTH_PATH: self._health, METRICS_PATH: self._metrics}

    def _health(self) -> Response:
        """Always 200, since a node serves its clients with no cloud and no neighbours."""
        neighbours = self.directory.neighbours
        health = {
            "node": self.node,
            "cloud_connected": self.uplink.is_connected,
            "silent_neighbours": [n for n, each in neighbours.items() if not each.is_reporting],
            "cut_off": sorted(self.payments.cut_off),
            "policy_fault": self.policy.fault,
        }
        return _page("application/json", json.dumps(health).encode())

    def _metrics(self) -> Response:
        return _page(CONTENT_TYPE_PLAIN_0_0_4, generate_latest(self))

    def collect(self) -> Iterator[Metric]:
        totals, cache, payments = self.resolver.totals, self.resolver.cache, self.payments
        requests = CounterMetricFamily("edgefed_requests", "By how they ended", labels=["outcome"])
        for ending, count in totals.endings.items():
            requests.add_metric([ending], count)
        yield requests

        running = list(accumulate(totals.latency_counts))
        buckets = list(zip(map("{:g}".format, LATENCY_BOUNDS_S), running, strict=False))
        yield HistogramMetricFamily(
            "edgefed_request_seconds",
            "From a request's arrival until its answer is ready",
            [*buckets[::_BUCKET_STEP], ("+Inf", running[-1])],
            totals.latency_s,
        )

        calls = GaugeMetricFamily("edgefed_calls", "Running or queued", labels=["function"])
        for name, runner in self.resolver.runners.items():
            calls.add_metric([name], runner.load.calls)
        yield calls

        for name, meaning, value in [
            ("collapsed_requests", "Those that waited for an equal one", totals.collapsed),
            ("asked_seconds", "Computing that the answers need with no cache", totals.asked_s),
            ("computed_seconds", "Computing done here", totals.computed_s),
            ("failed_purchases", "Those that fell back to computing", totals.failed_purchases),
            ("spot_checks", "Purchases computed again", totals.checks),
            ("spent_credits", "As the ledger last proved", payments.spent_micro / MICRO),
            ("earned_credits", "As the ledger last proved", payments.earned_micro / MICRO),
        ]:
            yield CounterMetricFamily(f"edgefed_{name}", meaning, value)
        unpaid_micro = sum(payments.unpaid_micro().values())
        for name, meaning, value in [
            ("cache_bytes", "Held, with results that wait for the policy", cache.used_bytes),
            ("unpaid_credits", "Delivered, and not signed for", unpaid_micro / MICRO),
            ("cut_off_nodes", "Those whose results are not taken", len(payments.cut_off)),
            ("cloud_connected", "1 while its stream is open", self.uplink.is_connected),
            ("policy_replaced", "1 once it has raised or hung", self.policy.fault is not None),
        ]:
            yield GaugeMetricFamily(f"edgefed_{name}", meaning, value)


def _page(content_type: str, body: bytes) -> Response:
    return Response(200, header_lines([("Content-Type", content_type)]), body)
