defmodule CixP1.Compiler.Elementwise do
  @moduledoc false
  # Nx's elementwise operations on real numbers. They take their shapes from their operands.

  import Bitwise
  import CixP1.Compiler.Value

  alias CixP1.Compiler.{Fusions, Special, Types, Value}

  @unary Map.merge(
           Map.new(
             ~w(exp log sigmoid sqrt erf cos sin tan cosh sinh tanh acos asin atan acosh asinh atanh abs sign)a,
             &{&1, String.capitalize(Atom.to_string(&1))}
           ),
           %{negate: "Neg", bitwise_not: "BitwiseNot"}
         )
  @binary %{
    add: "Add",
    subtract: "Sub",
    multiply: "Mul",
    divide: "Div",
    quotient: "Div",
    pow: "Pow",
    max: "Max",
    min: "Min",
    atan2: "cix_p1.Atan2",
    bitwise_and: "BitwiseAnd",
    bitwise_or: "BitwiseOr",
    bitwise_xor: "BitwiseXor"
  }
  @comparisons %{
    equal: "Equal",
    greater: "Greater",
    less: "Less",
    greater_equal: "GreaterOrEqual",
    less_equal: "LessOrEqual"
  }
  @logic %{logical_and: "And", logical_or: "Or", logical_xor: "Xor"}
  @others ~w(not_equal is_nan is_infinity select clip remainder left_shift right_shift expm1 log1p rsqrt cbrt erfc erf_inv floor ceil round population_count count_leading_zeros real imag)a

  @spec ops() :: [atom()]
  def ops, do: Enum.flat_map([@unary, @binary, @comparisons, @logic], &Map.keys/1) ++ @others

  @doc "`type` is the result's."
  @spec lower(atom(), [Value.t()], Value.type()) :: Value.t()
  # No type holds both a u64 and a negative number.
  def lower(op, [%{type: left} = a, %{type: right} = b], type)
      when is_map_key(@comparisons, op) and {:u, 64} in [left, right] and
             :s in [elem(left, 0), elem(right, 0)] do
    {signed, holding} =
      if left == {:u, 64}, do: {b, [:greater, :greater_equal]}, else: {a, [:less, :less_equal]}

    is_negative = compare("Less", signed, 0)
    unsigned = lower(op, [cast(a, {:u, 64}), cast(b, {:u, 64})], type)

    if op in holding,
      do: binary("Or", is_negative, unsigned),
      else: binary("And", unary("Not", is_negative), unsigned)
  end

  def lower(op, [a, b], _type) when is_map_key(@comparisons, op) do
    type = merged(a.type, b.type)
    compare(@comparisons[op], cast(a, type), cast(b, type))
  end

  def lower(:not_equal, operands, type), do: unary("Not", lower(:equal, operands, type))

  def lower(op, [a, b], _type) when is_map_key(@logic, op),
    do: binary(@logic[op], truth(a), truth(b))

  def lower(:is_nan, [x], _type), do: test("IsNaN", Types.widen(x, merged(x.type, {:f, 32})))
  def lower(:is_infinity, [x], _type), do: test("IsInf", Types.widen(x, merged(x.type, {:f, 32})))

  def lower(:select, [condition, a, b], type),
    do: Types.narrow(where(truth(condition), Types.widen(a, type), Types.widen(b, type)), type)

  def lower(op, operands, type),
    do: op |> compute(Enum.map(operands, &Types.widen(&1, type)), type) |> Types.narrow(type)

  defp compute(op, [x], _type) when is_map_key(@unary, op), do: unary(@unary[op], x)

  defp compute(op, [a, b], _type) when is_map_key(@binary, op),
    do: Fusions.fuse(binary(@binary[op], a, b))

  defp compute(:remainder, [a, b], _type), do: binary("Mod", a, b, fmod: 1)
  defp compute(:right_shift, [a, b], {:s, _bits}), do: binary("cix_p1.SignedShiftRight", a, b)
  defp compute(:right_shift, [a, b], _type), do: binary("BitShift", a, b, direction: "RIGHT")

  defp compute(:left_shift, [%{type: {_kind, bits}} = a, b], _type),
    do:
      cast(
        binary("BitShift", cast(a, {:u, bits}), cast(b, {:u, bits}), direction: "LEFT"),
        a.type
      )

  # In Nx a NaN becomes the lower bound.
  defp compute(:clip, [x, least, most], _type) do
    raised = where(compare("Greater", x, least), x, least)
    where(compare("Less", raised, most), raised, most)
  end

  defp compute(op, [x], {kind, _bits}) when op in [:floor, :ceil, :round] and kind in [:s, :u],
    do: x

  defp compute(:floor, [x], _type), do: unary("Floor", x)
  defp compute(:ceil, [x], _type), do: unary("Ceil", x)

  # Ties go away from zero, where ONNX's go to even.
  defp compute(:round, [x], _type) do
    nearest = unary("Round", x)
    is_tie = compare("Equal", unary("Abs", subtract(x, nearest)), 0.5)
    where(is_tie, add(x, multiply(unary("Sign", x), 0.5)), nearest)
  end

  defp compute(:expm1, [x], _type), do: Special.expm1(x)
  defp compute(:log1p, [x], _type), do: Special.log1p(x)
  defp compute(:rsqrt, [x], _type), do: unary("Reciprocal", unary("Sqrt", x))
  defp compute(:cbrt, [x], _type), do: in_doubles(x, &Special.cbrt/1)
  defp compute(:erfc, [x], _type), do: in_doubles(x, &Special.erfc/1)
  defp compute(:erf_inv, [x], _type), do: in_doubles(x, &Special.erf_inv/1)
  defp compute(:real, [x], _type), do: x
  defp compute(:imag, [x], _type), do: expand(scalar(0, x.type), x.shape)

  defp compute(:population_count, [x], {_kind, bits}),
    do: cast(count_ones(own_bits(x, bits)), x.type)

  defp compute(:count_leading_zeros, [x], {_kind, bits}) do
    smeared =
      Enum.reduce(
        [1, 2, 4, 8, 16, 32],
        own_bits(x, bits),
        &binary("BitwiseOr", &2, shifted(&2, &1))
      )

    cast(subtract(bits, count_ones(smeared)), x.type)
  end

  defp in_doubles(x, function), do: x |> cast({:f, 64}) |> function.() |> cast(x.type)

  defp own_bits(x, bits), do: binary("BitwiseAnd", cast(x, {:u, 64}), (1 <<< bits) - 1)
  defp shifted(x, count), do: binary("BitShift", x, count, direction: "RIGHT")

  # Neighbouring fields are added, until one is left.
  defp count_ones(x) do
    Enum.reduce([1, 2, 4, 8, 16, 32], x, fn width, counts ->
      every_other = div((1 <<< 64) - 1, (1 <<< width) + 1)

      add(
        binary("BitwiseAnd", counts, every_other),
        binary("BitwiseAnd", shifted(counts, width), every_other)
      )
    end)
  end

  defp merged({:pred, 8}, other), do: merged({:u, 8}, other)
  defp merged(other, {:pred, 8}), do: merged(other, {:u, 8})
  defp merged({kind, a}, {kind, b}), do: {kind, max(a, b)}
  defp merged({:f, _bits} = float, _integer), do: float
  defp merged(_integer, {:f, _bits} = float), do: float
  defp merged(_signed_or_not, _the_other), do: {:s, 64}
end
