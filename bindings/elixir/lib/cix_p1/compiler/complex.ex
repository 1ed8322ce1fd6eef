defmodule CixP1.Compiler.Complex do
  @moduledoc false
  # Operations that take or give complex numbers, on their real and imaginary parts.

  import CixP1.Compiler.Value

  alias CixP1.Compiler.{Elementwise, Products, Types, Value}

  @pi :math.pi()

  @type pair :: {Value.t(), Value.t()}

  @doc "Gives nil for an operation that is not implemented. `type` is the result's."
  @spec elementwise(atom(), [Types.held()], Value.type()) :: Types.held() | nil
  def elementwise(:select, [condition, a, b], type),
    do:
      parts(
        [Types.widen(a, type), Types.widen(b, type)],
        &Elementwise.lower(:select, [truth_of(condition) | &1], Types.carrier(type))
      )

  def elementwise(op, operands, type) when op in [:logical_and, :logical_or, :logical_xor],
    do: Elementwise.lower(op, Enum.map(operands, &truth_of/1), type)

  def elementwise(op, operands, type) when op in [:equal, :not_equal, :is_nan, :is_infinity] do
    {re, im} =
      parts(Enum.map(operands, &Types.widen(&1, {:c, 128})), &Elementwise.lower(op, &1, type))

    binary(if(op == :equal, do: "And", else: "Or"), re, im)
  end

  def elementwise(:real, [{re, _im}], _type), do: re
  def elementwise(:imag, [{_re, im}], _type), do: im
  def elementwise(:abs, [z], type), do: cast(magnitude(Types.widen(z, {:c, 128})), type)

  # In f64 the squares of an f32's parts neither overflow nor lose digits.
  def elementwise(op, operands, {:c, _bits} = type) do
    working =
      if op in [:add, :subtract, :negate, :conjugate, :multiply], do: type, else: {:c, 128}

    with {_re, _im} = z <- compute(op, Enum.map(operands, &Types.widen(&1, working))),
         do: Types.widen(z, type)
  end

  def elementwise(_op, _operands, _type), do: nil

  @doc "Applies a function that is linear in the list of its operands."
  @spec parts([pair()], ([Value.t()] -> Value.t())) :: pair()
  def parts(pairs, function) do
    {res, ims} = Enum.unzip(pairs)
    {function.(res), function.(ims)}
  end

  @doc "Applies a function that is linear in each of its two operands."
  @spec product(pair(), pair(), (Value.t(), Value.t() -> Value.t())) :: pair()
  def product({a, b}, {c, d}, times),
    do: {subtract(times.(a, c), times.(b, d)), add(times.(a, d), times.(b, c))}

  @spec truth_of(Types.held()) :: Value.t()
  def truth_of({re, im}), do: binary("Or", truth(re), truth(im))
  def truth_of(x), do: truth(x)

  @spec fourier(:fft | :ifft, Types.held(), keyword(), Value.type()) :: pair()
  def fourier(op, x, options, type) do
    {re, im} = transform(op, Types.widen(x, type), options[:axis], options[:length], type)
    flush = &where(compare("LessOrEqual", unary("Abs", &1), options[:eps]), 0, &1)
    {flush.(re), flush.(im)}
  end

  defp transform(op, z, axis, length, {:c, 64} = type) do
    signal = Types.store(z, type)
    operands = [signal, scalar(length, {:s, 64}), scalar(axis, {:s, 64})]
    inverse = if op == :ifft, do: 1, else: 0

    "DFT"
    |> new(operands, [inverse: inverse], signal.type, List.replace_at(signal.shape, axis, length))
    |> Types.load(type)
  end

  # The engine's transform is in f32, so this one is a product with the matrix of its factors.
  defp transform(op, {%{shape: shape}, _im} = z, axis, length, _c128) do
    size = min(Enum.at(shape, axis), length)
    turns = binary("Mod", multiply(places([size, 1], 0), places([length], 0)), length)
    {radius, sign} = if op == :ifft, do: {1 / length, 2}, else: {1, -2}
    factors = polar(radius, multiply(cast(turns, {:f, 64}), sign * @pi / length))
    order = List.delete(axes(shape), axis) ++ [axis]

    product(z, factors, fn signal, matrix ->
      {slice(signal, axis, 0, size), [axis], []}
      |> Products.dot({matrix, [0], []})
      |> transpose_back(order)
    end)
  end

  defp compute(:add, operands), do: parts(operands, fn [a, b] -> add(a, b) end)
  defp compute(:subtract, operands), do: parts(operands, fn [a, b] -> subtract(a, b) end)
  defp compute(:negate, operands), do: parts(operands, fn [a] -> unary("Neg", a) end)
  defp compute(:conjugate, [{re, im}]), do: {re, unary("Neg", im)}
  defp compute(:multiply, [a, b]), do: product(a, b, &multiply/2)

  defp compute(:divide, [a, b]) do
    {re, im} = product(a, compute(:conjugate, [b]), &multiply/2)
    {divide(re, squared_magnitude(b)), divide(im, squared_magnitude(b))}
  end

  defp compute(:exp, [{re, im}]), do: polar(unary("Exp", re), im)
  defp compute(:log, [z]), do: {unary("Log", magnitude(z)), angle(z)}
  defp compute(:sqrt, [z]), do: polar(unary("Sqrt", magnitude(z)), divide(angle(z), 2))

  defp compute(:pow, [z, {re, im} = power]) do
    {a, b} = compute(:exp, [product(power, compute(:log, [z]), &multiply/2)])
    is_plain = truth_of(z)

    of_zero =
      where(truth_of(power), where(compare("Greater", re, 0), scalar(0, re.type), :nan), 1)

    {where(is_plain, a, of_zero), where(is_plain, b, multiply(im, 0))}
  end

  defp compute(_op, _operands), do: nil

  defp polar(radius, angle),
    do: {multiply(radius, unary("Cos", angle)), multiply(radius, unary("Sin", angle))}

  defp angle({re, im}), do: binary("cix_p1.Atan2", im, re)

  # The larger part is taken out, so that no square overflows or underflows.
  defp magnitude({re, im}) do
    larger = binary("Max", unary("Abs", re), unary("Abs", im))
    rest = unary("Sqrt", squared_magnitude({divide(re, larger), divide(im, larger)}))

    where(
      binary("Or", compare("Equal", larger, 0), test("IsInf", larger)),
      larger,
      multiply(larger, rest)
    )
  end

  defp squared_magnitude({re, im}), do: add(multiply(re, re), multiply(im, im))
end
