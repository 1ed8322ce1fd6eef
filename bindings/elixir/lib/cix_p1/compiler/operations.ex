defmodule CixP1.Compiler.Operations do
  @moduledoc false
  # Sends each operation of Nx's backends to its family, with its operands in the right type.

  import CixP1.Compiler.Value

  alias CixP1.Compiler.{
    Complex,
    Elementwise,
    Movement,
    Products,
    Reductions,
    Types,
    Value,
    Windows
  }

  @elementwise [:conjugate | Elementwise.ops()]
  @rearranging ~w(reshape squeeze transpose broadcast reverse slice gather take take_along_axis)a
  @reducing ~w(all any sum product reduce_max reduce_min argmax argmin sort argsort)a
  @windowed ~w(window_sum window_product window_max window_min)a

  @doc "Takes the lowered arguments, and the result's type and shape. Gives nil if it cannot."
  @spec lower(atom(), list(), Value.type(), Value.shape()) :: Types.held() | nil
  def lower(:as_type, [x], type, _shape), do: Types.as_type(x, type)

  # Nx drops a constant operand that changes no value, and keeps the shape that it broadcast to.
  def lower(op, operands, type, shape) when op in @elementwise do
    result =
      if match?({:c, _bits}, type) or Enum.any?(operands, &is_tuple/1),
        do: Complex.elementwise(op, operands, type),
        else: Elementwise.lower(op, operands, type)

    case result do
      {re, im} -> {widened(re, shape), widened(im, shape)}
      real -> real && widened(real, shape)
    end
  end

  def lower(:iota, [axis], type, shape), do: Types.as_type(Movement.iota(shape, axis), type)

  def lower(:eye, [], type, shape) do
    [rows, columns] = for axis <- Enum.take(axes(shape), -2), do: places(shape, axis)
    Types.widen(expand(compare("Equal", rows, columns), shape), type)
  end

  def lower(op, [x | arguments], _type, shape) when op in @rearranging,
    do: move(op, [x], arguments, shape)

  def lower(op, [parts, axis], type, shape) when op in [:concatenate, :stack],
    do: move(op, alike(parts, type), [axis], shape)

  def lower(:pad, [x, fill, config], type, shape),
    do: move(:pad, alike([x, fill], type), [config], shape)

  def lower(:put_slice, [x, starts, update], type, shape),
    do: move(:put_slice, alike([x, update], type), [starts], shape)

  def lower(op, [x, indices, updates, options], type, shape)
      when op in [:indexed_add, :indexed_put],
      do: Types.narrow(move(op, alike([x, updates], type), [indices, options], shape), type)

  def lower(op, [x, options], type, shape) when op in @reducing do
    if result = Reductions.lower(op, x, options, type), do: move(:reshape, [result], [], shape)
  end

  def lower(:dot, [a, a_depth, a_batch, b, b_depth, b_batch], type, _shape),
    do: product(a, b, type, &Products.dot({&1, a_depth, a_batch}, {&2, b_depth, b_batch}))

  def lower(:conv, [x, kernel, options], type, _shape),
    do: product(x, kernel, type, &Products.conv(&1, &2, options))

  def lower(op, [x, options], type, _shape) when op in [:fft, :ifft],
    do: Complex.fourier(op, x, options, type)

  def lower(_op, _arguments, {:c, _bits}, _shape), do: nil

  def lower(:triangular_solve, [a, b, options], type, _shape),
    do:
      Types.narrow(
        Products.triangular_solve(Types.widen(a, type), Types.widen(b, type), options),
        type
      )

  def lower(op, [x, window, options], type, _shape) when op in @windowed,
    do: Windows.aggregate(op, x, window, options, type)

  def lower(op, [x, source, initial, window, options], type, _shape)
      when op in [:window_scatter_max, :window_scatter_min] do
    search = if op == :window_scatter_max, do: "ArgMax", else: "ArgMin"

    Types.narrow(
      Windows.scatter(
        search,
        [Types.ordered(x) | alike([source, initial], type)],
        window,
        options
      ),
      type
    )
  end

  def lower(:reduce, [x, initial, options, combine], type, shape) do
    [x, initial] = alike([x, initial], type)
    x |> Reductions.fold_axes(initial, options[:axes] || axes(x.shape), combine) |> reshape(shape)
  end

  def lower(:window_reduce, [x, initial, window, options, combine], type, _shape) do
    [x, initial] = alike([x, initial], type)
    Windows.fold(x, initial, window, options, combine)
  end

  def lower(_op, _arguments, _type, _shape), do: nil

  # The function of a reduce has no shape of its own, and is given whole tensors.
  defp widened(x, []), do: x
  defp widened(x, shape), do: expand(x, shape)

  defp alike(operands, type), do: Enum.map(operands, &Types.narrow(Types.widen(&1, type), type))

  defp move(op, [{_re, _im} | _] = data, arguments, shape),
    do: Complex.parts(data, &Movement.lower(op, &1, arguments, shape))

  defp move(op, data, arguments, shape), do: Movement.lower(op, data, arguments, shape)

  defp product(a, b, {:c, _bits} = type, times),
    do: Complex.product(Types.widen(a, type), Types.widen(b, type), times)

  defp product(a, b, type, times),
    do: Types.narrow(times.(Types.widen(a, type), Types.widen(b, type)), type)
end
