"""A miss, and the one wording of it that the terminal, the HTTP reply and reports share."""

from dataclasses import dataclass

from playhead_proxy.match.difference import Difference
from playhead_proxy.text import clip, count, printable

_DIFFERENCES_SHOWN = 5


@dataclass(frozen=True, slots=True)
class Miss:
    name: str
    problem: str
    """Completes a sentence that starts with `name`."""
    nearest: int | None = None
    """The position in the run of the step that is most like the input."""
    differences: tuple[Difference, ...] = ()
    hints: tuple[str, ...] = ()
    remedy: str = ""
    """Completes "If this is harmless, ..."."""
    rules: tuple[str, ...] = ()
    """TOML tables."""
    tolerable: tuple[str, ...] = ()
    """The aspects of a model call that cover all its differences."""

    def lines(self) -> list[str]:
        lines = [f"{clip(self.name, 200)} {self.problem}"]
        for difference in self.differences[:_DIFFERENCES_SHOWN]:
            lines += _difference(difference)
        if (more := len(self.differences) - _DIFFERENCES_SHOWN) > 0:
            lines.append(f"  and {count(more, 'more difference')}")
        if self.tolerable:
            flag = f"--tolerate {','.join(self.tolerable)}"
            lines.append(f"  {flag} would accept this, and any other such edit, but the old answer does not test it.")
        lines += [f"  {hint}" for hint in self.hints]
        if self.remedy:
            lines.append(f"  If this is harmless, {self.remedy}")
        lines += [f"    {line}" for rule in self.rules for line in rule.split("\n")]
        return [printable(line) for line in lines]

    def summary(self) -> str:
        """One line, for a client that shows only a reason phrase."""
        text = f"{clip(self.name, 200)} {self.problem}"
        for first in self.differences[:1]:
            text += f": {clip(first.path, 200)} was {first.recorded}, now {first.actual}"
        return printable(text)


def _difference(difference: Difference) -> list[str]:
    now = difference.actual
    lines = [f"  {clip(difference.path, 200)}", f"    recorded: {difference.recorded}", f"    now:      {now}"]
    if len(now.before) + len(now.after) > 2:
        lines.append(" " * (14 + len(printable(now.before))) + "^" * max(1, len(printable(now.changed))))
    return [*lines, f"    not adapted: {difference.why}"] if difference.why else lines
