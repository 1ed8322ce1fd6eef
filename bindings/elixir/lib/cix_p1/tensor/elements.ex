defmodule CixP1.Tensor.Elements do
  @moduledoc false
  # Flat lists of elements to bytes and back. The core converts the floats narrower than f32.

  import Bitwise

  alias CixP1.{Errors, Nif, Tensor, Typespec}

  @spec encode([Tensor.element()], Typespec.type()) :: binary()
  def encode(values, {:pred, 8}) do
    for value <- values, into: <<>>, do: <<truth(value)>>
  end

  def encode(values, {sign, bits} = type) when sign in [:s, :u] do
    range =
      if sign == :s,
        do: -(1 <<< (bits - 1))..((1 <<< (bits - 1)) - 1),
        else: 0..((1 <<< bits) - 1)

    Enum.each(values, &(&1 in range || misfit(&1, type)))
    pack(values, bits)
  end

  def encode(values, {:f, bits}) when bits in [32, 64] do
    for value <- values, into: <<>>, do: encode_float(value, bits)
  end

  def encode(values, {:c, bits}) do
    values |> Enum.flat_map(&parts/1) |> encode({:f, div(bits, 2)})
  end

  def encode(values, {_narrow_float, _bits} = type) do
    Errors.unwrap!(Nif.tensor_quantize(unscaled(type), encode(values, {:f, 32})))
  end

  def encode([], :token), do: <<>>
  def encode([value | _rest], :token), do: misfit(value, :token)

  @spec decode(binary(), Typespec.type(), non_neg_integer()) :: [Tensor.element()]
  def decode(_data, :token, _count), do: []
  def decode(data, {:pred, 8}, _count), do: :binary.bin_to_list(data)

  def decode(data, {sign, bits}, count) when sign in [:s, :u] and bits < 8 do
    for(<<byte::binary-1 <- data>>, value <- Enum.reverse(integers(byte, sign, bits)), do: value)
    |> Enum.take(count)
  end

  def decode(data, {sign, bits}, _count) when sign in [:s, :u], do: integers(data, sign, bits)

  def decode(data, {:f, bits}, _count) when bits in [32, 64] do
    for <<pattern::size(bits)-native <- data>>, do: decode_float(pattern, bits)
  end

  def decode(data, {:c, bits}, count) do
    data
    |> decode({:f, div(bits, 2)}, 2 * count)
    |> Enum.chunk_every(2)
    |> Enum.map(&List.to_tuple/1)
  end

  def decode(data, narrow_float, count) do
    decode(
      Errors.unwrap!(Nif.tensor_dequantize(unscaled(narrow_float), data, count)),
      {:f, 32},
      count
    )
  end

  defp unscaled(type), do: %{data_type: type, scale: 1.0}

  defp truth(value) when value in [0, false], do: 0
  defp truth(value) when value in [1, true], do: 1
  defp truth(value), do: misfit(value, :pred)

  defp parts({real, imaginary}), do: [real, imaginary]
  defp parts(real), do: [real, 0]

  defp pack(values, bits) when bits >= 8 do
    for value <- values, into: <<>>, do: <<value::size(bits)-native>>
  end

  # The first element is the lowest in its byte.
  defp pack(values, bits) do
    for group <- Enum.chunk_every(values, div(8, bits), div(8, bits), [0, 0, 0]),
        value <- Enum.reverse(group),
        into: <<>>,
        do: <<value::size(bits)>>
  end

  defp integers(data, :s, bits), do: for(<<value::size(bits)-signed-native <- data>>, do: value)
  defp integers(data, :u, bits), do: for(<<value::size(bits)-native <- data>>, do: value)

  defp encode_float(value, bits) when is_number(value), do: <<value::size(bits)-float-native>>
  defp encode_float(name, bits), do: <<special(name, bits)::size(bits)-native>>

  defp decode_float(pattern, bits) do
    case <<pattern::size(bits)>> do
      <<value::size(bits)-float>> -> value
      _not_finite -> Enum.find([:infinity, :neg_infinity], :nan, &(special(&1, bits) == pattern))
    end
  end

  defp special(:infinity, 32), do: 0x7F80_0000
  defp special(:infinity, 64), do: 0x7FF0_0000_0000_0000
  defp special(:neg_infinity, bits), do: special(:infinity, bits) ||| 1 <<< (bits - 1)
  defp special(:nan, bits), do: special(:infinity, bits) ||| special(:infinity, bits) >>> 1

  defp special(other, _bits) do
    raise ArgumentError,
          "invalid input: a float is a number, :nan, :infinity or :neg_infinity, " <>
            "got #{Errors.brief(other)}"
  end

  @spec misfit(term(), Typespec.type_or_name()) :: no_return()
  defp misfit(value, type) do
    raise ArgumentError,
          "invalid input: #{Typespec.type_name(type)} cannot hold #{Errors.brief(value)}"
  end
end
