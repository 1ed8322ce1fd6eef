defmodule CixP1.ReportTest do
  use CixP1.Case, async: true

  doctest Cost

  @block_macs 9 * 7 * 24 * (8 + 9 + 8)

  test "a plan lists the steps and counts their work" do
    plan = ok!(Graph.plan(load("block")))
    assert %CixP1.Report{macs: @block_macs, complete: true} = plan
    assert plan.operations == 2 * @block_macs and plan.seconds == 0
    assert plan.steps |> Enum.map(& &1.macs) |> Enum.sum() == @block_macs

    assert [first, %{op: "DEPTHWISE_CONV_2D"} | _rest] = plan.steps
    assert %{op: "CONV_2D", name: "expand", kind: :compute, device: "cpu"} = first
    assert [offset] = first.output_offsets
    assert offset in 0..(plan.arena_size - 1)
    assert to_string(plan) =~ first.kernel
    assert [%{kind: :move}] = ok!(Graph.plan(transposer(3))).steps
  end

  test "a plan takes the sizes of dynamic dimensions" do
    assert ok!(Graph.plan(load("signatures"), shapes: %{"x" => [10, 3]})).macs == 60
  end

  test "a profile times every step" do
    profile = ok!(CixP1.profile(load("block"), [block_bytes("input")]))
    assert profile.macs == @block_macs
    assert Enum.all?(profile.steps, &(&1.seconds > 0 and &1.bytes > 0))
    assert_in_delta profile.gops, profile.operations / profile.seconds / 1.0e9, 1.0e-6
    assert_error(CixP1.profile(load("block"), []), "invalid input")
  end

  test "an estimate stands apart from a measurement" do
    graph = load("block")
    estimate = ok!(Cost.estimate(graph, 2))
    assert %Cost{peak_tops: 2.0, measured_seconds: nil, measured_gops: nil} = estimate
    assert_in_delta estimate.estimated_seconds, @block_macs / 1.0e12, 1.0e-18
    refute to_string(estimate) =~ "measured"

    profile = ok!(CixP1.profile(graph, [block_bytes("input")]))
    measured = ok!(Cost.estimate(profile, 2))
    assert measured.estimated_seconds == estimate.estimated_seconds
    assert measured.measured_seconds == profile.seconds
  end

  test "there is no estimate without a peak, or for a loop that has not run" do
    assert_error(Cost.estimate(100, 0), "invalid argument")
    assert_error(Cost.estimate(-1, 1), "invalid argument")
    assert_error(Cost.estimate(load("endless"), 1), "unsupported", ["profile"])
  end
end
