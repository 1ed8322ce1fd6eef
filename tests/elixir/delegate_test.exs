defmodule CixP1.DelegateTest do
  use CixP1.Case, async: true

  setup_all do
    library = Path.join(scratch_folder(), "libtest_delegate.so")
    {_, 0} = System.cmd(Path.join(root(), "tests/delegate/build.sh"), [library])
    %{device: "delegate:" <> library}
  end

  defp run_block(graph), do: CixP1.run(graph, [block_bytes("input")])

  for isolated <- [true, false] do
    test "a delegate and the CPU share a model, with isolated: #{isolated}", %{device: device} do
      options = [device: device, delegate_options: [ops: "conv"], isolated: unquote(isolated)]
      graph = load("block", options)
      assert {graph.device, graph.fallback_reason} == {"delegate", nil}
      assert run_block(graph) == {:ok, [block_bytes("output")]}

      assert [
               %{op: "CONV_2D", device: "delegate", reason: "claimed, in partition 1"},
               %{op: "DEPTHWISE_CONV_2D", device: "cpu", reason: "the delegate did not claim it"},
               %{op: "CONV_2D", device: "delegate", reason: "claimed, in partition 2"},
               %{op: "ADD", device: "cpu"}
             ] = ok!(Graph.placement(graph))
    end
  end

  test "no device is an error unless the CPU is allowed", %{device: device} do
    options = [device: device, delegate_options: %{"fault" => "no_device"}]
    assert_error(Graph.load(context(), fixture("block.tflite"), options), "device", ["no device"])

    graph = load("block", [allow_cpu: true] ++ options)
    assert graph.device == "cpu"
    assert graph.fallback_reason =~ "found no device"
    assert run_block(graph) == {:ok, [block_bytes("output")]}
  end

  test "the VM survives a delegate that crashes", %{device: device} do
    graph = load("block", device: device, delegate_options: [fault: "invoke_crash"])
    assert_error(run_block(graph), "device", ["SIGABRT"])
  end
end
