defmodule CixP1.Outputs do
  @moduledoc false
  # Gives results the form that the option :as asks for.

  alias CixP1.Tensor

  @doc "Turns each `CixP1.Tensor` in a result, however deep, into an Nx tensor if that is wanted."
  @spec present(CixP1.result(term()), atom()) :: CixP1.result(term())
  def present({:ok, value}, :nx) do
    {:ok, to_nx(value)}
  catch
    {:empty, typespec} ->
      {:error,
       "unsupported: an output is #{typespec}, and Nx has no empty tensors; use `as: :tensor`"}
  end

  def present(result, _as), do: result

  @doc "Gives the inputs' vectorized axes to each Nx output that starts with their sizes."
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

  defp to_nx(%Tensor{data: "", typespec: typespec}), do: throw({:empty, typespec})
  defp to_nx(%Tensor{} = tensor), do: CixP1.Nx.to_nx(tensor)
  defp to_nx(list) when is_list(list), do: Enum.map(list, &to_nx/1)
  defp to_nx({first, second}), do: {to_nx(first), to_nx(second)}
  defp to_nx(%{} = map), do: Map.new(map, &to_nx/1)
  defp to_nx(other), do: other
end
