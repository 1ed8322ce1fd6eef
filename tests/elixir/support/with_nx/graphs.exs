defmodule CixP1.WithNx.GraphsTest do
  use CixP1.Case

  alias CixP1.{Server, Serving, Vision}

  defp one_operator(type, shape, op, options \\ []) do
    builder = ok!(Builder.new())
    x = ok!(Builder.input(builder, Typespec.tensor(type, shape), name: "x"))
    ok!(Builder.build(builder, context(), [ok!(Builder.op(builder, op, [x], options))]))
  end

  test "runs, jobs and servers take Nx tensors, and give back their vectorized axes" do
    graph = one_operator(:f32, {2, 2}, :relu)
    x = Nx.f32([[1, -2], [-3, 4]])
    assert CixP1.run(graph, [x], as: :nx) == {:ok, [Nx.max(x, 0)]}
    vectorized = Nx.vectorize(x, :sample)
    assert CixP1.run(graph, %{x: vectorized}, as: :nx) == {:ok, [Nx.max(vectorized, 0)]}
    server = start_supervised!({Server, model: fn _context -> {:ok, graph} end})

    assert {:ok, {[y], [_descriptor]}} =
             Server.run(server, [vectorized], as: :nx, descriptors: true)

    assert y == Nx.max(vectorized, 0)

    job = ok!(Job.new(graph))
    :ok = Job.load_input(job, :x, x)
    :ok = Job.infer(job)
    assert Job.get_outputs(job, as: :nx) == {:ok, [Nx.max(x, 0)]}

    # Outputs have the axes of the inputs that they came from.
    for load <- [
          &Job.load_input(job, 0, &1),
          &Job.load_inputs(job, [&1]),
          &Job.load_inputs(job, %{x: &1})
        ] do
      :ok = load.(vectorized)
      :ok = Job.infer(job)
      :ok = load.(x)
      assert Job.get_outputs(job, as: :nx) == {:ok, [y]}
      assert Job.get_output(job, 0, as: :nx) == {:ok, y}
      :ok = Job.infer(job)
      assert Job.get_outputs(job, as: :nx) == {:ok, [Nx.max(x, 0)]}
    end

    assert CixP1.await(ok!(CixP1.async(graph, [vectorized], as: :nx))) == {:ok, [y]}
  end

  test "different vectorized axes and empty outputs are errors, also from a server" do
    graph = ok!(Graph.load(context(), fixture("signatures.tflite"), signature: "combine"))
    server = start_supervised!({Server, model: fn _context -> {:ok, graph} end})
    crossed = for name <- [:p, :q], do: Nx.vectorize(Nx.iota({2, 3}, type: :f32), name)
    empty = Tensor.new("", :f32, {0, 3})

    for run <- [&CixP1.run(graph, &1, as: :nx), &Server.run(server, &1, as: :nx)] do
      assert_error(run.(crossed), "invalid input", ["[p: 2] and [q: 2]"])
      assert_error(run.([empty, empty]), "unsupported", ["empty"])
    end
  end

  test "a mask feeds a pred input, and other bytes do not" do
    graph = one_operator(:pred, {2}, :reshape, shape: [2])
    assert CixP1.run(graph, [Nx.greater(Nx.s32([1, -1]), 0)], as: :nx) == {:ok, [Nx.u8([1, 0])]}
    assert_error(CixP1.run(graph, [Nx.u8([2, 0])]), "invalid input", ["pred"])
  end

  test "dequantize gives the same within a compiled function, and keeps names and axes" do
    stored = Nx.tensor([[10, 12, 14], [16, 18, 255]], type: :u8, names: [:row, :class])

    by_axis = %{
      data_type: :u8,
      shape: [2, 3],
      axis: 1,
      axis_scales: [0.1, 2.0, 3.0],
      axis_zero_points: [0, 1, 200]
    }

    for descriptor <- [
          %{data_type: :u8, scale: 0.3, zero_point: 11},
          %{data_type: :u8, scale: 0.0},
          by_axis
        ],
        x <- [stored, Nx.vectorize(stored, :row), Nx.flatten(stored)] do
      real = CixP1.Nx.dequantize(x, descriptor)
      assert {real.names, real.vectorized_axes} == {x.names, x.vectorized_axes}

      compiled = Nx.Defn.jit(&CixP1.Nx.dequantize(&1, descriptor), compiler: CixP1.Compiler)
      assert compiled.(x) == real
    end
  end

  test "the vision calls take and give Nx tensors" do
    graph = ok!(Graph.load(context(), fixture("segmenter.onnx")))
    picture = Nx.broadcast(Nx.u8([255, 0, 0]), {48, 64, 3})

    assert %{detections: [%{mask: %{pixels: %Nx.Tensor{}}} | _]} =
             answer = ok!(Vision.predict(graph, picture, as: :nx))

    assert {%Nx.Tensor{} = input, transform} = ok!(Vision.prepare(picture, graph, as: :nx))

    assert Vision.decode(ok!(CixP1.run(graph, [input], as: :nx)), graph, transform, as: :nx) ==
             {:ok, answer}

    assert_error(Vision.predict(graph, Nx.as_type(picture, :f32)), "invalid input", ["u8[height"])
  end

  test "a serving batches for a graph whose batch is fixed, or is not" do
    x = Nx.subtract(Nx.iota({5, 3}, type: :f32), 7)

    for size <- [1, 2, 8, nil] do
      serving = Serving.new(one_operator(:f32, {size, 3}, :relu))
      assert Nx.Serving.run(serving, Nx.Batch.concatenate([x])) == Nx.max(x, 0)

      start_supervised!(
        {Nx.Serving, serving: serving, name: Rectifier, batch_size: 4, batch_timeout: 5},
        id: size
      )

      ask = &Nx.Serving.batched_run(Rectifier, Nx.Batch.stack([%{x: x[&1]}]))

      assert 0..4 |> Task.async_stream(ask) |> Enum.map(&ok!/1) |> Nx.concatenate() ==
               Nx.max(x, 0)

      stop_supervised!(size)
    end

    serving =
      Serving.new(ok!(Graph.load(context(), fixture("signatures.tflite"), signature: "combine")))

    assert Nx.Serving.run(serving, Nx.Batch.concatenate([{x, x}])) ==
             {Nx.subtract(x, x), Nx.multiply(x, x)}
  end
end
