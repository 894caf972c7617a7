"""The keys of a suite file. The docstring under each is its entry in the manual."""

import sys
from typing import Annotated, Any

from msgspec import Meta, field

from playhead_proxy.config.validation import Count, Table, Text, Variable
from playhead_proxy.evals.budget import DEFAULT_CALLS, DEFAULT_TOKENS
from playhead_proxy.evals.judge.table import JudgeTable

type _Repeats = Annotated[int, Meta(ge=1, le=100_000)]
type _Share = Annotated[float, Meta(ge=0, le=1)]
type _Number = Annotated[float, Meta(ge=-sys.float_info.max, le=sys.float_info.max, title="a number")] | int
type _Word = Annotated[str, Meta(pattern=r"^[^\0]*\Z")]
type _Words = tuple[_Word, ...] | _Word

COMMAND_KEYS = ("cwd", "files", "live", "stub", "until", "inbound", "max_turns")
"""Only a case with a command may have these."""


class TrialKeys(Table, frozen=True, kw_only=True):
    """These keys may stand in a case, or at the top of the suite for all the cases that lack them."""

    repeat: _Repeats = 10
    """A case gets this many trials for each variant."""
    min_pass_rate: _Share = 1
    """This share of the graded trials must pass; where there are variants, it holds for them, not the baseline."""
    min_graded: _Share = 0.5
    """This share of the trials must have passed or failed, and not left the recording or met an error."""
    timeout: Annotated[int, Meta(ge=1, le=86_400)] = 600
    """A call, or a whole command, may take this many seconds."""


class CaseTable(TrialKeys, frozen=True):
    name: Text
    """The reports and the trials' labels call the case by this name."""
    run: Text
    """This is a fixture, relative to the suite, or a run in the store."""
    checks: _Words
    """A trial must pass all of these: JMESPath expressions, functions as `checks.py:is_small`, or `judge:RUBRIC`."""
    step: Count | None = None
    """The model call with this number is sent again, so no app, database or tool is needed."""
    command: _Words | None = None
    """In place of `step`, this agent is run with the model live and everything else served."""
    hosted_tools: bool = False
    """Calls are allowed that use a stored agent or prompt, or tools that the provider runs for real."""
    cwd: Text = "."
    """The command runs in this folder, which is relative to the suite."""
    files: _Words = ()
    """These globs name the files that a cluster's workers are sent, in place of the sources under `cwd`."""
    live: _Words = ()
    """The steps that these selectors name run for real, as with `--live`."""
    stub: Annotated[dict[str, Text], Meta(title="a table of selectors and file names")] = field(default_factory=dict)
    """The steps that each selector names are answered from its file, as with `--stub`."""
    until: Text | None = None
    """The trial ends after the step that this selector names, as with `--until`."""
    inbound: Text | None = None
    """The recorded inbound request is sent to the agent at this URL, as with `--inbound`."""
    max_turns: Annotated[int, Meta(ge=1, le=10_000)] | None = None
    """A command fails after this many model calls; the default is 3n + 10, where n is the recorded number."""


class BaselineTable(Table, frozen=True, kw_only=True):
    system: str | None = None
    """This replaces the system prompt, and an empty string removes it."""
    system_file: Text | None = None
    """The text of this file, which is relative to the suite, replaces the system prompt."""
    model: Text | None = None
    """This replaces the model, in the body or the path."""
    temperature: _Number | None = None
    """This sets the sampling temperature."""
    top_p: _Number | None = None
    """This sets the share of probability that tokens are sampled from."""
    top_k: _Number | None = None
    """This sets the number of tokens that are sampled from."""
    max_tokens: _Number | None = None
    """This limits the length of the reply, under the provider's name for that setting."""
    seed: _Number | None = None
    """This sets the seed for sampling."""
    stop: _Words | None = None
    """The model stops at any of these texts."""
    body: dict[str, Any] = field(default_factory=dict)
    """These other fields of the request are set, as in `{ reasoning_effort = "low" }`."""
    unset: _Words = ()
    """These settings or fields are taken out of the request."""
    endpoint: Text | None = None
    """The calls go to this base URL, which must speak the recorded dialect."""
    api_key_env: Variable | None = None
    """This variable holds the key, in place of the provider's usual one."""
    accept_finish: _Words | None = None
    """Replies with these abnormal finish reasons, such as `length`, are graded all the same."""


class VariantTable(BaselineTable, frozen=True):
    name: Text
    """The reports and the trials' labels call the variant by this name."""


class SuiteTable(TrialKeys, frozen=True):
    case: tuple[CaseTable, ...] = ()
    """Each case is a recorded model call or a whole agent, with the checks that it must pass."""
    baseline: BaselineTable = BaselineTable()
    """These changes are made to every call, and the variants build on them."""
    variant: tuple[VariantTable, ...] = ()
    """Each variant changes the calls, and is compared with the baseline."""
    judge: JudgeTable | None = None
    """This table describes the model that grades the `judge:` checks."""
    k: _Repeats | None = None
    """This is the k of pass@k and pass^k; the default is 3, or the smallest `repeat` if that is less."""
    alpha: Annotated[float, Meta(gt=0, le=0.5, title="a number that is more than 0 and at most 0.5")] = 0.05
    """A variant is called better or worse at this level of significance."""
    max_calls: Count = DEFAULT_CALLS
    """The evaluation stops at exactly this many calls, retries and the judge's included."""
    max_tokens: Count = DEFAULT_TOKENS
    """The evaluation stops once this many tokens are used, which the trials under way may exceed."""
    concurrency: Annotated[int, Meta(ge=1, le=1000)] | None = None
    """This many trials run at a time; the default is 4, or the cluster's number of threads."""
