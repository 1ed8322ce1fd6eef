"""Profiles in the Trace Event format, which Perfetto and chrome://tracing open."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .._reports import Report
from .._text import harmless
from .wording import operator_names


class ProfiledRun(NamedTuple):
    """`start` and `end` are in nanoseconds."""

    start: int
    end: int
    profile: Report


def _slice(name: str, category: str, start: int, end: int, details: object) -> dict[str, Any]:
    times = {"ts": start / 1000, "dur": (end - start) / 1000}
    return {"name": name, "cat": category, "ph": "X", "pid": 1, "tid": 1, "args": details} | times


def write_trace(path: Path, model: str, runs: Sequence[ProfiledRun]) -> None:
    """A profile has the steps' lengths alone, so they are laid end to end within their run."""
    events = [
        {"name": kind, "ph": "M", "pid": 1, "tid": 1, "args": {"name": name}}
        for kind, name in (("process_name", harmless(model)), ("thread_name", "runs"))
    ]
    for number, run in enumerate(runs):
        start, end = run.start - runs[0].start, run.end - runs[0].start
        events.append(_slice("run", "run", start, end, {"number": number}))
        for index, step in enumerate(run.profile):
            details = {"step": index, "output": step.name, "kernel": step.kernel}
            details |= {"device": step.device, "macs": step.macs, "bytes": step.bytes}
            step_end = min(start + round(step.seconds * 1e9), end)
            events.append(_slice(operator_names(step), step.kind, start, step_end, details))
            start = step_end
    path.write_text(json.dumps({"traceEvents": events, "displayTimeUnit": "ns"}) + "\n")
