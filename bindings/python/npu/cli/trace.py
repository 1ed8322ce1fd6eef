"""Profiles in the Trace Event format, which Perfetto and chrome://tracing open."""

import collections
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from .._reports import Report, Step
from .._text import harmless
from .wording import operator_names

# A step's kind, operator and output, and how many steps before it have the same.
StepKey: TypeAlias = tuple[str, str, str, int]


class ProfiledRun(NamedTuple):
    """`start` and `end` are in nanoseconds."""

    start: int
    end: int
    profile: Report

    @property
    def steps(self) -> dict[StepKey, Step]:
        """By what they are, as planning and branches put a step in another row in another run."""
        seen: collections.Counter[tuple[str, str, str]] = collections.Counter()
        steps = {}
        for step in self.profile:
            identity = step.kind, step.op, step.name
            steps[(*identity, seen[identity])] = step
            seen[identity] += 1
        return steps


def number_steps(runs: Sequence[ProfiledRun]) -> dict[StepKey, int]:
    """In the order that they first ran. Planning is no step of the model, and has no number."""
    keys = {key: None for run in runs for key, step in run.steps.items() if step.kind != "plan"}
    return {key: number for number, key in enumerate(keys)}


def _slice(name: str, category: str, start: int, end: int, details: object) -> dict[str, Any]:
    times = {"ts": start / 1000, "dur": (end - start) / 1000}
    return {"name": name, "cat": category, "ph": "X", "pid": 1, "tid": 1, "args": details} | times


def write_trace(path: Path, model: str, runs: Sequence[ProfiledRun]) -> None:
    """A profile has the steps' lengths alone, so they are laid end to end within their run."""
    events = [
        {"name": kind, "ph": "M", "pid": 1, "tid": 1, "args": {"name": name}}
        for kind, name in (("process_name", harmless(model)), ("thread_name", "runs"))
    ]
    numbers = number_steps(runs)
    for number, run in enumerate(runs):
        start, end = run.start - runs[0].start, run.end - runs[0].start
        events.append(_slice("run", "run", start, end, {"number": number}))
        for key, step in run.steps.items():
            details = {"step": numbers.get(key), "output": step.name, "kernel": step.kernel}
            details |= {"device": step.device, "macs": step.macs, "bytes": step.bytes}
            step_end = min(start + round(step.seconds * 1e9), end)
            events.append(_slice(operator_names(step), step.kind, start, step_end, details))
            start = step_end
    path.write_text(json.dumps({"traceEvents": events, "displayTimeUnit": "ns"}) + "\n")
