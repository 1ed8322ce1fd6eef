defmodule CixP1.LimitsTest do
  use CixP1.Case, async: true

  alias CixP1.{NIR, Onnx, Outline, Samples}

  test "an output or a text that the VM has no room for is an error, and the job goes on" do
    # These confine the VM's own allocators, and leave the library's alone. The default table of
    # processes would take much of that room from OTP 27.
    scarce = "+S 1:1 +P 1024 +Q 1024 +MMscs 60 +MMsco true +Musac false"
    script = Path.join(__DIR__, "support/scarce_memory.exs")
    arguments = ["--erl", scarce, "-pa", Application.app_dir(:cix_p1_tpu, "ebin"), script]
    folder = scratch_folder()

    text = :binary.copy(:binary.copy("a", 1024 * 1024), 64)
    :ok = NIR.write(Path.join(folder, "long_text.nir"), %NIR{metadata: %{"text" => text}})
    refusal = "limit: out of memory for a binary of #{64 * 1024 * 1024} bytes\n"

    assert System.cmd("elixir", arguments, cd: folder, stderr_to_stdout: true) ==
             {String.duplicate(refusal, 7) <> "3.0\n", 0}
  end

  test "exceptions that a caller rescues leave nothing in its mailbox to trip the VM" do
    script = Path.join(__DIR__, "support/rescued_runs.exs")
    elixir = ["elixir", "-pa", Application.app_dir(:cix_p1_tpu, "ebin"), script, digits_model()]
    assert System.cmd("timeout", ["--signal=KILL", "100" | elixir]) == {"ended\n", 0}
  end

  test ":memory_limit bounds a load and a run, and leaves the graph usable" do
    assert_error(Graph.load(context(), digits_model(), memory_limit: 100), "limit", [
      "memory_limit"
    ])

    assert_error(Graph.load(context(), digits_model(), memory_limit: 0), "invalid argument")

    graph = load("slow", memory_limit: 4_000_000)
    assert_error(CixP1.run(graph, [slow_input()]), "limit", ["memory_limit", "4000000"])
    assert CixP1.run(graph, [Tensor.from_list([[[[3]]]], :f32)]) == {:ok, [f32([3])]}
  end

  test "a tensor with no elements takes no memory, whatever its shape" do
    tensor = Tensor.new("", :f32, {2 ** 31 - 1, 0})
    assert inspect(tensor) == "#CixP1.Tensor<f32[2147483647,0] []>"
    assert Tensor.to_flat_list(tensor) == []
    assert_raise ArgumentError, ~r/^limit: .* empty rows/, fn -> Tensor.to_list(tensor) end
  end

  describe "a dirty scheduler's small stack" do
    defp branches(depth) do
      inner = "y#{depth}"
      leaf = &Onnx.graph([Onnx.operator("Relu", ["x"], [&1])], [], [Onnx.tensor(&1)])

      deeper =
        if depth == 1,
          do: leaf.("y0"),
          else: Onnx.graph([branches(depth - 1)], [], [Onnx.tensor("y#{depth - 1}")])

      Onnx.operator("If", ["c"], [inner], then_branch: deeper, else_branch: leaf.("e#{depth}"))
    end

    defp nested_ifs(depth) do
      inputs = [Onnx.tensor("c", :pred, []), Onnx.tensor("x")]
      Onnx.model(Onnx.graph([branches(depth)], inputs, [Onnx.tensor("y#{depth}")]))
    end

    test "holds the deepest subgraphs that are allowed" do
      assert_error(Graph.load_binary(context(), nested_ifs(1000)), "limit")

      deepest =
        Enum.find(64..1//-1, &match?({:ok, _}, Graph.load_binary(context(), nested_ifs(&1))))

      assert deepest in 8..63

      graph = ok!(Graph.load_binary(context(), nested_ifs(deepest)))
      assert CixP1.run(graph, [<<1>>, f32([-1, 2])]) == {:ok, [f32([0, 2])]}
      assert length(ok!(Outline.read_binary(nested_ifs(deepest))).operators) == 2 * deepest + 1
      assert Graph.close(graph) == :ok
    end

    test "holds a long chain of operators" do
      nodes = for index <- 1..5000, do: Onnx.operator("Neg", ["t#{index - 1}"], ["t#{index}"])
      model = Onnx.model(Onnx.graph(nodes, [Onnx.tensor("t0")], [Onnx.tensor("t5000")]))
      graph = ok!(Graph.load_binary(context(), model))
      assert CixP1.run(graph, [f32([-1, 2])], timeout_ms: :infinity) == {:ok, [f32([-1, 2])]}
      assert Graph.close(graph) == :ok
    end

    test "holds the deepest NIR graph that is allowed" do
      counter = Samples.counter()
      wrap = fn _level, inner -> put_in(counter.nodes["n"], inner) end
      deepest = Enum.reduce(1..30, counter, wrap)
      path = Path.join(scratch_folder(), "deep.nir")
      assert NIR.write(path, deepest) == :ok
      assert NIR.equal?(ok!(NIR.read(path)), deepest)
      assert {:ok, _graph} = Graph.load(context(), path)
      assert_error(NIR.load(context(), wrap.(31, deepest)), "limit", ["nested"])
    end
  end
end
