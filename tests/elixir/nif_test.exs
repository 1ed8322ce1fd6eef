defmodule CixP1.NifTest do
  use CixP1.Case

  # A call that works for each native function. The tests then spoil one argument at a time.
  defp good_calls do
    %{resource: context} = context(threads: 1)
    path = fixture("block.tflite")
    graph = ok!(Nif.graph_load(context, path))
    input = Tensor.new(block_bytes("input"), :u8, {1, 9, 7, 8})
    job = ok!(Nif.job_new(graph, false, true))
    :ok = Nif.job_load_input(job, 0, input)
    :ok = Job.infer(%Job{resource: job, graph: nil})
    spare_job = ok!(Nif.job_new(graph, false, false))
    matrix = Tensor.from_list([[1]], :f32)
    floats = %{data_type: :f32, shape: [1]}
    bytes = %{data_type: :u8, shape: [1], scale: 0.5, zero_point: 1}
    builder = ok!(Nif.builder_new())
    x = ok!(Nif.builder_input(builder, floats))
    y = ok!(Nif.builder_tensor(builder, %{}))
    request = {make_ref(), nil, :wait}
    network = Path.join(root(), "examples/nir_sample.nir")
    tree = ok!(Nif.nir_read(network, []))
    frame = %{data: <<0::96>>, width: 2, height: 4, format: "nv12", stride: 2, chroma_offset: 8}
    picture = %{data_type: :u8, shape: [1, 3, 5, 3], scale: 0.5, zero_point: 1}
    {_tensor, transform} = ok!(Nif.vision_prepare(context, frame, picture, []))
    scores = %{outputs: [<<1>>], descriptors: [bytes], labels: ["one"], limit: 5}
    grid = %{data_type: :u8, shape: [1, 5, 6], scale: 0.01, zero_point: 0}
    boxes = %{scores | outputs: [:binary.copy(<<50>>, 30)], descriptors: [grid]}

    [
      close: [ok!(Nif.builder_new())],
      binary_readable_in_place: ["bytes"],
      binary_copy: ["bytes"],
      typespec_byte_size: [matrix.typespec],
      tensor_quantize: [bytes, matrix.data],
      tensor_dequantize: [bytes, <<1>>, 1],
      context_new: [[{"threads", "1"}]],
      device_list: [[{"environment", "NAME=value"}]],
      context_info: [context],
      graph_load: [context, path],
      graph_load: [context, path, []],
      graph_load_binary: [context, File.read!(path), []],
      graph_info: [graph],
      graph_placement: [graph],
      graph_tensor_count: [graph, 0],
      graph_tensor_descriptor: [graph, 1, 0],
      graph_memory: [graph],
      graph_trim: [graph],
      graph_plan: [graph, []],
      find_input: [graph, "input"],
      run_start: [graph, [input], false, true, request],
      job_new: [graph, false, false],
      job_output: [job, 0],
      job_outputs: [job],
      job_profile: [job],
      job_reset: [job],
      job_state: [job],
      job_cancel: [job],
      job_load_input: [spare_job, 0, input],
      job_load_inputs: [spare_job, [input]],
      job_submit: [spare_job, request],
      builder_add: [builder, "relu", [x], [y], []],
      builder_describe: [builder, y],
      builder_build: [builder, context, [y], []],
      builder_input: [builder, bytes],
      builder_constant: [builder, floats, matrix.data],
      builder_tensor: [builder, floats],
      nir_read: [network, []],
      nir_read_binary: [File.read!(network), []],
      nir_write: [tree, Path.join(scratch_folder(), "copy.nir"), true],
      nir_equal: [tree, tree],
      nir_build: [context, tree, []],
      compute_run: [context, :gemm, matrix, matrix],
      compute_describe: [:gemm, matrix.typespec, matrix.typespec],
      cost_estimate: [1, 1.0, 1.0],
      vision_prepare: [context, frame, picture, [{"fit", "crop"}]],
      vision_top_k: [scores, []],
      vision_detect: [Map.put(boxes, :anchors, [{0, 0, 1, 1}]), transform, []],
      metadata_read: [path, false],
      metadata_read_binary: ["one\ntwo", true]
    ]
  end

  test "every native function raises for a wrong term in any place" do
    calls = good_calls()
    with_arguments = for {name, arity} <- Nif.__info__(:functions), arity > 0, do: {name, arity}
    assert with_arguments -- for({name, good} <- calls, do: {name, length(good)}) == [ok!: 1]

    for {name, good} <- calls do
      for place <- 0..(length(good) - 1),
          wrong <- [self(), :ünknown, :未知, {}, <<1::1>>, [1 | 2], &abs/1, make_ref()] do
        assert_raise ArgumentError, ~r/^expected .*, got /, fn ->
          apply(Nif, name, List.replace_at(good, place, wrong))
        end
      end

      result = apply(Nif, name, good)
      assert result == :ok or match?({:ok, _}, result), "#{name} gave #{inspect(result)}"
    end
  end

  test "only a binary that starts inside a byte is copied before a run" do
    bytes = :binary.copy(<<1>>, 100_000)

    for {offset, kept} <- [{0, 100_000}, {8, 100_000}, {3, 5000}] do
      <<_::size(offset), part::binary-5000, _::bitstring>> = bytes
      assert {:ok, ^part = prepared} = CixP1.Inputs.prepare(part, 0)
      assert :binary.referenced_byte_size(prepared) == kept
    end
  end

  test "a handle of another kind is a wrong term" do
    assert_raise ArgumentError, "expected a graph, got another reference", fn ->
      Nif.graph_info(context().resource)
    end

    assert_raise ArgumentError, fn -> Nif.close(:atomics.new(1, [])) end
  end

  test "odd values, however deep in an argument, give a result or raise" do
    :rand.seed(:exsss, 2)

    odd = [
      nil,
      -1,
      0,
      255,
      2 ** 31,
      2 ** 62,
      2 ** 70,
      1.0e308,
      "",
      <<255, 0>>,
      [],
      [nil],
      %{},
      {nil},
      :token
    ]

    for _round <- 1..40, {name, good} <- good_calls() do
      try do
        case apply(Nif, name, spoil_one(good, odd)) do
          {:error, message} -> assert String.valid?(message) and not (message =~ ~r/^internal/)
          result -> assert result == :ok or match?({:ok, _}, result)
        end
      rescue
        ArgumentError -> :ok
      end
    end
  end

  test "handles and runs survive reloading the module, with or without a purge" do
    graph = load("block")
    endless = load("endless")

    for reload <- [&upgrade/0, &replace/0, &upgrade/0, &replace/0] do
      run = ok!(CixP1.async(endless, [forever()], timeout_ms: :infinity))
      caller = spawn_waiting(fn -> CixP1.run(endless, [forever()], timeout_ms: :infinity) end)
      assert reload.() == {:module, Nif}

      Process.exit(caller, :kill)
      assert CixP1.cancel(run) == :ok
      eventually(fn -> ok!(Graph.memory(endless)).arenas == 0 end)

      for graph <- [graph, load("block", context: graph.context)] do
        assert CixP1.run(graph, [block_bytes("input")]) == {:ok, [block_bytes("output")]}
      end

      :erlang.garbage_collect()
    end
  end

  defp upgrade do
    :code.purge(Nif)
    :code.load_file(Nif)
  end

  defp replace do
    :code.purge(Nif)
    :code.delete(Nif)
    upgrade()
  end

  defp spoil_one(items, odd) do
    List.update_at(items, :rand.uniform(length(items)) - 1, &spoil(&1, odd))
  end

  defp spoil(term, odd) do
    cond do
      :rand.uniform(4) == 1 or term in [[], {}] -> Enum.random(odd)
      is_list(term) -> spoil_one(term, odd)
      is_tuple(term) -> term |> Tuple.to_list() |> spoil_one(odd) |> List.to_tuple()
      is_map(term) -> Map.update!(term, Enum.random(Map.keys(term)), &spoil(&1, odd))
      true -> Enum.random(odd)
    end
  end
end
