defmodule CixP1.NamesTest do
  use CixP1.Case, async: true

  alias CixP1.{NIR, Onnx, Outline, Vision}

  # As a model holds it, and as it is spelt.
  @names [
    {<<"a", 0xFF, 0xC3>>, ~S"a\xff\xc3"},
    {"b\e[2J\r\n\t", ~S"b\x1b[2J\x0d\x0a\x09"},
    {"c\0hidden", ~S"c\x00hidden"},
    {<<"d", 0xC2, 0x9B, 0xE2, 0x80, 0xAE>>, ~S"d\xc2\x9b\xe2\x80\xae"},
    {<<"e", 0xED, 0xA0, 0x80>>, ~S"e\xed\xa0\x80"},
    {"größe 入力", "größe 入力"}
  ]

  defp model(op, input, output) do
    nodes = [Onnx.operator(op, [input], [output])]
    Onnx.model(Onnx.graph(nodes, [Onnx.tensor(input)], [Onnx.tensor(output)]))
  end

  defp load_named(name, options \\ []),
    do: ok!(Graph.load_binary(context(), model("Relu", name, name <> "!"), options))

  defp assert_harmless_lines(text), do: assert(Enum.all?(String.split(text, "\n"), &harmless?/1))

  test "a name has one harmless spelling, which calls and options take back" do
    for {raw, spelt} <- @names, isolated <- [false, true] do
      graph =
        load_named(raw, outputs: [spelt <> "!"], shapes: %{spelt => [2]}, isolated: isolated)

      assert {:ok, [%{name: ^spelt}]} = Graph.input_descriptors(graph)
      assert ok!(Graph.output_descriptor(graph, 0)).name == spelt <> "!"

      job = ok!(Job.new(graph))
      :ok = Job.load_inputs(job, %{spelt => f32([-1, 2])})
      :ok = Job.infer(job, timeout_ms: :infinity)
      assert Job.get_output(job, spelt <> "!") == {:ok, f32([0, 2])}
    end
  end

  test "tables, placements and outlines spell it so" do
    for {raw, spelt} <- @names do
      graph = load_named(raw)
      assert Enum.map(ok!(Graph.placement(graph)), & &1.name) == [spelt <> "!"]

      for report <- [ok!(Graph.plan(graph)), ok!(CixP1.profile(graph, [f32([1, 2])]))] do
        assert Enum.map(report.steps, & &1.name) == [spelt <> "!"]
        assert_harmless_lines(to_string(report))
        assert_harmless_lines(inspect(report, pretty: true))
        assert to_string(report) =~ spelt
      end

      assert %{inputs: [%{name: ^spelt}], operators: [%{op: ^spelt}]} =
               ok!(Outline.read_binary(model(raw, raw, "y")))
    end
  end

  test "errors spell it so" do
    for {raw, spelt} <- @names do
      graph = load_named(raw)

      for {:error, message} <- [
            {:error, _} = CixP1.run(graph, ["short"]),
            {:error, _} = CixP1.run(graph, []),
            {:error, _} = CixP1.async(graph, %{"absent" => ""}),
            {:error, _} = Graph.load_binary(context(), model(raw, "x", "y"))
          ] do
        assert harmless?(message) and message =~ spelt, inspect(message)
      end
    end
  end

  test "a caller's own bytes are harmless in errors too" do
    graph = load("add")

    for {raw, _spelt} <- Enum.drop(@names, -1),
        result <- [
          Graph.load(context(), raw),
          Graph.load(context(), graph.path, signature: raw),
          CixP1.run(graph, %{raw => ""}),
          CixP1.run(graph, [], [{raw, 1}]),
          CixP1.run(graph, raw),
          Builder.op(ok!(Builder.new()), raw, [])
        ] do
      assert {:error, message} = result
      assert harmless?(message), inspect(message)
    end
  end

  test "labels are harmless" do
    assert Vision.labels_binary("a\e[2Jb\nc") == {:ok, [~S"a\x1b[2Jb", "c"]}
  end

  test "a NIR document keeps its bytes, and the graph that it loads as does not" do
    raw = <<"in", 0xFF, 0x1B>>
    %{nodes: nodes} = counter = CixP1.Samples.counter()
    {input, nodes} = Map.pop!(nodes, "in")
    nir = %{counter | nodes: Map.put(nodes, raw, input), edges: [{raw, "n"}, {"n", "out"}]}
    path = Path.join(scratch_folder(), "odd.nir")
    :ok = NIR.write(path, nir)

    assert %NIR{edges: [{^raw, "n"}, _], nodes: %{^raw => _}} = read = ok!(NIR.read(path))
    assert_harmless_lines(inspect(read, pretty: true))

    assert {:ok, [%{name: ~S"in\xff\x1b", is_spike_train: true}]} =
             Graph.input_descriptors(ok!(Graph.load(context(), path)))
  end

  test "no name becomes an atom" do
    name = "name_#{System.unique_integer([:positive])}"
    graph = load_named(name)
    ok!(Graph.input_descriptors(graph))
    ok!(Graph.placement(graph))
    ok!(CixP1.profile(graph, %{name => f32([1, 2])}))
    ok!(Outline.read_binary(model(name, name, "y")))
    ok!(Vision.labels_binary(name))
    path = Path.join(scratch_folder(), "named.nir")
    :ok = NIR.write(path, %NIR{nodes: %{name => %NIR.Node{type: name}}}, validate: false)
    ok!(NIR.read(path))

    for text <- [name, name <> "!"],
        do: assert_raise(ArgumentError, fn -> String.to_existing_atom(text) end)
  end

  test "a long name crosses whole, both ways" do
    name = String.duplicate("long", 25_000)
    graph = load_named(name)
    assert ok!(Graph.input_descriptor(graph, 0)).name == name
    assert CixP1.run(graph, %{name => f32([-1, 2])}) == {:ok, [f32([0, 2])]}
  end
end
