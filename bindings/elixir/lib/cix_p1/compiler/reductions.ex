defmodule CixP1.Compiler.Reductions do
  @moduledoc false
  # Nx's operations that combine or order the elements along axes.

  import CixP1.Compiler.Value

  alias CixP1.Compiler.{Complex, Types, Value}

  @s64 {:s, 64}

  @doc "`type` is the result's. The reduced axes stay, or are gone, whichever is easier."
  @spec lower(atom(), Types.held(), keyword(), Value.type()) :: Types.held() | nil
  def lower(op, x, options, _type) when op in [:all, :any] do
    truths = cast(Complex.truth_of(x), {:u, 8})
    lower(if(op == :all, do: :reduce_min, else: :reduce_max), truths, options, {:u, 8})
  end

  def lower(:sum, {_re, _im} = z, options, type),
    do: Complex.parts([z], fn [x] -> lower(:sum, x, options, Types.carrier(type)) end)

  def lower(_op, {_re, _im}, _options, _type), do: nil

  def lower(op, x, options, type) when op in [:sum, :product] do
    name = if op == :sum, do: "ReduceSum", else: "ReduceProd"
    name |> reduce(Types.widen(x, type), options[:axes] || axes(x.shape)) |> Types.narrow(type)
  end

  def lower(op, x, options, type) when op in [:reduce_max, :reduce_min] do
    name = if op == :reduce_max, do: "ReduceMax", else: "ReduceMin"
    name |> reduce(Types.ordered(x), options[:axes] || axes(x.shape)) |> Types.widen(type)
  end

  def lower(op, x, options, type) when op in [:argmax, :argmin] do
    {x, axis} =
      if axis = options[:axis], do: {x, axis}, else: {reshape(x, [Enum.product(x.shape)]), 0}

    found =
      place_of(
        if(op == :argmax, do: "ArgMax", else: "ArgMin"),
        x,
        axis,
        options[:tie_break] == :high
      )

    Types.as_type(found, type)
  end

  def lower(:sort, %{shape: []} = x, _options, _type), do: x
  def lower(:argsort, %{shape: []}, _options, type), do: scalar(0, Types.carrier(type))

  def lower(op, x, options, type) when op in [:sort, :argsort] do
    axis = options[:axis]
    [values, indices] = top_k(x, axis, Enum.at(x.shape, axis), options[:direction] == :desc)
    Types.as_type(if(op == :sort, do: values, else: indices), type)
  end

  @doc "The index of the first or the last extreme element. As in Nx, the last NaN comes before that."
  @spec place_of(String.t(), Value.t(), non_neg_integer(), boolean()) :: Value.t()
  def place_of(op, x, axis, takes_last) do
    attributes = [axis: axis, select_last_index: if(takes_last, do: 1, else: 0)]
    found = new(op, [Types.ordered(x)], attributes, @s64, List.replace_at(x.shape, axis, 1))

    if match?({:f, _bits}, x.type) do
      last_nan = reduce("ReduceMax", where(test("IsNaN", x), places(x.shape, axis), -1), [axis])
      where(compare("Less", last_nan, 0), found, last_nan)
    else
      found
    end
  end

  @doc "Gives values and indices. Equal ones keep their order, and NaN is the largest."
  @spec top_k(Value.t(), non_neg_integer(), pos_integer(), boolean()) :: [Value.t()]
  def top_k(x, axis, count, takes_largest) do
    {keys, shape} = {Types.ordered(x), List.replace_at(x.shape, axis, count)}
    attributes = [axis: axis, largest: if(takes_largest, do: 1, else: 0)]

    [values, indices] =
      several("TopK", [keys, integers([count])], attributes, [{keys.type, shape}, {@s64, shape}])

    [cast(values, x.type), indices]
  end

  @doc "Calls `combine` with each slice along the axes in turn, and with its own last result."
  @spec fold_axes(Value.t(), Value.t(), [non_neg_integer()], (Value.t(), Value.t() -> Value.t())) ::
          Value.t()
  def fold_axes(x, initial, over, combine) do
    {over, kept} = {Enum.sort(over), axes(x.shape) -- over}
    {count, shape} = {Enum.product(pick(x.shape, over)), pick(x.shape, kept)}
    slices = x |> transpose(over ++ kept) |> reshape([count | shape])

    fold(
      count,
      expand(initial, shape),
      [slices],
      &expand(combine.(gather(slices, &1, 0), &2), shape)
    )
  end
end
