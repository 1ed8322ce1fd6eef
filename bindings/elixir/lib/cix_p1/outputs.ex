defmodule CixP1.Outputs do
  @moduledoc false
  # Gives results the form that the option :as asks for.

  alias CixP1.Tensor

  @doc "Turns each `CixP1.Tensor` in a result, however deep, into an Nx tensor if that is wanted."
  @spec present(result, atom()) :: result | term() when result: term()
  def present(result, as) when as != :nx, do: result
  def present(%Tensor{} = tensor, :nx), do: CixP1.Nx.to_nx(tensor)
  def present(list, :nx) when is_list(list), do: Enum.map(list, &present(&1, :nx))
  def present({first, second}, :nx), do: {present(first, :nx), present(second, :nx)}
  def present(%{} = map, :nx), do: Map.new(map, &present(&1, :nx))
  def present(other, :nx), do: other

  @doc "The vectorized axes of the first input that has any."
  @spec vectorized_axes(term()) :: keyword(pos_integer())
  def vectorized_axes(inputs) when is_map(inputs) and not is_struct(inputs),
    do: vectorized_axes(Map.values(inputs))

  def vectorized_axes([%{vectorized_axes: [_ | _] = axes} | _later]), do: axes
  def vectorized_axes([_plain | later]), do: vectorized_axes(later)
  def vectorized_axes(_none), do: []

  @doc "Gives those axes to each Nx output that starts with their sizes."
  @spec vectorize(result, keyword(pos_integer())) :: result when result: term()
  def vectorize(result, []), do: result

  def vectorize({:ok, {outputs, descriptors}}, axes),
    do: {:ok, {vectorize(outputs, axes), descriptors}}

  def vectorize({:ok, outputs}, axes), do: {:ok, vectorize(outputs, axes)}
  def vectorize(outputs, axes) when is_list(outputs), do: Enum.map(outputs, &vectorize(&1, axes))

  def vectorize(%{__struct__: Nx.Tensor, shape: shape} = tensor, axes) do
    if List.starts_with?(Tuple.to_list(shape), Keyword.values(axes)),
      do: CixP1.Optional.module!(Nx).vectorize(tensor, axes),
      else: tensor
  end

  def vectorize(other, _axes), do: other
end
