defmodule CixP1.WrongTermsPublicTest do
  # A wrong term may pass for the path of a file to write, so this changes the VM's directory.
  use CixP1.Case, async: false

  import CixP1.Samples

  alias CixP1.{Examples, Generator, NIR, Outline, Run, Server, Surface, Vision, WrongTerms}

  @moduletag timeout: 600_000
  @allowed [:returned, :refused, {:raised, ArgumentError}, {:raised, FunctionClauseError}]

  setup do
    Process.flag(:trap_exit, true)
    :logger.set_module_level(:proc_lib, :none)
    on_exit(fn -> :logger.unset_module_level(:proc_lib) end)
    load_nx_stand_in()
    enter_scratch_folder()
    start_supervised!({Server, name: :served, model: fixture("add.tflite")})
    :ok
  end

  # A call that works for each public function, with all its arguments.
  defp good_calls do
    context = context(threads: 1)
    path = fixture("add.tflite")
    graph = load("add", context: context)
    inputs = [addend(), addend().data]
    by_name = %{"a" => addend().data, b: addend().data}
    run = [timeout_ms: 60_000, as: :tensor, quantize: false]
    {tensor, typespec} = {matrix(), matrix().typespec}
    {stack, image} = {Tensor.from_list([[[1]]], :f32), Tensor.from_list([[[[1]]]], :f32)}
    limit = [memory_limit: 100_000_000]
    server = [name: :another, model: path, load: [], context: [], concurrency: 1, queue: 1]

    annotated = %{
      counter()
      | metadata: %{"a" => "b", "c" => {:strings, [1], ["d"]}, "e" => tensor}
    }

    :ok = NIR.write("blank.nir", blank())
    File.write!("labels.txt", "one\ntwo")
    real = CixP1.Nx.to_nx(tensor)
    segmenting = ok!(Server.start_link(model: fixture("segmenter.onnx")))

    [
      {CixP1,
       run: [graph, inputs, run],
       async: [graph, by_name, run],
       await: [ok!(CixP1.async(graph, inputs)), 60_000],
       cancel: [ok!(CixP1.async(graph, inputs))],
       check: [fixture("add.tflite"), [isolated: false]],
       profile: [graph, inputs, [timeout_ms: 60_000]]},
      {Builder,
       input: [
         builder(),
         Typespec.tensor(:s8, {1}),
         [name: "x", scale: [0.5], zero_point: [0], axis: 0]
       ],
       constant: [builder(), tensor, [name: "w"]],
       tensor: [builder(), [type: :u8, shape: {1}, scale: 0.5, zero_point: 1]],
       add: [builder(), :softmax, [0], [1], [beta: 1]],
       op: [builder(), :transpose, [0], [name: "y", permutation: [0]]],
       describe: [finished_builder(), 1],
       build: [finished_builder(), context, [1], limit],
       close: [builder()]},
      {Compute,
       gemm: [tensor, tensor, [context: context]],
       batched_gemm: [stack, stack, []],
       conv1x1: [image, image, []],
       count_operations: [:gemm, tensor, typespec]},
      {Context,
       new: [[threads: 1, isa: :portable, queue: 1]], info: [context], close: [context()]},
      {Cost, estimate: [1, 1.0, 1.0], estimate: [ok!(Graph.plan(graph)), 1, nil]},
      {Examples, classify: [digits_model(), digit_input(1), 1]},
      {Generator,
       new: [decoder(), [context_length: 9]],
       generate: [generator(), [1], [stop: [9], timeout_ms: 60_000, encoder_output: encoded()]],
       set_input: [generator(), :encoder_hidden_states, encoded()],
       tokens: [generator()],
       rewind: [generator(), 0],
       cancel: [generator()],
       close: [generator()]},
      {Graph,
       [
         load: [context, path, [outputs: ["sum"], shapes: %{"a" => [4]}, environment: [a: "b"]]],
         load_binary: [context, File.read!(path), limit],
         input_descriptor: [graph, 0],
         output_descriptor: [graph, 0],
         plan: [graph, [shapes: [a: {4}]]],
         close: [load("add")]
       ] ++
         for(
           name <-
             ~w(input_count output_count input_descriptors output_descriptors state_descriptors info)a ++
               ~w(worker_pid placement signatures memory trim)a,
           do: {name, [graph]}
         )},
      {Job,
       new: [graph, [quantize: true, profile: true]],
       load_input: [finished_job(), :a, addend()],
       load_inputs: [finished_job(), by_name],
       infer: [finished_job(), [timeout_ms: 60_000]],
       get_output: [finished_job(), :sum, [as: :tensor]],
       get_outputs: [finished_job(), [as: :binary]],
       reset: [finished_job()],
       get_state: [job_with_cache(), [as: :binary]],
       set_state: [job_with_cache(), [cache()]],
       rewind: [job_with_cache(), 0],
       profile: [finished_job()],
       cancel: [finished_job()],
       close: [finished_job()]},
      {NIR,
       read: ["blank.nir", []],
       read_binary: [File.read!("blank.nir"), []],
       write: ["copy.nir", blank(), [validate: true]],
       equal?: [annotated, blank()],
       load: [context, counter(), [dt: 0.1, reset: :value]],
       walk: [%NIR{nodes: %{"inner" => blank()}}]},
      {CixP1.Nx,
       to_nx: [tensor],
       to_nx: [<<1>>, quantized()],
       from_nx: [real],
       quantize: [real, quantized()],
       dequantize: [CixP1.Nx.quantize(real, quantized()), quantized()]},
      {Outline, read: [path, [context: context]], read_binary: [File.read!(path), limit]},
      {Server,
       child_spec: [[name: :another]],
       start_link: [server],
       run: [:served, inputs, [local: true, timeout_ms: 60_000]],
       async: [:served, by_name, []],
       predict: [segmenting, frame(), [labels: ["a", "b"], local: true]],
       async_predict: [segmenting, frame(), []],
       cancel: [make_ref()],
       open_stream: [:served, [quantize: false]],
       run: [ok!(Server.open_stream(:served)), inputs, []],
       reset_stream: [ok!(Server.open_stream(:served))],
       close_stream: [ok!(Server.open_stream(:served))],
       replace: [:served, path, limit],
       info: [:served],
       nodes: [:served]},
      {Tensor,
       new: [tensor.data, typespec],
       new: [tensor.data, {:f, 32}, {nil, 1}],
       from_list: [[[1.0], [2]], :f16],
       from_list: [[{1, 2}], Typespec.tensor(:c64, {nil})],
       from_list: [[1], :s4],
       to_list: [tensor],
       to_flat_list: [tensor],
       quantize: [[1.0], quantized()],
       quantize: [tensor, quantized()],
       dequantize: [<<1>>, by_axis()]},
      {Typespec,
       tensor: [:u8, {1}],
       to_type: [typespec, :u8],
       to_shape: [typespec, {2}],
       byte_size: [typespec],
       from_descriptor: [quantized()],
       type_name: [{:u, 8}],
       nif_encode: [typespec],
       nif_decode: [{~c"u8", {1}}]},
      {Vision,
       prepare: [frame(), picture(), [fit: :crop, mean: [1, 2, 3], std: 2, context: context]],
       top_k: [<<1>>, quantized(), [k: 1, labels: ["one"], activation: :none]],
       detect: [
         boxes(),
         box_descriptors(),
         transform(),
         [anchors: [{0, 0, 1, 1}], limit: 1, iou: 0.5]
       ],
       decode: [boxes(), box_descriptors(), transform(), [anchors: [{0, 0, 1, 1}]]],
       predict: [
         ok!(Graph.load(context, fixture("segmenter.onnx"))),
         frame(),
         [labels: ["a", "b"], region: {0, 0, 1, 1}, timeout_ms: 60_000]
       ],
       describe: [ok!(Graph.load(context, fixture("segmenter.onnx")))],
       labels: ["labels.txt"],
       labels_binary: ["one\ntwo"],
       metadata: [path],
       metadata_binary: [File.read!(path)]}
    ]
  end

  defp each_call,
    do: for({module, calls} <- good_calls(), {name, good} <- calls, do: {module, name, good})

  # Ends what a call has started, and shows its result, as IEx would.
  defp call(module, name, arguments) do
    case apply(module, name, arguments) do
      {:ok, %Run{} = run} -> CixP1.await(run)
      {:ok, server} when is_pid(server) -> GenServer.stop(server)
      {:ok, ref} when is_reference(ref) -> receive do: ({^ref, result} -> result)
      {:ok, %Cost{} = cost} -> to_string(cost)
      {:ok, value} -> inspect(value, limit: 8, safe: false)
      %Tensor{} = tensor -> inspect(tensor, limit: 8, safe: false)
      stream when name == :generate -> take_one(stream)
      result -> result
    end
  end

  # A stream can only raise the message that other functions return.
  defp take_one(stream) do
    Enum.take(stream, 1)
  rescue
    error in RuntimeError -> {:error, error.message}
  end

  test "there is a call that works for every public function that takes a term" do
    calls = each_call()

    # A shorter form only fills in defaults. CixP1.Nif has its own test, and the next two
    # need the real Nx.
    for module <- Surface.modules() -- [Nif, CixP1.Compiler, CixP1.Serving],
        {name, arities} <- Enum.group_by(Surface.functions(module), &elem(&1, 0), &elem(&1, 1)),
        arity = Enum.max(arities),
        arity > 0 do
      assert Enum.any?(calls, &match?({^module, ^name, good} when length(good) == arity, &1)),
             "no call of #{inspect(module)}.#{name}/#{arity}"
    end

    for {module, name, good} <- calls do
      result = call(module, name, good)
      refute match?({:error, _}, result), "#{inspect(module)}.#{name} gave #{inspect(result)}"
    end
  end

  test "a wrong term anywhere gives a result, a worded error or one of two exceptions" do
    server = Process.whereis(:served)
    values = WrongTerms.alien() ++ WrongTerms.odd()

    faults =
      for {module, name, good} <- each_call(),
          {path, arguments} <- WrongTerms.spoil(good, values ++ WrongTerms.handles()),
          outcome = WrongTerms.outcome(fn -> call(module, name, arguments) end),
          outcome not in @allowed,
          uniq: true,
          do: WrongTerms.brief({module, name, path, outcome})

    assert faults == [], Enum.join(faults, "\n")
    assert Process.whereis(:served) == server
    assert Server.run(:served, [addend(), addend()], timeout_ms: 0) == {:ok, [f32([2, 4, 6, 8])]}
  end
end
