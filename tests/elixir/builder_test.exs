defmodule CixP1.BuilderTest do
  use CixP1.Case, async: true

  setup do: %{builder: ok!(Builder.new())}

  test "a uint8 MobileNet block equals the same block from a file", %{builder: builder} do
    tensors = block_tensors()

    constant = fn name ->
      {typespec, options} = tensors[name]
      ok!(Builder.constant(builder, Tensor.new(block_bytes(name), typespec), options))
    end

    layer = fn op, name, x, attributes ->
      inputs = [x, constant.(name <> "_weights"), constant.(name <> "_bias")]
      ok!(Builder.op(builder, op, inputs, attributes ++ elem(tensors[name], 1)))
    end

    {typespec, options} = tensors["input"]
    x = ok!(Builder.input(builder, typespec, options))
    y = layer.(:conv2d, "expand", x, activation: :relu6)
    depthwise = [padding: :same, stride: {1, 1}, activation: :relu6]
    y = layer.(:depthwise_conv2d, "depthwise", y, depthwise)
    y = layer.(:conv2d, "project", y, [])
    y = ok!(Builder.op(builder, :add, [x, y], elem(tensors["output"], 1)))
    built = ok!(Builder.build(builder, context(), [y]))
    Builder.close(builder)

    assert CixP1.run(built, [block_bytes("input")]) == {:ok, [block_bytes("output")]}

    loaded = load("block")
    :rand.seed(:exsss, 4)

    for _ <- 1..10, input = :rand.bytes(504) do
      assert ok!(CixP1.run(built, [input], as: :tensor)) ==
               ok!(CixP1.run(loaded, [input], as: :tensor))
    end
  end

  test "a float layer takes any batch", %{builder: builder} do
    x = ok!(Builder.input(builder, Typespec.tensor(:f32, {nil, 3}), name: "x"))
    w = ok!(Builder.constant(builder, Tensor.from_list([[1, 2, 3]], :f32)))
    y = ok!(Builder.op(builder, :fully_connected, [x, w], activation: :relu, name: "y"))
    assert %{name: "y", data_type: :f32, shape: [nil, 1]} = ok!(Builder.describe(builder, y))

    graph = ok!(Builder.build(builder, context(), [y]))
    assert CixP1.run(graph, %{x: f32([1, 1, 1, -1, 0, 0])}) == {:ok, [f32([6, 0])]}
  end

  test "weights may have a scale for each channel", %{builder: builder} do
    x = ok!(Builder.input(builder, Typespec.tensor(:s8, {1, 1, 1, 1}), scale: 1))
    weights = Tensor.from_list([4, 4], Typespec.tensor(:s8, {2, 1, 1, 1}))
    w = ok!(Builder.constant(builder, weights, scale: [0.5, 0.25]))

    assert %{scale: +0.0, axis: 0, axis_scales: [0.5, 0.25], axis_zero_points: [0, 0]} =
             ok!(Builder.describe(builder, w))

    y = ok!(Builder.op(builder, :conv2d, [x, w], scale: 1))
    assert CixP1.run(ok!(Builder.build(builder, context(), [y])), [<<3>>]) == {:ok, [<<6, 3>>]}
  end

  test "a scalar is not an unknown shape", %{builder: builder} do
    x = ok!(Builder.input(builder, Typespec.tensor(:f32, {})))
    two = ok!(Builder.constant(builder, Tensor.from_list(2, :f32)))
    graph = ok!(Builder.build(builder, context(), [ok!(Builder.op(builder, :mul, [x, two]))]))
    assert CixP1.run(graph, [f32([4])], as: :tensor) == {:ok, [Tensor.from_list(8, :f32)]}
  end

  test "a mistake is reported by the call that makes it, and harms nothing", %{builder: builder} do
    a = ok!(Builder.input(builder, Typespec.tensor(:f32, {2, 3})))
    b = ok!(Builder.constant(builder, Tensor.from_list([1, 2, 3, 4], :f32)))
    declared = ok!(Builder.tensor(builder, type: :f32, shape: {3, 2}))

    for {result, words} <- [
          {Builder.op(builder, :add, [a, b]), ["[2,3]", "[4]"]},
          {Builder.add(builder, :relu, [a], [declared]), ["[2,3]", "[3,2]"]},
          {Builder.op(builder, :relu, [99]), ["99"]},
          {Builder.op(builder, :relu, [-1]), ["-1"]},
          {Builder.op(builder, :relu, [a], colour: :red), ["colour"]},
          {Builder.op(builder, :transpose, [a]), ["permutation"]},
          {Builder.tensor(builder, scales: 1), [":scales"]},
          {Builder.tensor(builder, scale: [1, 2], zero_point: [0]), ["axis_zero_points"]},
          {Builder.describe(builder, 99), ["99"]}
        ] do
      assert_error(result, "invalid argument", words)
    end

    assert {:error, message} = Builder.op(builder, :sharpen, [a], name: "y")
    assert message =~ "sharpen"
    assert :transpose in Builder.ops()

    y = ok!(Builder.op(builder, :relu, [a], name: "y"))
    assert Builder.add(builder, :transpose, [y], [declared], permutation: [1, 0]) == :ok
    graph = ok!(Builder.build(builder, context(), [declared]))
    assert CixP1.run(graph, [f32([1, 2, 3, 4, 5, -6])]) == {:ok, [f32([1, 4, 2, 5, 3, 0])]}

    Builder.close(builder)
    assert_error(Builder.tensor(builder), "invalid argument", ["builder is closed"])
  end

  test "processes may share a builder", %{builder: builder} do
    declare = fn _ -> for _ <- 1..50, do: ok!(Builder.tensor(builder)) end
    ids = 1..8 |> Task.async_stream(declare, max_concurrency: 8) |> Enum.flat_map(&ok!/1)
    assert length(Enum.uniq(ids)) == 400
  end

  defp block_tensors do
    for line <- File.stream!(fixture("block/tensors.txt")), into: %{} do
      [name, type, shape, scale, zero_point] = String.split(line)
      sizes = shape |> String.split(",") |> Enum.map(&String.to_integer/1) |> List.to_tuple()
      {scale, ""} = Float.parse(scale)
      options = [name: name, scale: scale, zero_point: String.to_integer(zero_point)]
      {name, {Typespec.tensor(String.to_atom(type), sizes), options}}
    end
  end
end
