defmodule CixP1.Tensor.Described do
  @moduledoc false
  # Takes a tensor, bytes or lists as the values that a descriptor speaks of.

  alias CixP1.{Errors, Tensor, Typespec}
  alias CixP1.Tensor.Shape

  @doc "The values as a tensor of `type`. Bytes must fill the descriptor's shape."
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

  def tensor(data, type, descriptor) when is_binary(data) do
    expected = typespec(type, descriptor)
    check_size(data, expected, real_typespec(expected, descriptor))

    if Enum.count(Tuple.to_list(expected.shape), &is_nil/1) > 1,
      do: fill(Tensor.new(data, type, {nil}), descriptor),
      else: Tensor.new(data, expected)
  end

  @doc "The descriptor for the core, which finds an element's place along an axis by its shape."
  @spec descriptor(Tensor.quantization(), Tensor.t()) :: map()
  def descriptor(descriptor, tensor) do
    descriptor
    |> Map.put(:shape, Tuple.to_list(tensor.typespec.shape))
    |> Map.put_new(:scale, 1.0)
  end

  # Bytes do not say whether they are stored values, or the real ones that `quantize: true` gives.
  defp check_size(data, expected, real) do
    got = "#{byte_size(data)} bytes"
    may_be_real = real != nil and data != "" and fits?(data, real)

    cond do
      not fits?(data, expected) ->
        hint = if may_be_real, do: ", the size of the #{real} that `quantize: true` gives"
        raise ArgumentError, "invalid input: expected #{expected}, got #{got}#{hint}"

      may_be_real ->
        raise ArgumentError,
              "invalid input: #{got} may be #{expected}, or the #{real} that `quantize: true` " <>
                "gives; pass a CixP1.Tensor, as a run with `as: :tensor` returns"

      true ->
        :ok
    end
  end

  defp real_typespec(%{type: type} = expected, %{real_type: :f32}) when type != {:f, 32},
    do: Typespec.to_type(expected, :f32)

  defp real_typespec(_expected, _descriptor), do: nil

  defp fits?(data, %{type: :token}), do: data == ""

  defp fits?(data, %{type: {_kind, bits}, shape: shape} = typespec) do
    if Shape.dynamic?(shape) do
      known = shape |> Tuple.to_list() |> Enum.reject(&is_nil/1) |> Enum.product()
      # Packed bytes may end in padding.
      if known == 0, do: data == "", else: rem(bit_size(data), known * bits) < 8
    else
      Typespec.byte_size(typespec) == byte_size(data)
    end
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
