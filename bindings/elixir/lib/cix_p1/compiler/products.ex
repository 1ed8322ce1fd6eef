defmodule CixP1.Compiler.Products do
  @moduledoc false
  # Nx's dot products, convolutions and triangular systems. Both operands have one type.

  import CixP1.Compiler.Value

  alias CixP1.Compiler.{Movement, Value, Windows}

  @doc "Each operand comes with its contracted axes and its batch axes."
  @spec dot({Value.t(), [integer()], [integer()]}, {Value.t(), [integer()], [integer()]}) ::
          Value.t()
  def dot({a, a_depth, a_batch}, {b, b_depth, b_batch}) do
    {a_free, b_free} =
      {axes(a.shape) -- (a_batch ++ a_depth), axes(b.shape) -- (b_batch ++ b_depth)}

    [batch, rows, columns] = [
      pick(a.shape, a_batch),
      pick(a.shape, a_free),
      pick(b.shape, b_free)
    ]

    depth = Enum.product(pick(a.shape, a_depth))
    # Without a batch the rows keep their axes, so that a bias can join the product.
    a_rows = if batch == [] and rows != [], do: rows, else: [Enum.product(rows)]
    a = a |> transpose(a_batch ++ a_free ++ a_depth) |> reshape(batch ++ a_rows ++ [depth])

    b =
      b
      |> transpose(b_batch ++ b_depth ++ b_free)
      |> reshape(batch ++ [depth, Enum.product(columns)])

    reshape(matmul(a, b), batch ++ rows ++ columns)
  end

  @spec conv(Value.t(), Value.t(), keyword()) :: Value.t()
  def conv(x, kernel, options) do
    x = transpose(x, options[:input_permutation])
    kernel = transpose(kernel, options[:kernel_permutation])

    x
    |> in_groups(kernel, options[:batch_group_size], &convolve_dilated(&1, &2, options))
    |> transpose_back(options[:output_permutation])
  end

  @doc "Solves by substitution, a row in each turn of a loop."
  @spec triangular_solve(Value.t(), Value.t(), keyword()) :: Value.t()
  def triangular_solve(a, b, options) do
    is_vector = length(b.shape) < length(a.shape)
    from_left = options[:left_side]
    flips = options[:transform_a] == :transpose == from_left

    columns =
      cond do
        is_vector -> reshape(b, b.shape ++ [1])
        from_left -> b
        true -> flip(b)
      end

    x = substitute(if(flips, do: flip(a), else: a), columns, options[:lower] != flips)
    if is_vector or from_left, do: reshape(x, b.shape), else: flip(x)
  end

  defp substitute(a, b, is_lower) do
    {down, across} = {length(a.shape) - 2, length(a.shape) - 1}
    size = List.last(a.shape)

    fold(size, expand(scalar(0, b.type), b.shape), [a, b], fn turn, x ->
      at = reshape(if(is_lower, do: turn, else: subtract(size - 1, turn)), [1])
      row = gather(a, at, down)

      known =
        where(compare(if(is_lower, do: "Less", else: "Greater"), places([size], 0), at), row, 0)

      solved = divide(subtract(gather(b, at, down), matmul(known, x)), gather(row, at, across))
      where(compare("Equal", places([size, 1], 0), at), solved, x)
    end)
  end

  defp flip(x) do
    {batch, [down, across]} = Enum.split(axes(x.shape), -2)
    transpose(x, batch ++ [across, down])
  end

  # Narrow integers give the same low bits in 32.
  defp matmul(%{type: {_kind, bits} = type} = a, b) when bits < 32,
    do: cast(matmul(cast(a, {:s, 32}), cast(b, {:s, 32})), type)

  defp matmul(a, b),
    do: new("MatMul", [a, b], [], a.type, List.replace_at(a.shape, -1, List.last(b.shape)))

  # Each part of the batch meets its own part of the filters.
  defp in_groups(x, kernel, count, convolve) do
    part = fn %{shape: [size | _]} = whole, group ->
      slice(whole, 0, group * div(size, count), div(size, count))
    end

    concatenate(
      for(group <- 0..(count - 1), do: convolve.(part.(x, group), part.(kernel, group))),
      1
    )
  end

  defp convolve_dilated(x, %{shape: [_filters, _depth | window]} = kernel, options) do
    steps = options[:input_dilation]

    if x.type == {:f, 32} and length(window) <= 3 and Enum.max(steps) > 1,
      do: convolve_transposed(x, kernel, options),
      else: x |> Movement.dilate([1, 1 | steps], scalar(0, x.type)) |> convolve(kernel, options)
  end

  # This gives the same as a dilated input does, without multiplying the zeros between its cells.
  defp convolve_transposed(x, %{shape: [filters, depth | window]} = kernel, options) do
    {[batch, _channels | sizes], groups} = {x.shape, options[:feature_group_size]}
    {steps, dilations} = {options[:input_dilation], options[:kernel_dilation]}
    reaches = Enum.zip_with(window, dilations, &((&1 - 1) * &2))

    flipped =
      for {size, axis} <- Enum.with_index(window, 2),
          reduce: kernel,
          do: (taps -> slice(taps, axis, size - 1, size, -1))

    weights =
      flipped
      |> reshape([groups, div(filters, groups), depth, Enum.product(window)])
      |> transpose([0, 2, 1, 3])
      |> reshape([groups * depth, div(filters, groups) | window])

    whole =
      Enum.zip_with([sizes, steps, reaches], fn [n, step, reach] -> (n - 1) * step + 1 + reach end)

    margins =
      Enum.zip_with(options[:padding], reaches, fn {low, high}, n -> {low - n, high - n} end)

    attributes = [strides: steps, dilations: dilations, group: groups]

    padded =
      "ConvTranspose"
      |> new([x, weights], attributes, x.type, [batch, filters | whole])
      |> pad([{0, 0}, {0, 0} | margins], 0)

    for {stride, axis} <- Enum.with_index(options[:strides], 2),
        reduce: padded,
        do: (y -> slice(y, axis, 0, div(Enum.at(y.shape, axis) - 1, stride) + 1, stride))
  end

  defp convolve(x, %{shape: [filters, depth | window]} = kernel, options) do
    {strides, dilations, groups} =
      {options[:strides], options[:kernel_dilation], options[:feature_group_size]}

    padded = pad(x, [{0, 0}, {0, 0} | options[:padding]], 0)
    [batch, _channels | sizes] = padded.shape

    outputs = Enum.zip_with([sizes, window, strides, dilations], &Windows.count/1)

    if x.type == {:f, 32} and length(window) <= 3 do
      {lows, highs} = Enum.unzip(options[:padding])

      {x, pads} =
        if Enum.min(lows ++ highs) >= 0, do: {x, [pads: lows ++ highs]}, else: {padded, []}

      attributes = [strides: strides, dilations: dilations, group: groups] ++ pads
      new("Conv", [x, kernel], attributes, x.type, [batch, filters | outputs])
    else
      cells = Windows.cells(sizes, window, strides, dilations)
      [taps, places] = cells.shape
      patches = padded |> reshape([batch, groups, depth, Enum.product(sizes)]) |> gather(cells, 3)
      rows = div(filters, groups)

      operands = [
        reshape(kernel, [groups, rows, depth * taps]),
        reshape(patches, [batch, groups, depth * taps, places])
      ]

      "MatMul"
      |> new(operands, [], x.type, [batch, groups, rows, places])
      |> reshape([batch, filters | outputs])
    end
  end
end
