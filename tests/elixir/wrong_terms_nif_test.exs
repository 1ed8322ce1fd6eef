defmodule CixP1.WrongTermsNifTest do
  # A wrong term may pass for the path of a file to write, so this changes the VM's directory.
  use CixP1.Case, async: false

  import CixP1.Samples

  alias CixP1.NIR.Tree
  alias CixP1.WrongTerms

  @moduletag timeout: 600_000

  setup do: enter_scratch_folder()

  # A call that works for each native function. Those that change a handle have one of their own.
  defp good_calls do
    %{resource: context} = context(threads: 1)
    path = fixture("add.tflite")
    graph = ok!(Nif.graph_load(context, path))
    inputs = [addend(), addend().data]
    request = {make_ref(), 10 ** 11, :wait, self()}
    typespec = matrix().typespec
    floats = %{name: "x", data_type: :f32, shape: [1]}
    {network, blank} = {ok!(Tree.from_graph(counter())), ok!(Tree.from_graph(blank()))}
    :ok = Nif.nir_write(blank, "blank.nir", true)
    scores = %{outputs: [<<1>>], descriptors: [quantized()], labels: ["one"]}
    ssd = %{outputs: boxes(), descriptors: box_descriptors(), anchors: [{0, 0, 1, 1}]}
    segmenter = ok!(Nif.graph_load(context, fixture("segmenter.onnx")))
    predicting = %{frame: frame(), labels: ["a", "b"], timeout_ns: 10 ** 11}
    limit = [{"memory_limit", "100000000"}]
    started = generator().resource

    [
      close: [ok!(Nif.builder_new())],
      binary_readable_in_place: ["bytes"],
      binary_same_memory: ["bytes", "others"],
      binary_copy: ["bytes"],
      typespec_byte_size: [typespec],
      tensor_quantize: [Map.put(quantized(), :raw_scale, 2.0), matrix().data],
      tensor_dequantize: [by_axis(), <<1>>, 1],
      context_new: [[{"threads", "1"}]],
      device_list: [[]],
      device_check: [context, path, limit],
      context_info: [context],
      graph_load: [context, path],
      graph_load: [context, path, limit],
      graph_load_binary: [context, File.read!(path), [{"outputs", "sum"}]],
      graph_info: [graph],
      graph_placement: [graph],
      graph_tensor_count: [graph, 0],
      graph_tensor_descriptor: [graph, 1, 0],
      graph_memory: [graph],
      graph_trim: [graph],
      graph_plan: [graph, [{"shapes", "a=4"}]],
      outline_read: [context, path, limit],
      outline_read_binary: [context, File.read!(path), limit],
      find_inputs: [graph, ["b", "a"]],
      run_start: [graph, inputs, false, true, request],
      job_new: [graph, false, false],
      job_output: [finished_job().resource, "sum"],
      job_outputs: [finished_job().resource],
      job_note_input: [finished_job().resource, 0, "note"],
      job_output_notes: [finished_job().resource],
      job_profile: [finished_job().resource],
      job_reset: [finished_job().resource],
      job_get_states: [job_with_cache().resource],
      job_set_states: [job_with_cache().resource, [cache()]],
      job_rewind: [job_with_cache().resource, 0],
      generator_new: [decoder().resource, [{"context_length", "9"}]],
      generator_set_input: [generator().resource, "encoder_hidden_states", encoded()],
      generator_start: [generator().resource, [1], nil, [{"stop", "9"}], 10 ** 11],
      generator_next: [started, ok!(Nif.generator_start(started, [1], nil, [], nil))],
      generator_tokens: [generator().resource],
      generator_rewind: [generator().resource, 0],
      generator_cancel: [generator().resource],
      job_state: [finished_job().resource],
      job_cancel: [finished_job().resource],
      job_load_input: [finished_job().resource, 0, addend()],
      job_load_inputs: [finished_job().resource, inputs],
      job_submit: [finished_job().resource, request],
      builder_add: [builder().resource, "softmax", [0], [1], [{"beta", "1"}]],
      builder_describe: [finished_builder().resource, 1],
      builder_build: [finished_builder().resource, context, [1], limit],
      builder_input: [builder().resource, by_axis()],
      builder_constant: [builder().resource, floats, matrix().data],
      builder_tensor: [builder().resource, quantized()],
      nir_read: ["blank.nir", limit],
      nir_read_binary: [File.read!("blank.nir"), limit],
      nir_write: [blank, "copy.nir", true],
      nir_equal: [blank, blank],
      nir_build: [context, network, [{"dt", "0.1"}]],
      compute_run: [context, :gemm, matrix(), matrix()],
      compute_operations: [:gemm, typespec, typespec],
      cost_estimate: [1, true, 1.0, 1.0],
      vision_prepare: [context, [frame()], picture(), [{"fit", "crop"}]],
      vision_top_k: [scores, 5, [{"activation", "none"}]],
      vision_decode: [ssd, transform(), [{"iou", "0.5"}]],
      vision_predict: [segmenter, predicting, [{"iou", "0.5"}]],
      vision_predict_on_device: [segmenter, predicting, []],
      metadata_from_descriptor: [%{vision: "task\0detect\0here\0"}],
      metadata_read: [path, false],
      metadata_read_binary: ["one\ntwo", true]
    ]
  end

  # A run is waited for, or its job would refuse the next call for being busy.
  defp call(name, arguments) do
    result = apply(Nif, name, arguments)

    if name in [:run_start, :job_submit] and not match?({:error, _}, result) do
      tag = elem(List.last(arguments), 0)
      assert_receive {^tag, reply}
      reply
    else
      result
    end
  end

  defp outcome(name, arguments), do: WrongTerms.outcome(fn -> call(name, arguments) end)

  test "there is a call that works for every function that takes a term" do
    calls = good_calls()
    functions = for {name, arity} <- Nif.__info__(:functions), arity > 0, do: {name, arity}
    assert Enum.sort(for {name, good} <- calls, do: {name, length(good)}) == Enum.sort(functions)

    for {name, good} <- calls do
      result = call(name, good)
      assert result == :ok or match?({:ok, _}, result), "#{name} gave #{inspect(result)}"
    end
  end

  test "a term of the wrong kind raises, however deep in an argument" do
    alien = WrongTerms.alien()

    faults =
      for {name, good} <- good_calls(),
          {path, put} <- WrongTerms.places(good),
          wrong <- alien,
          put.(wrong) != good,
          outcome = outcome(name, put.(wrong)),
          outcome != {:raised, ArgumentError},
          do: WrongTerms.brief({name, path, wrong, outcome})

    assert faults == [], Enum.join(faults, "\n")
  end

  test "a wrong value gives a result, a worded error or an ArgumentError" do
    values = WrongTerms.odd()

    faults =
      for {name, good} <- good_calls(),
          wrong = values ++ Enum.map(WrongTerms.handles(), & &1.resource),
          {path, arguments} <- WrongTerms.spoil(good, wrong),
          outcome = outcome(name, arguments),
          outcome not in [:returned, :refused, {:raised, ArgumentError}],
          do: WrongTerms.brief({name, path, outcome})

    assert faults == [], Enum.join(faults, "\n")
    assert CixP1.run(load("block"), [block_bytes("input")]) == {:ok, [block_bytes("output")]}
  end

  test "a handle of another kind raises, and a closed one is an error" do
    {open, closed} = WrongTerms.handles() |> Enum.map(& &1.resource) |> Enum.split(5)
    strangers = [make_ref(), :atomics.new(1, [])]
    for_any_job = [:job_state, :job_cancel, :generator_cancel]

    for {name, good} <- good_calls(),
        {handle, place} <- Enum.with_index(good),
        is_reference(handle) do
      with_each = fn terms ->
        Enum.map(terms, &outcome(name, List.replace_at(good, place, &1)))
      end

      kinds_taken = Map.get(%{close: 5, find_inputs: 2}, name, 1)
      expected = if name in [:close | for_any_job], do: :returned, else: :refused
      raised = {:raised, ArgumentError}

      assert with_each.(strangers) == [raised, raised], "#{name}"

      assert Enum.reject(with_each.(closed), &(&1 == raised)) ==
               List.duplicate(expected, kinds_taken),
             "#{name}"

      assert Enum.count(with_each.(open), &(&1 == raised)) == 5 - kinds_taken, "#{name}"
    end

    assert_raise ArgumentError, "expected a graph, got another reference", fn ->
      Nif.graph_info(context().resource)
    end
  end
end
