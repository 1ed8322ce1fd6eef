defmodule CixP1.Compiler.Types do
  @moduledoc false
  # How a tensor of each Nx type is held in a graph, and Nx's conversions between them.
  #
  # A narrow float is held as f32 and a narrow integer as a byte, always with a value of its own type.
  # A complex tensor is a pair of real ones. A u8 that a comparison gave may still be a pred.

  import Bitwise
  import CixP1.Compiler.Value

  alias CixP1.Compiler.Value

  @type held :: Value.t() | {Value.t(), Value.t()}

  defguard is_integer_type(type) when elem(type, 0) in [:s, :u, :pred]

  @doc "The type of the value, or of each of the pair, that holds a tensor."
  @spec carrier(Value.type()) :: Value.type()
  def carrier({:c, bits}), do: {:f, div(bits, 2)}
  def carrier({kind, bits} = type) when is_integer_type(type), do: {kind, max(bits, 8)}
  def carrier({_float, bits}), do: {:f, max(bits, 32)}

  @spec parts(held()) :: [Value.t()]
  def parts({re, im}), do: [re, im]
  def parts(x), do: [x]

  @doc "Makes an operand ready for arithmetic in a type that is at least as wide as its own."
  @spec widen(held(), Value.type()) :: held()
  def widen({re, im}, {:c, _bits} = type), do: {cast(re, carrier(type)), cast(im, carrier(type))}

  def widen(x, {:c, _bits} = type),
    do: {cast(x, carrier(type)), expand(scalar(0, carrier(type)), x.shape)}

  def widen(x, type), do: cast(x, carrier(type))

  @doc "Rounds or wraps the result of arithmetic in a type's carrier."
  @spec narrow(held(), Value.type()) :: held()
  def narrow(%{type: {:pred, 8}} = x, {:u, 8}), do: x
  def narrow(x, {:u, bits}) when bits < 8, do: binary("BitwiseAnd", x, (1 <<< bits) - 1)

  def narrow(x, {:s, bits}) when bits < 8 do
    half = 1 <<< (bits - 1)
    subtract(binary("BitwiseXor", narrow(x, {:u, bits}), half), half)
  end

  def narrow(x, {:c, _bits}), do: x
  def narrow(x, {:bf, 16}), do: upper_half(cast(x, {:f, 32}))
  def narrow(x, {:f, 8}), do: x |> cast({:f, 16}) |> upper_half() |> cast({:f, 32})
  def narrow(x, type), do: x |> cast(type) |> cast(carrier(type))

  @spec as_type(held(), Value.type()) :: held()
  def as_type({re, _im}, {kind, _bits} = type) when kind != :c, do: as_type(re, type)

  def as_type(%{type: {:f, _}} = x, {kind, bits} = type) when is_integer_type(type) do
    {least, most} =
      if kind == :s,
        do: {-(1 <<< (bits - 1)), (1 <<< (bits - 1)) - 1},
        else: {0, (1 <<< bits) - 1}

    bound = where(compare("Less", x, 0), scalar(least, carrier(type)), most)
    where(test("IsInf", x), bound, narrow(wrapped(x, carrier(type)), type))
  end

  def as_type(x, type), do: narrow(widen(x, type), type)

  @spec bitcast(Value.t(), Value.type(), Value.type()) :: held()
  def bitcast(x, from, to) when is_integer_type(from) and is_integer_type(to), do: as_type(x, to)

  def bitcast(x, from, to),
    do: x |> cast(from) |> reinterpret(to) |> widen(to)

  @doc "The same order, in a type that the engine sorts and reduces."
  @spec ordered(Value.t()) :: Value.t()
  def ordered(%{type: {:u, 32}} = x), do: cast(x, {:s, 64})
  def ordered(%{type: {_kind, bits}} = x) when bits < 32, do: cast(x, {:s, 32})
  def ordered(x), do: x

  @doc "The type and the shape in which a tensor enters or leaves a graph."
  @spec stored(Value.type(), Value.shape()) :: {Value.type(), Value.shape()}
  def stored({:c, _bits} = type, shape), do: {carrier(type), shape ++ [2]}
  def stored(type, shape) when is_integer_type(type), do: {carrier(type), shape}
  def stored(type, shape), do: {type, shape}

  @spec store(held(), Value.type()) :: Value.t()
  def store({re, im}, _type), do: stack([re, im], length(re.shape))
  def store(x, type), do: cast(x, elem(stored(type, x.shape), 0))

  @spec load(Value.t(), Value.type()) :: held()
  def load(x, {:c, _bits}) do
    part = &reshape(slice(x, length(x.shape) - 1, &1, 1), Enum.drop(x.shape, -1))
    {part.(0), part.(1)}
  end

  def load(x, type), do: widen(x, type)

  @doc "Nx's bytes as those of the stored type."
  @spec unpack(bitstring(), Value.type()) :: binary()
  def unpack(data, {:s, bits}) when bits < 8,
    do: for(<<n::signed-size(bits) <- data>>, into: "", do: <<n>>)

  def unpack(data, {:u, bits}) when bits < 8,
    do: for(<<n::size(bits) <- data>>, into: "", do: <<n>>)

  def unpack(data, _type), do: data

  @spec pack(binary(), Value.type()) :: bitstring()
  def pack(data, {_kind, bits}) when bits < 8,
    do: for(<<n <- data>>, into: "", do: <<n::size(bits)>>)

  def pack(data, _type), do: data

  # Nx makes a bf16 from an f32, and an f8 from an f16, by dropping half of its bits.
  defp upper_half(%{type: {:f, bits} = type} = x) do
    mask = (1 <<< bits) - (1 <<< div(bits, 2))
    "BitwiseAnd" |> binary(reinterpret(x, {:u, bits}), mask) |> reinterpret(type)
  end

  defp reinterpret(x, type), do: new("BitCast", [x], [to: {:type, type}], type, x.shape)

  # The engine's casts from floats saturate, and its casts between integers wrap.
  defp wrapped(x, {:s, 64} = type), do: cast(x, type)

  defp wrapped(x, {:u, 64} = type),
    do: where(compare("Less", x, 0), cast(cast(x, {:s, 64}), type), cast(x, type))

  defp wrapped(x, type), do: "Mod" |> binary(x, 1 <<< 32, fmod: 1) |> cast({:s, 64}) |> cast(type)
end
