defmodule CixP1.RecordingsTest do
  use CixP1.Case, async: true

  @moduletag :recordings
  @moduletag skip: skip_without_shared_data()
  @moduletag timeout: 600_000

  models = if shared("models"), do: Path.wildcard(shared("models/*/model.tflite")), else: []

  test "the shared folder holds models" do
    assert Path.wildcard(shared("models/*/model.tflite")) != []
  end

  for model <- models, folder = Path.dirname(model), isa <- Context.isas() do
    @tag folder: folder, isa: isa, model: Path.basename(folder)
    test "#{Path.basename(folder)} on #{isa}", %{folder: folder, isa: isa} do
      inputs = CixP1.Recording.tensors(folder, "input")
      expected = CixP1.Recording.tensors(folder, "output")
      tolerances = CixP1.Recording.tolerances(folder)

      for threads <- 1..3 do
        context = context(isa: isa, threads: threads)
        graph = ok!(Graph.load(context, Path.join(folder, "model.tflite")))
        outputs = ok!(CixP1.run(graph, inputs, as: :tensor, timeout_ms: :infinity))
        Graph.close(graph)

        assert Enum.map(outputs, & &1.typespec) == Enum.map(expected, & &1.typespec)
        assert length(tolerances) == length(outputs)

        for {{got, want, tolerance}, index} <-
              Enum.with_index(Enum.zip([outputs, expected, tolerances])) do
          error = CixP1.Recording.largest_error(got, want)
          assert error <= tolerance, "output #{index} at #{threads} threads is off by #{error}"
        end
      end
    end
  end

  test "a model compiled for an Edge TPU is refused as such" do
    result = Graph.load(context(), shared("refused/edgetpu_compiled.tflite"))
    assert_error(result, "unsupported", ["Edge TPU"])
  end
end
