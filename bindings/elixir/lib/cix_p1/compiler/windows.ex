defmodule CixP1.Compiler.Windows do
  @moduledoc false
  # Nx's operations over sliding windows, which may span any axes of any type.

  import Bitwise
  import CixP1.Compiler.Value

  alias CixP1.Compiler.{Reductions, Types, Value}

  @combining %{window_sum: "Add", window_product: "Mul", window_max: "Max", window_min: "Min"}
  @reducing %{
    window_sum: "ReduceSum",
    window_product: "ReduceProd",
    window_max: "ReduceMax",
    window_min: "ReduceMin"
  }
  @most_pooled_taps 16
  @functions %{window_sum: "sum", window_product: "product", window_max: "max", window_min: "min"}

  @doc "`type` is the result's. All four can take one axis at a time."
  @spec aggregate(atom(), Value.t(), tuple(), keyword(), Value.type()) :: Value.t()
  def aggregate(op, x, window, options, type) do
    x = Types.widen(x, type)
    padded = pad(x, options[:padding], identity(op, type))
    sweeps = sweeps(padded, window, options)

    result =
      (op == :window_max && max_pool(x, sweeps, options[:padding])) ||
        Enum.reduce(sweeps, padded, &along(op, &2, &1))

    Types.narrow(result, type)
  end

  @spec fold(Value.t(), Value.t(), tuple(), keyword(), (Value.t(), Value.t() -> Value.t())) ::
          Value.t()
  def fold(x, initial, window, options, combine) do
    padded = pad(x, options[:padding], initial)
    cells = cells(padded, window, options)
    shape = Enum.map(sweeps(padded, window, options), & &1.count)
    padded |> at(cells) |> Reductions.fold_axes(initial, [0], combine) |> reshape(shape)
  end

  @doc "Where each cell of each window lies in the flat input, as s64[cells, windows]."
  @spec cells(Value.shape(), Value.shape(), [pos_integer()], [pos_integer()]) :: Value.t()
  def cells(sizes, window, strides, dilations) do
    counts = Enum.zip_with([sizes, window, strides, dilations], &count/1)

    offsets = fn shape, steps ->
      for {step, axis} <- Enum.with_index(steps), reduce: scalar(0, {:s, 64}) do
        sum ->
          add(sum, multiply(places(shape, axis), step * Enum.product(Enum.drop(sizes, axis + 1))))
      end
    end

    add(
      reshape(offsets.(window, dilations), [Enum.product(window), 1]),
      reshape(offsets.(counts, strides), [Enum.product(counts)])
    )
  end

  @doc "How many windows fit along an axis, given its size and their taps, stride and dilation."
  @spec count([pos_integer()]) :: pos_integer()
  def count([size, taps, stride, dilation]), do: div(size - (taps - 1) * dilation - 1, stride) + 1

  @doc "Adds each element of `source` where its window of `x` has its last extreme one."
  @spec scatter(String.t(), [Value.t()], tuple(), keyword()) :: Value.t()
  def scatter(search, [x, source, initial], window, options) do
    padded = pad(x, options[:padding], cast(initial, x.type))
    cells = cells(padded, window, options)
    chosen = Reductions.place_of(search, at(padded, cells), 0, true)
    targets = new("GatherElements", [cells, chosen], [axis: 0], cells.type, chosen.shape)
    {size, count} = {Enum.product(padded.shape), Enum.product(source.shape)}
    operands = [expand(initial, [size]), reshape(targets, [count]), reshape(source, [count])]

    "ScatterElements"
    |> new(operands, [reduction: "add"], source.type, [size])
    |> reshape(padded.shape)
    |> pad(Enum.map(options[:padding], fn {low, high} -> {-low, -high} end), initial)
  end

  defp cells(padded, window, options),
    do: cells(padded.shape, Tuple.to_list(window), options[:strides], dilations(options))

  defp at(x, cells), do: x |> reshape([Enum.product(x.shape)]) |> gather(cells, 0)

  defp dilations(options),
    do: options[:window_dilations] || Enum.map(options[:strides], fn _stride -> 1 end)

  defp sweeps(padded, window, options) do
    dilations = dilations(options)

    for {axis, size, taps, stride, dilation} <-
          Enum.zip([
            axes(padded.shape),
            padded.shape,
            Tuple.to_list(window),
            options[:strides],
            dilations
          ]) do
      count = count([size, taps, stride, dilation])
      %{axis: axis, taps: taps, stride: stride, dilation: dilation, count: count}
    end
  end

  defp along(_op, x, %{taps: 1} = sweep), do: slice(x, sweep.axis, 0, sweep.count, sweep.stride)

  defp along(op, %{type: {:f, _bits}} = x, %{count: 1} = sweep),
    do: reduce(@reducing[op], slice(x, sweep.axis, 0, sweep.taps, sweep.dilation), [sweep.axis])

  # A pooling layer keeps to ONNX's own operators, so that its model can be exported.
  defp along(op, %{type: {:f, 32}} = x, sweep) when sweep.taps <= @most_pooled_taps do
    0..(sweep.taps - 1)
    |> Enum.map(&slice(x, sweep.axis, &1 * sweep.dilation, sweep.count, sweep.stride))
    |> Enum.reduce(&binary(@combining[op], &2, &1))
  end

  defp along(op, x, sweep) do
    attributes =
      [function: @functions[op], size: sweep.taps] ++
        Enum.to_list(Map.take(sweep, [:axis, :stride, :dilation]))

    shape = List.replace_at(x.shape, sweep.axis, sweep.count)
    new("cix_p1.WindowReduce", [x], attributes, x.type, shape)
  end

  # ONNX pools over all but the first two axes, and has no window that lies wholly in the padding.
  defp max_pool(%{type: {:f, 32}} = x, [_, _, _, _] = sweeps, padding) do
    is_plain = fn sweep ->
      {sweep.taps, sweep.stride, Enum.at(padding, sweep.axis)} == {1, 1, {0, 0}}
    end

    fits = fn sweep ->
      sweep.dilation == 1 and
        Enum.all?(Tuple.to_list(Enum.at(padding, sweep.axis)), &(&1 in 0..(sweep.taps - 1)))
    end

    with {[batch, channels], pooled} <- Enum.split_with(sweeps, is_plain),
         true <- Enum.all?(pooled, fits) do
      order = Enum.map([batch, channels | pooled], & &1.axis)
      {lows, highs} = padding |> pick(Enum.drop(order, 2)) |> Enum.unzip()

      attributes = [
        kernel_shape: Enum.map(pooled, & &1.taps),
        strides: Enum.map(pooled, & &1.stride),
        pads: lows ++ highs
      ]

      shape = sweeps |> Enum.map(& &1.count) |> pick(order)
      "MaxPool" |> new([transpose(x, order)], attributes, x.type, shape) |> transpose_back(order)
    else
      _no_image -> nil
    end
  end

  defp max_pool(_x, _sweeps, _padding), do: nil

  defp identity(:window_sum, _type), do: 0
  defp identity(:window_product, _type), do: 1
  defp identity(:window_max, {:u, _bits}), do: 0
  defp identity(:window_max, {:s, bits}), do: -(1 <<< (bits - 1))
  defp identity(:window_max, _float), do: :neg_infinity
  defp identity(:window_min, {:u, bits}), do: (1 <<< bits) - 1
  defp identity(:window_min, {:s, bits}), do: (1 <<< (bits - 1)) - 1
  defp identity(:window_min, _float), do: :infinity
end
