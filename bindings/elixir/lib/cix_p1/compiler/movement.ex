defmodule CixP1.Compiler.Movement do
  @moduledoc false
  # Nx's operations that pick or rearrange elements. All their data has one type.

  import CixP1.Compiler.Value

  alias CixP1.Compiler.Value

  @s64 {:s, 64}

  @doc "Takes the operation's data, its other arguments, and the result's shape."
  @spec lower(atom(), [Value.t()], list(), Value.shape()) :: Value.t()
  def lower(op, [x], _arguments, shape) when op in [:reshape, :squeeze], do: reshape(x, shape)
  def lower(:transpose, [x], [order], _shape), do: transpose(x, order)
  def lower(:concatenate, parts, [axis], _shape), do: concatenate(parts, axis)
  def lower(:stack, parts, [axis], _shape), do: stack(parts, axis)

  def lower(:broadcast, [x], [_shape, targets], shape) do
    sizes = Map.new(Enum.zip(targets, x.shape))
    x |> reshape(Enum.map(axes(shape), &Map.get(sizes, &1, 1))) |> expand(shape)
  end

  def lower(:reverse, [x], [over], shape),
    do: Enum.reduce(over, x, &slice(&2, &1, Enum.at(shape, &1) - 1, Enum.at(shape, &1), -1))

  def lower(:pad, [x, fill], [config], _shape) do
    x
    |> dilate(Enum.map(config, &(elem(&1, 2) + 1)), fill)
    |> pad(Enum.map(config, &Tuple.delete_at(&1, 2)), fill)
  end

  def lower(:slice, [x], [starts, lengths, strides], shape) do
    for {axis, start, length, stride, count} <-
          Enum.zip([axes(shape), starts, lengths, strides, shape]),
        reduce: x do
      y ->
        room = Enum.at(x.shape, axis) - length

        if is_integer(start) or room == 0,
          do: slice(y, axis, clamp(start, room), count, stride),
          else: gather(y, add(multiply(places([count], 0), stride), clamp(start, room)), axis)
    end
  end

  def lower(:put_slice, [x, update], [starts], shape) do
    starts =
      Enum.zip_with([starts, shape, update.shape], fn [start, size, own] ->
        clamp(start, size - own)
      end)

    if Enum.all?(starts, &is_integer/1) do
      put_at(x, update, starts, 0)
    else
      start = starts |> Enum.map(&if(is_integer(&1), do: scalar(&1, @s64), else: &1)) |> stack(0)
      new("cix_p1.UpdateSlice", [x, update, start], [], x.type, shape)
    end
  end

  def lower(:take, [x], [indices, axis], _shape), do: gather(x, checked(indices), axis)

  def lower(:take_along_axis, [x], [indices, axis], shape),
    do: new("GatherElements", [x, checked(indices)], [axis: axis], x.type, shape)

  def lower(:gather, [x], [indices, options], shape),
    do:
      new(
        "GatherND",
        [transpose(x, indexed_first(x, options)), checked(indices)],
        [],
        x.type,
        shape
      )

  def lower(op, [x, updates], [indices, options], _shape)
      when op in [:indexed_add, :indexed_put] do
    order = indexed_first(x, options)
    moved = transpose(x, order)
    {leading, [depth]} = Enum.split(indices.shape, -1)
    count = Enum.product(leading)

    operands = [
      moved,
      reshape(checked(indices), [count, depth]),
      reshape(updates, [count | Enum.drop(moved.shape, depth)])
    ]

    reduction = if op == :indexed_add, do: "add", else: "none"

    "ScatterND"
    |> new(operands, [reduction: reduction], x.type, moved.shape)
    |> transpose_back(order)
  end

  @doc "Spreads the cells of each axis so many places apart."
  @spec dilate(Value.t(), [pos_integer()], Value.t()) :: Value.t()
  def dilate(x, steps, fill) do
    shape = Enum.zip_with(x.shape, steps, &((&1 - 1) * &2 + 1))

    if shape == x.shape,
      do: x,
      else: new("cix_p1.Dilate", [x, integers(steps), fill], [], x.type, shape)
  end

  @doc "Counts along an axis, or with nil through all the elements, in s64."
  @spec iota(Value.shape(), non_neg_integer() | nil) :: Value.t()
  def iota(shape, nil), do: reshape(places([Enum.product(shape)], 0), shape)
  def iota(shape, axis), do: expand(places(shape, axis), shape)

  defp clamp(_start, 0), do: 0
  defp clamp(start, room) when is_integer(start), do: start |> max(0) |> min(room)
  defp clamp(%{type: {:u, 64}} = start, room), do: cast(binary("Min", start, room), @s64)
  defp clamp(start, room), do: binary("Min", binary("Max", cast(start, @s64), 0), room)

  defp put_at(_x, update, [], _axis), do: update

  defp put_at(x, update, [start | starts], axis) do
    {size, own} = {Enum.at(x.shape, axis), Enum.at(update.shape, axis)}
    around = fn first, count -> if count > 0, do: [slice(x, axis, first, count)], else: [] end
    middle = put_at(slice(x, axis, start, own), update, starts, axis + 1)
    concatenate(around.(0, start) ++ [middle | around.(start + own, size - start - own)], axis)
  end

  defp indexed_first(x, options), do: options[:axes] ++ (axes(x.shape) -- options[:axes])

  # Nx refuses a negative index, which ONNX would count from the end. No axis is as long as this.
  defp checked(indices) do
    wide = cast(indices, @s64)
    where(compare("Less", wide, 0), -2_147_483_648, wide)
  end
end
