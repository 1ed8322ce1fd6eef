"""Profiles and costs of graphs whose work depends on the data."""

import numpy as np
import pytest

import npu

from .test_control import parse

MODEL = parse("""
g (int64 turns, bool multiplies, float[n, 2] x) => (float[] y) <float[2, 2] w = {1, 0, 0, 1}> {
  y = Loop(turns, "", x) <body = b (int64 turn, bool on, float[] a) => (bool again, float[] z) {
    again = Identity(on)
    z = If(multiplies) <
      then_branch = t () => (float[] r) { r = MatMul(a, w) },
      else_branch = e () => (float[] r) { r = Neg(a) }>
  }>
}""")


def inputs(turns, multiplies, rows=5):
    return [np.array(turns), np.array(multiplies), np.ones((rows, 2), np.float32)]


@pytest.mark.parametrize("isolated", [False, True])
def test_a_profile_has_the_steps_that_ran_in_branches_and_loops(isolated):
    with npu.load(MODEL, isolated=isolated) as graph, graph.job(profile=True) as job:
        for turns, multiplies in [(7, True), (3, False), (0, True), (2, True)]:
            job.run(inputs(turns, multiplies))
            profile = job.profile()
            ops = [step.op for step in profile]
            assert profile.complete
            assert profile.macs == turns * multiplies * 5 * 2 * 2
            assert ops.count("MatMul") == (turns > 0 and multiplies)
            assert ops.count("Neg") == (turns > 0 and not multiplies)
    assert ops.index("If") < ops.index("MatMul")
    assert "     MatMul" in profile.text


def test_planning_is_a_row_of_the_runs_that_plan():
    with npu.load(MODEL) as graph, graph.job(profile=True) as job:
        for rows, plans in [(5, 1), (5, 0), (6, 1)]:
            job.run(inputs(2, True, rows))
            times = [step.seconds for step in job.profile() if step.kind == "plan"]
            assert len(times) == plans
            assert all(seconds > 0 for seconds in times)


def test_an_incomplete_plan_has_no_cost():
    graph = npu.load(MODEL)
    with pytest.raises(npu.UnsupportedError, match="only a run can count"):
        graph.plan().cost(peak_tops=1)
    assert graph.profile(inputs(3, True)).cost(peak_tops=1).operations == 2 * 3 * 5 * 2 * 2
