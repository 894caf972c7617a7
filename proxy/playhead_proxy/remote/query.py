"""What `ls` is asked. A store and a remote are judged by the same code, so they give the same answers."""

from dataclasses import dataclass

from playhead_proxy.model import Run, Status


@dataclass(frozen=True, slots=True)
class Query:
    since: float | None = None
    until: float | None = None
    labels: tuple[str, ...] = ()
    """Each is `K=V`, or `K` for any value."""
    grep: str | None = None

    def admits(self, run: Run) -> bool:
        """By all but `grep`, which needs the steps."""
        ended = run.ended or (float("inf") if run.status is Status.RECORDING else run.started)
        return (
            (self.since is None or ended >= self.since)
            and (self.until is None or run.started <= self.until)
            and all(_has_label(run, label) for label in self.labels)
        )


def _has_label(run: Run, label: str) -> bool:
    name, equals, value = label.partition("=")
    return name in run.labels and (not equals or run.labels[name] == value)
