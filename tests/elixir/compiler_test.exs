defmodule CixP1.CompilerTest do
  # These need no Nx: its expression graphs and its results are recorded. See tests/data/README.md.
  use CixP1.Case, async: true

  alias CixP1.Compiler.{Cache, Program}
  alias CixP1.Expressions

  @external_resource Expressions.path()

  defp recording(name),
    do:
      Expressions.path()
      |> File.read!()
      |> :erlang.binary_to_term()
      |> Enum.find(&(&1.name == name))

  defp compile(recording, frozen, context) do
    {parameters, results} = Expressions.unflatten(recording.graph)
    program = Program.new(parameters, results, frozen, [])
    data = &Enum.map(&1, fn parameter -> Enum.at(recording.inputs, parameter.position) end)
    graph = ok!(Graph.load_binary(context, Program.to_onnx(program, data.(program.weights))))
    {program, graph, data.(program.inputs)}
  end

  for %{name: name} <- :erlang.binary_to_term(File.read!(Expressions.path())) do
    test "#{name}: gives Nx's results, with all, some or none of the arguments frozen" do
      recording = recording(unquote(name))

      for frozen <- [[], [1, 2, 3], [0, 1, 2, 3]],
          isa <- [:reference, List.last(Context.isas())] do
        {program, graph, inputs} = compile(recording, frozen, context(isa: isa, threads: 1))
        results = ok!(Program.run(program, graph, inputs, :infinity))
        assert length(results) == length(recording.expected)

        for {{actual, expected, type}, index} <-
              Enum.with_index(Enum.zip([results, recording.expected, program.result_types])) do
          assert Expressions.agree?(actual, expected, type),
                 "result #{index} on #{isa}, with #{inspect(frozen)} frozen"
        end
      end
    end
  end

  test "a frozen dense layer with ReLU, layer normalization and softmax is three steps" do
    {program, graph, _inputs} = compile(recording("a layer"), [1, 2, 3], context())
    kernels = for step <- ok!(Graph.plan(graph)).steps, step.kernel != "view", do: step.kernel
    assert ["gemm" <> _, "layer_normalize" <> _, "softmax" <> _] = kernels
    assert Program.unportable(program) == []
  end

  test "what a loop only reads is computed before it" do
    {_program, graph, inputs} = compile(recording("a product before a loop"), [], context())

    kinds =
      for step <- ok!(CixP1.profile(graph, inputs)).steps,
          step.op in ["MatMul", "Loop"],
          do: step.op

    assert hd(kinds) == "MatMul"
  end

  test "a negative index is an error, as in Nx" do
    {program, graph, [x, _indices]} = compile(recording("indices"), [], context())
    indices = Tensor.from_list([0, 0, 0, -1, 0, 0], :s32).data

    assert_error(Program.run(program, graph, [x, indices], :infinity), "invalid input", [
      "outside"
    ])
  end

  test "a hook with a handler is refused by name" do
    {parameters, results} = Expressions.unflatten(recording("a hook that nobody handles").graph)

    assert_raise ArgumentError, ~r/cannot compile the hook :seen/, fn ->
      Program.new(parameters, results, [], [:seen])
    end
  end

  test "the cache keeps what was used last, and forgets what was made from another source" do
    [kept, dropped, weights] =
      for kind <- [:function, :function, :weights], do: {kind, make_ref()}

    for key <- [kept, dropped, weights], do: Cache.fetch(key, ["source"], fn -> :first end)

    for _other <- 1..70 do
      Cache.fetch({:function, make_ref()}, [], fn -> nil end)
      assert Cache.fetch(kept, ["source"], fn -> :second end) == :first
    end

    assert Cache.fetch(dropped, ["source"], fn -> :second end) == :second
    assert Cache.fetch(weights, ["source"], fn -> :second end) == :first
    assert Cache.fetch(kept, ["changed"], fn -> :third end) == :third
  end
end
