defmodule CixP1.GraphTest do
  use CixP1.Case, async: true

  describe "a context" do
    test "reports its settings" do
      context = context(threads: 3, isa: :portable, queue: 7)
      assert %Context{resource: resource} = context
      assert is_reference(resource)
      assert Context.info(context) == {:ok, %{threads: 3, isa: :portable, queue: 7}}
      assert [:reference, :portable | _faster] = Context.isas()
    end

    test "refuses bad options" do
      assert_error(Context.new(treads: 2), "invalid argument", ["treads"])
      assert_error(Context.new(threads: "many"), "invalid argument", ["many"])
      assert_error(Context.new(threads: %{}), "invalid argument", [":threads", "%{}"])
      assert_error(Context.new([:threads]), "invalid argument", ["keyword list"])
      assert {:error, message} = Context.new(isa: :mmx)
      assert message =~ "mmx"
    end
  end

  test "the library has the application's version" do
    assert CixP1.version() == to_string(Application.spec(:cix_p1_tpu, :vsn))
  end

  describe "descriptors" do
    test "have the fields of the cix_p1_tpu package, a name and a shape" do
      context = context()
      path = fixture("block.tflite")
      assert {:ok, %Graph{context: ^context, path: ^path} = graph} = Graph.load(context, path)
      assert Graph.input_count(graph) == {:ok, 1}
      assert Graph.output_count(graph) == {:ok, 1}

      assert {:ok, [input]} = Graph.input_descriptors(graph)
      assert {:ok, [output]} = Graph.output_descriptors(graph)
      assert Graph.input_descriptor(graph, 0) == {:ok, input}
      assert Graph.output_descriptor(graph, 0) == {:ok, output}

      assert %{name: "input", data_type: :u8, shape: [1, 9, 7, 8], size: 504, zero_point: 121} =
               input

      assert [input.scale, output.scale] == floats(f32([0.05, 0.08]))
      assert input.real_type == :f32
      assert is_integer(input.id) and input.id != output.id
    end

    test "come in order, with scale 1 where nothing is quantized" do
      assert [%{name: "a", scale: 1.0, zero_point: 0, data_type: :f32}, %{name: "b"}] =
               ok!(Graph.input_descriptors(load("add")))
    end

    test "show a dynamic dimension as nil, until :shapes fixes it" do
      assert %{shape: [nil, 3], size: 0} = ok!(Graph.input_descriptor(load("signatures"), 0))

      for shapes <- [%{"x" => [5, 3]}, [x: {5, 3}]] do
        graph = load("signatures", shapes: shapes)
        assert %{shape: [5, 3], size: 60} = ok!(Graph.input_descriptor(graph, 0))
      end
    end

    test "keep a dimension open that :shapes gives as nil" do
      graph = load("slow", shapes: [x: [1, 5, nil, 1]])
      assert %{shape: [1, 5, nil, 1]} = ok!(Graph.input_descriptor(graph, 0))
    end

    test "refuse an index out of range" do
      graph = load("block")

      for index <- [1, -1, 2 ** 40, 2 ** 80] do
        assert_error(Graph.input_descriptor(graph, index), "invalid argument")
        assert_error(Graph.output_descriptor(graph, index), "invalid argument")
      end

      assert {:ok, _descriptor} = Graph.input_descriptor(graph, 0)
    end

    test "are open to the native calls of the cix_p1_tpu package" do
      {:ok, context} = Nif.context_new()
      {:ok, graph} = Nif.graph_load(context, fixture("block.tflite"))
      assert Nif.graph_tensor_count(graph, Nif.tensor_type_input()) == {:ok, 1}

      assert {:ok, %{name: "output"}} =
               Nif.graph_tensor_descriptor(graph, Nif.tensor_type_output(), 0)
    end
  end

  describe "loading" do
    test "takes a binary, wherever it starts" do
      model = File.read!(fixture("block.tflite"))

      for offset <- [0, 3, 8] do
        <<_::size(offset), shifted::binary>> = <<0::size(offset), model::binary>>
        assert {:ok, %Graph{path: nil} = graph} = Graph.load_binary(context(), shifted)
        assert CixP1.run(graph, [block_bytes("input")]) == {:ok, [block_bytes("output")]}
      end
    end

    test "returns inner tensors with :outputs" do
      names = ["project", "expand", "depthwise"]
      graph = load("block", outputs: names)
      assert CixP1.run(graph, [block_bytes("input")]) == {:ok, Enum.map(names, &block_bytes/1)}
    end

    test "picks a signature" do
      assert Graph.signatures(load("signatures")) == {:ok, ["affine", "combine"]}
      assert {:ok, %{device: "cpu", signature: nil, signatures: []}} = Graph.info(load("block"))

      graph = load("signatures", signature: "combine")
      assert %{signature: "combine"} = ok!(Graph.info(graph))

      assert CixP1.run(graph, %{"b" => f32([1, 2, 3]), a: f32([4, 4, 4])}) ==
               {:ok, [f32([3, 2, 1]), f32([4, 8, 12])]}
    end

    test "names what is wrong with a file, and leaves the context usable" do
      folder = scratch_folder()
      context = context()
      model = File.read!(fixture("block.tflite"))
      pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n"

      for {content, words} <- [
            {"", ["empty"]},
            {binary_part(model, 0, div(byte_size(model), 2)), []},
            {String.duplicate("not a model ", 20), []},
            {pointer, ["Git LFS"]}
          ] do
        path = Path.join(folder, "model.tflite")
        File.write!(path, content)
        assert_error(Graph.load(context, path), "invalid model", words)
        assert_error(Graph.load_binary(context, content), "invalid model", words)
      end

      assert_error(Graph.load(context, Path.join(folder, "absent")), "io", ["absent"])
      assert_error(Graph.load(context, folder), "io")
      assert {:ok, _graph} = Graph.load(context, fixture("block.tflite"))
    end

    test "does not cut a path short at a zero byte" do
      assert_error(Graph.load(context(), fixture("block.tflite\0.txt")), "invalid argument")
    end

    test "lists every unsupported operator" do
      result = Graph.load(context(), fixture("unsupported.tflite"))
      assert_error(result, "unsupported", ["FlexErf", "MysteryOp", "STABLEHLO_CBRT"])
    end

    test "refuses bad options" do
      load = &Graph.load(context(), fixture("block.tflite"), &1)
      assert_error(load.(colour: :red), "invalid argument", ["colour"])
      assert_error(load.(outputs: ["nowhere"]), "invalid argument", ["nowhere"])
      assert_error(load.(outputs: []), "invalid argument", [":outputs"])
      assert_error(load.(shapes: [1, 2]), "invalid argument", [":shapes"])
      assert_error(load.(signature: "absent"), "invalid argument", ["absent"])
    end

    test "matches no clause for a wrong struct or path" do
      for arguments <- [[%{}, "model.tflite"], [context(), ~c"model.tflite"]] do
        assert_raise FunctionClauseError, fn -> apply(Graph, :load, arguments) end
      end
    end
  end

  describe "lifetimes" do
    test "a closed handle is an error, and its children go on" do
      context = context()
      graph = load("block", context: context)
      job = ok!(Job.new(graph))

      assert Context.close(context) == :ok
      assert_error(Graph.load(context, graph.path), "invalid argument", ["context is closed"])
      assert CixP1.run(graph, [block_bytes("input")]) == {:ok, [block_bytes("output")]}

      assert Graph.close(graph) == :ok
      assert Graph.close(graph) == :ok
      assert_error(CixP1.run(graph, [block_bytes("input")]), "invalid argument", ["closed"])
      assert_error(Graph.input_descriptors(graph), "invalid argument", ["graph is closed"])

      assert Job.load_inputs(job, %{input: block_bytes("input")}) == :ok
      assert Job.infer(job) == :ok
      assert Job.get_outputs(job) == {:ok, [block_bytes("output")]}

      assert Job.close(job) == :ok
      assert_error(Job.infer(job), "invalid argument", ["job is closed"])
    end

    test "a job outlives the collection of its graph and context" do
      job = Task.await(Task.async(fn -> %{ok!(Job.new(load("block"))) | graph: nil} end))
      :ok = Job.load_input(job, 0, block_bytes("input"))
      assert Job.infer(job) == :ok
      assert Job.get_output(job, 0) == {:ok, block_bytes("output")}
    end

    test "a finished run's memory is pooled, until trim" do
      graph = load("block")
      ok!(CixP1.run(graph, [block_bytes("input")]))
      eventually(fn -> ok!(Graph.memory(graph)).arenas == 0 end)
      assert %{weights: weights, pooled: pooled} = ok!(Graph.memory(graph))
      assert weights >= 600 and pooled > 0

      assert Graph.trim(graph) == :ok
      assert Graph.memory(graph) == {:ok, %{weights: weights, arenas: 0, pooled: 0}}
    end

    test "garbage collection releases a job" do
      graph = load("block")

      {_pid, monitor} =
        spawn_monitor(fn ->
          job = ok!(Job.new(graph))
          :ok = Job.load_input(job, 0, block_bytes("input"))
          :ok = Job.infer(job)
          exit({ok!(Graph.memory(graph)).arenas, Job.reset(job)})
        end)

      assert_receive {:DOWN, ^monitor, :process, _pid, {arenas, :ok}} when arenas > 0
      eventually(fn -> ok!(Graph.memory(graph)).arenas == 0 end)
    end
  end
end
