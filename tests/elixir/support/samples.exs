defmodule CixP1.Samples do
  @moduledoc "Small valid arguments, which several tests start from."

  import CixP1.Case

  alias CixP1.{Builder, Generator, Graph, Job, NIR, Tensor, Typespec, Vision}
  alias CixP1.NIR.Node

  def matrix, do: Tensor.from_list([[1]], :f32)
  def addend, do: Tensor.from_list([1, 2, 3, 4], :f32)
  def quantized, do: %{data_type: :u8, shape: [1], scale: 0.5, zero_point: 1}

  def by_axis,
    do: %{data_type: :s8, shape: [1], axis: 0, axis_scales: [0.5], axis_zero_points: [0]}

  def picture, do: %{data_type: :u8, shape: [1, 3, 5, 3], scale: 0.5, zero_point: 1}

  def frame do
    %{data: <<0::96>>, width: 2, height: 4, stride: 2, chroma_offset: 8}
    |> Map.merge(%{format: "nv12", color: "bt709"})
  end

  def transform, do: elem(ok!(Vision.prepare(frame(), picture())), 1)

  @doc "The outputs of an SSD with one anchor and no post-processing."
  def boxes, do: [Tensor.from_list([[[0, 0, 0, 0]]], :f32), <<0, 0, 255>>]

  def box_descriptors do
    [%{data_type: :f32}, %{data_type: :u8, shape: [1, 1, 3], scale: 1 / 255}]
  end

  @doc "A job of `add.tflite` that has outputs and a profile."
  def finished_job do
    job = ok!(Job.new(load("add"), profile: true))
    :ok = Job.load_inputs(job, [addend(), addend()])
    :ok = Job.infer(job, timeout_ms: :infinity)
    job
  end

  def decoder(options \\ []),
    do: ok!(Graph.load(context(threads: 1), fixture("decoder_with_encoder.onnx"), options))

  def encoded, do: Tensor.from_list([[[1]]], :f32)
  def cache, do: Tensor.from_list([[[[1]]]], :f32)
  def job_with_cache, do: ok!(Job.new(decoder(state: %{"past_key_values" => "present"})))

  def generator do
    tap(ok!(Generator.new(decoder())), fn generator ->
      :ok = Generator.set_input(generator, "encoder_hidden_states", encoded())
    end)
  end

  @doc "A builder with the input 0, and the result 1 that nothing writes yet."
  def builder do
    builder = ok!(Builder.new())
    0 = ok!(Builder.input(builder, Typespec.tensor(:f32, {1})))
    1 = ok!(Builder.tensor(builder))
    builder
  end

  def finished_builder, do: tap(builder(), &(:ok = Builder.add(&1, :relu, [0], [1])))

  @doc "A NIR graph that counts spikes."
  def counter do
    %NIR{
      nodes: %{
        "in" => %Node{type: "Input", fields: %{"shape" => [1]}},
        "n" => %Node{type: "IF", fields: %{"r" => 1, "v_threshold" => 2.5}},
        "out" => %Node{type: "Output", fields: %{"shape" => [1]}}
      },
      edges: [{"in", "n"}, {"n", "out"}]
    }
  end

  @doc "The least that can be saved, since each saving starts a process."
  def blank, do: %NIR{version: nil}
end
