defmodule Nx do
  @moduledoc "As much of Nx as CixP1.Nx calls."
  defstruct [:data, :type, :shape]

  def from_binary(data, {kind, bits} = type) when kind != :pred do
    %Nx{data: data, type: type, shape: {div(bit_size(data), bits)}}
  end

  def tensor(values, type: type) do
    from_binary(for(value <- values, into: <<>>, do: element(value, type)), type)
  end

  def reshape(%Nx{} = tensor, shape) do
    true = Tuple.product(shape) == Tuple.product(tensor.shape)
    %{tensor | shape: shape}
  end

  def as_type(tensor, type),
    do: tensor |> to_flat_list() |> tensor(type: type) |> reshape(tensor.shape)

  def type(%Nx{type: type}), do: type
  def shape(%Nx{shape: shape}), do: shape
  def to_binary(%Nx{data: data}), do: data

  def to_flat_list(%Nx{data: data, type: {kind, bits}}) do
    case kind do
      :f -> for <<value::size(bits)-float-native <- data>>, do: value
      :s -> for <<value::size(bits)-signed-native <- data>>, do: value
      :u -> for <<value::size(bits)-native <- data>>, do: value
    end
  end

  defp element(value, {:f, bits}), do: <<value::size(bits)-float-native>>
  defp element(value, {_sign, bits}), do: <<value::size(bits)-native>>
end
