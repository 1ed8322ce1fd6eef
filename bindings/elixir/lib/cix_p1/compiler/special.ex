defmodule CixP1.Compiler.Special do
  @moduledoc false
  # Functions that ONNX lacks, from those that it has. The last three need f64.

  import CixP1.Compiler.Value

  alias CixP1.Compiler.Value

  @pi :math.pi()
  @root_pi :math.sqrt(@pi)

  @spec expm1(Value.t()) :: Value.t()
  def expm1(x) do
    half = divide(x, 2)
    near_zero = multiply(multiply(unary("Sinh", half), 2), unary("Exp", half))
    where(compare("Less", unary("Abs", x), 1), near_zero, subtract(unary("Exp", x), 1))
  end

  @doc "Near 0, the logarithm is scaled by what rounding did to 1 + x."
  @spec log1p(Value.t()) :: Value.t()
  def log1p(x) do
    sum = add(x, 1)

    scaled =
      where(compare("Equal", sum, 1), x, multiply(unary("Log", sum), divide(x, subtract(sum, 1))))

    where(compare("Less", unary("Abs", x), 1), scaled, unary("Log", sum))
  end

  @spec cbrt(Value.t()) :: Value.t()
  def cbrt(x), do: multiply(unary("Sign", x), binary("Pow", unary("Abs", x), 1 / 3))

  @doc "In the tail, where 1 - erf(x) has no digits left, this takes Laplace's continued fraction."
  @spec erfc(Value.t()) :: Value.t()
  def erfc(x) do
    fraction = Enum.reduce(40..1//-1, x, &add(x, divide(&1 / 2, &2)))

    where(
      compare("Greater", x, 2.5),
      divide(bell(x), multiply(fraction, @root_pi)),
      subtract(1, unary("Erf", x))
    )
  end

  @doc "Winitzki's approximation has three digits, and each step of Halley's method triples them."
  @spec erf_inv(Value.t()) :: Value.t()
  def erf_inv(y) do
    a = 0.147
    log = unary("Log", multiply(subtract(1, y), add(1, y)))
    middle = add(2 / (@pi * a), divide(log, 2))
    root = unary("Sqrt", subtract(multiply(middle, middle), divide(log, a)))
    guess = multiply(unary("Sign", y), unary("Sqrt", unary("Abs", subtract(root, middle))))

    refined =
      Enum.reduce(1..2, guess, fn _step, x ->
        step = divide(subtract(unary("Erf", x), y), multiply(bell(x), 2 / @root_pi))
        subtract(x, divide(step, add(1, multiply(x, step))))
      end)

    where(test("IsInf", guess), guess, refined)
  end

  defp bell(x), do: unary("Exp", unary("Neg", multiply(x, x)))
end
