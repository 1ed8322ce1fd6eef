defmodule CixP1.RecordingsTest do
  use CixP1.Case, async: true

  @moduletag :recordings
  @moduletag skip: skip_without_shared_data()
  @moduletag timeout: 600_000

  models = if shared("models"), do: Path.wildcard(shared("models/*/model.*")), else: []

  # Public, since without the shared folder no test calls it.
  def assert_recorded(graph, folder) do
    inputs = CixP1.Recording.tensors(folder, "input")
    expected = CixP1.Recording.tensors(folder, "output")
    tolerances = CixP1.Recording.tolerances(folder)
    outputs = ok!(CixP1.run(graph, inputs, as: :tensor, timeout_ms: :infinity))
    %{threads: threads} = ok!(Context.info(graph.context))
    Graph.close(graph)

    assert Enum.map(outputs, & &1.typespec) == Enum.map(expected, & &1.typespec)
    assert length(tolerances) == length(outputs)

    for {{got, want, tolerance}, index} <-
          Enum.with_index(Enum.zip([outputs, expected, tolerances])) do
      error = CixP1.Recording.largest_error(got, want)
      assert error <= tolerance, "output #{index} at #{threads} threads is off by #{error}"
    end
  end

  test "the shared folder holds models" do
    assert Path.wildcard(shared("models/*/model.*")) != []
  end

  for model <- models, folder = Path.dirname(model), isa <- Context.isas() do
    @tag folder: folder, path: model, isa: isa, model: Path.basename(folder)
    test "#{Path.basename(folder)} on #{isa}", %{folder: folder, path: path, isa: isa} do
      for threads <- 1..3,
          do: assert_recorded(ok!(Graph.load(context(isa: isa, threads: threads), path)), folder)
    end
  end

  # ./dev test vendors names each release of the library in turn.
  if System.get_env("NPU_ORT_LIBRARY") do
    for model <- models, Path.extname(model) == ".onnx", folder = Path.dirname(model) do
      @tag :ort
      test "#{Path.basename(folder)} through ONNX Runtime" do
        graph = ok!(Graph.load(context(), unquote(model), device: "ort:cpu"))
        assert graph.device == "ort"
        assert_recorded(graph, unquote(folder))
      end
    end
  end

  test "silero_vad streams through a job that carries its state" do
    folder = shared("models/silero_vad")
    path = Path.join(folder, "model.onnx")
    [sound, %Tensor{data: data} = state, rate] = CixP1.Recording.tensors(folder, "input")
    plain = ok!(Graph.load(context(), path))
    job = ok!(Job.new(ok!(Graph.load(context(), path, state: %{"state" => "stateN"}))))

    Enum.reduce(1..4, %{state | data: <<0::size(bit_size(data))>>}, fn _turn, state ->
      [speech, next] = ok!(CixP1.run(plain, [sound, state, rate], as: :tensor))
      :ok = Job.load_inputs(job, [sound, rate])
      :ok = Job.infer(job)
      assert Job.get_outputs(job) == {:ok, [speech.data]}
      assert next != state
      next
    end)
  end

  test "a model compiled for an Edge TPU is refused as such" do
    result = Graph.load(context(), shared("refused/edgetpu_compiled.tflite"))
    assert_error(result, "unsupported", ["Edge TPU"])
  end
end
