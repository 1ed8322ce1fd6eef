defmodule Nx.Tensor do
  @moduledoc false
  defstruct [:data, :type, :shape, names: [], vectorized_axes: []]
end

defmodule Nx do
  @moduledoc "As much of Nx as it takes to convert tensors."
  alias Nx.Tensor

  def from_binary(data, {kind, bits} = type) when kind != :pred do
    backend = %{__struct__: Nx.BinaryBackend, state: data}
    %Tensor{data: backend, type: type, shape: {div(bit_size(data), bits)}}
  end

  def tensor(values, type: type) do
    from_binary(for(value <- values, into: <<>>, do: element(value, type)), type)
  end

  def reshape(%Tensor{} = tensor, shape) do
    true = Tuple.product(shape) == Tuple.product(tensor.shape)
    %{tensor | shape: shape}
  end

  def as_type(tensor, type),
    do: tensor |> to_flat_list() |> tensor(type: type) |> reshape(tensor.shape)

  def subtract(tensor, number), do: map(tensor, &(&1 - number))
  def multiply(tensor, number), do: map(tensor, &(&1 * number))

  def devectorize(%Tensor{vectorized_axes: []} = tensor), do: tensor
  def type(%Tensor{type: type}), do: type
  def shape(%Tensor{shape: shape}), do: shape
  def to_binary(%Tensor{data: %{state: data}}), do: data

  def to_flat_list(%Tensor{data: %{state: data}, type: {kind, bits}}) do
    case kind do
      :f -> for <<value::size(bits)-float-native <- data>>, do: value
      :s -> for <<value::size(bits)-signed-native <- data>>, do: value
      :u -> for <<value::size(bits)-native <- data>>, do: value
    end
  end

  defp map(x, function),
    do: x |> to_flat_list() |> Enum.map(function) |> tensor(type: x.type) |> reshape(x.shape)

  defp element(value, {:f, bits}), do: <<value::size(bits)-float-native>>
  defp element(value, {_sign, bits}), do: <<value::size(bits)-native>>
end
