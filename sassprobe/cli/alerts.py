"""The formats whose alerts point at lines of the repository: `github` and `sarif`."""

from __future__ import annotations

from collections.abc import Iterable

from sassprobe._files import repository_root
from sassprobe.commands.locations import lines_at_fault
from sassprobe.report.common import Repository
from sassprobe.report.formats import github, sarif
from sassprobe.results import Report, Result


def _repository(shown: Iterable[Result]) -> Repository:
    root = repository_root()
    return Repository(root, *lines_at_fault(shown, root))


def render_alerts(report: Report, form: str) -> Iterable[str]:
    if form == "github":
        return github.render(report, _repository(github.annotated(report)))
    alerts = sarif.alerts_of(report)
    return sarif.render(report, alerts, _repository(alerts[: sarif.MOST_RESULTS]))
