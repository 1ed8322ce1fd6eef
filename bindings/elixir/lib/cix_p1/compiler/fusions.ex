defmodule CixP1.Compiler.Fusions do
  @moduledoc false
  # Recognizes how Nx and Axon spell ReLU, softmax and layer normalization. It is done here, and not
  # in the engine, so that an exported file has those operators too.

  import CixP1.Compiler.Value

  alias CixP1.Compiler.Value

  @doc "Takes an elementwise node of two operands, and gives it or its equal."
  @spec fuse(Value.t()) :: Value.t()
  def fuse(%{type: {:f, 32}} = value) do
    Enum.find_value(orders(value), value, fn {a, b} ->
      with %{shape: shape} = fused <- fused(value.op, a, b),
           do: if(shape == value.shape, do: fused)
    end)
  end

  def fuse(value), do: value

  defp orders(%{op: op, inputs: [a, b]}) when op in ["Add", "Mul", "Max"], do: [{a, b}, {b, a}]
  defp orders(%{inputs: [a, b]}), do: [{a, b}]

  defp fused("Max", x, bound), do: if(number(bound) == 0, do: unary("Relu", x))
  defp fused("Div", x, divisor), do: softmax(x, divisor) || normalized(x, divisor, nil)

  defp fused("Mul", x, %{op: "Div", inputs: [one, divisor]}),
    do: if(number(one) == 1, do: softmax(x, divisor))

  defp fused("Mul", x, %{op: "Reciprocal", inputs: [divisor]}), do: normalized(x, divisor, nil)

  defp fused("Mul", x, %{op: "Mul"} = factor) do
    Enum.find_value(orders(factor), fn
      {gain, %{op: "Reciprocal", inputs: [divisor]}} -> normalized(x, divisor, gain)
      _others -> nil
    end)
  end

  defp fused(_op, _a, _b), do: nil

  defp softmax(%{op: "Exp", inputs: [%{op: "Sub", inputs: [x, largest]}]} = powers, divisor) do
    axis =
      Enum.find(axes(x.shape), fn axis ->
        largest.id == reduce("ReduceMax", x, [axis]).id and
          divisor.id == reduce("ReduceSum", powers, [axis]).id
      end)

    if axis, do: unary("Softmax", x, axis: axis)
  end

  defp softmax(_powers, _divisor), do: nil

  # (x - mean) / sqrt(variance + epsilon), along the last axis.
  defp normalized(
         %{op: "Sub", inputs: [%{shape: [_ | _]} = x, mean]} = centred,
         %{op: "Sqrt", inputs: [%{op: "Add"} = sum]},
         gain
       ) do
    is_square = fn square ->
      square.id == multiply(centred, centred).id or
        (match?(%{op: "Pow"}, square) and hd(square.inputs).id == centred.id and
           number(List.last(square.inputs)) == 2)
    end

    epsilon =
      mean?(mean, &(&1.id == x.id), x.shape) &&
        Enum.find_value(orders(sum), fn {variance, epsilon} ->
          mean?(variance, is_square, x.shape) && number(epsilon)
        end)

    if epsilon do
      ones = expand(scalar(1, x.type), [List.last(x.shape)])
      result = new("LayerNormalization", [x, ones], [epsilon: epsilon / 1], x.type, x.shape)
      if gain, do: multiply(result, gain), else: result
    end
  end

  defp normalized(_centred, _divisor, _gain), do: nil

  defp mean?(
         %{op: "Div", inputs: [%{op: "ReduceSum", inputs: [terms, _axes]} = sum, count]},
         wanted?,
         shape
       ) do
    wanted?.(terms) and number(count) == List.last(shape) and
      sum.id == reduce("ReduceSum", terms, [length(shape) - 1]).id
  end

  defp mean?(_value, _wanted?, _shape), do: false

  # The value of a finite scalar constant, which may have been converted from an s32.
  defp number(%{op: "Cast", type: {:f, 32}, inputs: [%{type: {:s, 32}} = x]}), do: number(x)

  defp number(%{op: :constant, shape: []} = x) do
    case {x.type, x.attributes[:data]} do
      {{:f, 32}, <<n::native-float-32>>} -> n
      {{:s, 32}, <<n::native-signed-32>>} -> n
      _other -> nil
    end
  end

  defp number(_value), do: nil
end
