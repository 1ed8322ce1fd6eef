defmodule CixP1.Tensor.Described do
  @moduledoc false
  # Takes a tensor, bytes or lists as the values that a descriptor speaks of.

  alias CixP1.{Errors, Tensor, Typespec}
  alias CixP1.Tensor.Shape

  @doc "The values as a tensor of `type`. Flat ones take the descriptor's shape, if they fill it."
  @spec tensor(Tensor.t() | binary() | list(), Typespec.type_or_name(), Tensor.quantization()) ::
          Tensor.t()
  def tensor(%Tensor{} = tensor, type, descriptor) do
    %{typespec: typespec} = checked = Tensor.checked(tensor)

    if Typespec.type_name(typespec.type) != Typespec.type_name(type) do
      raise ArgumentError,
            "invalid input: expected #{Typespec.type_name(type)} values, got #{typespec}"
    end

    fill(checked, descriptor)
  end

  def tensor(values, type, descriptor) when is_list(values) do
    fill(Tensor.from_list(values, type), descriptor)
  end

  # The exact shape comes first, since packed bytes may end in padding.
  def tensor(data, type, descriptor) when is_binary(data) do
    exact = typespec(type, descriptor)

    if not Shape.open?(exact.shape) and Typespec.byte_size(exact) == byte_size(data),
      do: Tensor.new(data, exact),
      else: fill(Tensor.new(data, type, {nil}), descriptor)
  end

  @doc "The descriptor for the core, which finds an element's place along an axis by its shape."
  @spec descriptor(Tensor.quantization(), Tensor.t()) :: map()
  def descriptor(descriptor, tensor) do
    descriptor
    |> Map.put(:shape, Tuple.to_list(tensor.typespec.shape))
    |> Map.put_new(:scale, 1.0)
  end

  defp fill(%{typespec: %{type: type, shape: {length}}} = tensor, descriptor) do
    shape = Shape.filled(typespec(type, descriptor).shape, length)
    put_in(tensor.typespec.shape, shape || {length})
  end

  defp fill(tensor, _descriptor), do: tensor

  defp typespec(type, descriptor) do
    case Map.get(descriptor, :shape) do
      nil ->
        Typespec.tensor(type, {nil})

      sizes when length(sizes) >= 0 ->
        Typespec.tensor(type, List.to_tuple(sizes))

      other ->
        raise ArgumentError,
              "invalid argument: a descriptor's shape is a list, got #{Errors.brief(other)}"
    end
  end
end
