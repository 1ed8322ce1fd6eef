defmodule CixP1.Serving do
  @moduledoc """
  A graph as an `Nx.Serving`, which gathers requests into batches.

      serving = CixP1.Serving.new(graph)
      children = [{Nx.Serving, serving: serving, name: Classifier, batch_size: 8}]
      scores = Nx.Serving.batched_run(Classifier, Nx.Batch.stack([image]))

  An entry of a batch is a tensor, a tuple of them in the model's order, or a map by name. The result
  is a tensor, or a tuple if the model has several outputs. The first axis of each is the batch. If
  the model fixes its size, a batch runs in parts of that size, and the last is filled with zeros.
  """

  alias CixP1.{Errors, Graph, Optional, Options, Tensor}

  @typep state :: %{graph: Graph.t(), size: pos_integer() | nil, options: keyword()}

  @doc "Takes `:quantize` and `:timeout_ms` as `CixP1.run/3` does. A run that fails raises."
  @spec new(Graph.t(), quantize: boolean(), timeout_ms: CixP1.timeout_ms()) :: struct()
  def new(%Graph{} = graph, options \\ []) do
    _settings = Errors.unwrap!(Options.take(options, [:quantize, :timeout_ms]))
    size = batch_size(Errors.unwrap!(Graph.input_descriptors(graph)))
    Optional.module!(Nx.Serving).new(__MODULE__, %{graph: graph, size: size, options: options})
  end

  @doc false
  @spec init(atom(), state(), list()) :: {:ok, state()}
  def init(_type, state, _partitions), do: {:ok, state}

  @doc false
  @spec handle_batch(struct(), non_neg_integer(), state()) ::
          {:execute, function(), state()}
  def handle_batch(batch, _partition, state),
    do: {:execute, fn -> {execute(batch, state), :ok} end, state}

  defp batch_size(inputs) do
    case inputs
         |> Enum.map(&Enum.take(&1.shape || [nil], 1))
         |> Enum.uniq()
         |> List.delete([nil]) do
      [] ->
        nil

      [[size]] ->
        size

      _others ->
        raise ArgumentError,
              "invalid argument: the graph's inputs have no first axis in common, to be the batch"
    end
  end

  defp execute(batch, state) do
    materialize = fn _template, make, nil -> {make.(), nil} end
    {entries, nil} = Optional.module!(Nx.LazyContainer).traverse(batch, nil, materialize)
    inputs = each_input(entries, &CixP1.Nx.from_nx/1)
    size = state.size || batch.size + batch.pad

    outputs =
      for(
        first <- 0..(batch.size - 1)//size,
        do: run(each_input(inputs, &rows(&1, first, size)), size, state)
      )
      |> Enum.zip_with(&(&1 |> join() |> rows(0, batch.size) |> CixP1.Nx.to_nx()))

    with {only} <- List.to_tuple(outputs), do: only
  end

  defp each_input(list, function) when is_list(list), do: Enum.map(list, function)

  defp each_input(tuple, function) when is_tuple(tuple),
    do: each_input(Tuple.to_list(tuple), function)

  defp each_input(tensor, function) when is_struct(tensor), do: [function.(tensor)]

  defp each_input(map, function),
    do: Map.new(map, fn {name, tensor} -> {name, function.(tensor)} end)

  defp run(inputs, size, state) do
    case CixP1.run(state.graph, inputs, [as: :tensor] ++ state.options) do
      {:ok, outputs} -> Enum.map(outputs, &batched(&1, size))
      {:error, message} -> raise message
    end
  end

  defp batched(%{typespec: %{shape: shape}} = output, size) when elem(shape, 0) == size,
    do: output

  defp batched(output, size),
    do:
      raise(
        "unsupported: an output is #{output.typespec}, whose first axis is not the batch of #{size}"
      )

  defp rows(%{typespec: %{type: {_kind, bits}} = typespec}, _first, _count) when bits < 8,
    do:
      raise(
        "unsupported: a serving cannot split #{typespec}, whose elements are narrower than a byte"
      )

  # Those past the tensor's end are zeros.
  defp rows(%{data: data, typespec: %{type: type, shape: shape}}, first, count) do
    row = div(byte_size(data), elem(shape, 0))
    present = min(count, elem(shape, 0) - first)
    data = binary_part(data, first * row, present * row)

    filled =
      if present == count,
        do: data,
        else: <<data::binary, 0::size((count - present) * row)-unit(8)>>

    Tensor.new(filled, type, put_elem(shape, 0, count))
  end

  defp join([only]), do: only

  defp join([%{typespec: %{type: type, shape: shape}} | _] = parts),
    do: Tensor.new(IO.iodata_to_binary(Enum.map(parts, & &1.data)), type, put_elem(shape, 0, nil))
end
