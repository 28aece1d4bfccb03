"""The watcher's figures, for Prometheus. No label holds a subject, a thread or a URL."""

import ipaddress
from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from twice_audit.model.errors import AuditError
from twice_audit.model.findings import SEVERITIES, VERDICTS
from twice_cli.watcher.running import Watcher


@contextmanager
def serving_metrics(watcher: Watcher, host: str, port: int | None) -> Iterator[None]:
    if port is None:
        yield
        return
    registry = CollectorRegistry()
    registry.register(_Figures(watcher))
    try:
        version = ipaddress.ip_address(host).version
        server, _ = start_http_server(port, host, registry)
    except ValueError:
        raise AuditError("--metrics-host takes an IP address, such as 127.0.0.1.") from None
    except OSError as error:
        raise AuditError(
            f"Port {port} of {host} cannot be used: {str(error.strerror).lower()}. "
            "Choose another with --metrics-port."
        ) from None
    with server:
        address = f"{f'[{host}]' if version == 6 else host}:{server.server_port}"
        print(f"Metrics are at http://{address}/metrics", flush=True)
        try:
            yield
        finally:
            server.shutdown()


class _Figures(Collector):
    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher

    def collect(self) -> Iterator[Metric]:
        look, audited = self._watcher.current(), self._watcher.audited
        blind = sum(
            c.is_blind and not (c.is_early or c.id in look.unsettled) for c in look.concerns
        )
        yield GaugeMetricFamily("twice_blind", "Causes of blindness.", blind)
        yield GaugeMetricFamily(
            "twice_last_audit_timestamp_seconds",
            "When the last audit that worked began.",
            audited.as_of / 1e9,
        )
        if totals := audited.totals:
            threads = GaugeMetricFamily("twice_threads", "Threads.", labels=["verdict"])
            for verdict in VERDICTS:
                threads.add_metric([verdict], totals.verdicts[verdict])
            findings = GaugeMetricFamily("twice_findings", "Findings.", labels=["severity"])
            for severity in SEVERITIES:
                findings.add_metric([severity], totals.severities[severity])
            overpaid = GaugeMetricFamily(
                "twice_overpaid", "Excess, in major units.", labels=["currency", "certainty"]
            )
            for part in totals.excess:
                overpaid.add_metric([part.currency, "confirmed"], float(part.confirmed))
                overpaid.add_metric([part.currency, "possible"], float(part.possible))
            yield from (threads, findings, overpaid)
        by = ["target"]
        sent = CounterMetricFamily("twice_alerts_sent", "Messages delivered.", labels=by)
        failed = CounterMetricFamily("twice_alerts_failed", "Tries that failed.", labels=by)
        waiting = GaugeMetricFamily("twice_alerts_waiting", "News not yet delivered.", labels=by)
        for target in self._watcher.targets:
            sent.add_metric([target.name], target.delivered)
            failed.add_metric([target.name], target.failed)
            waiting.add_metric([target.name], target.waiting)
        yield from (sent, failed, waiting)
