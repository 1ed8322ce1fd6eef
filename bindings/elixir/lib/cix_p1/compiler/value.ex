defmodule CixP1.Compiler.Value do
  @moduledoc false
  # A tensor of an ONNX graph, which holds the node that computes it. Equal computations get equal
  # ids. Values share their inputs, so they must not be sent to another process, which would copy
  # each once for every path to it.

  @derive {Inspect, only: [:op, :type, :shape]}
  @enforce_keys [:id, :op, :inputs, :attributes, :type, :shape]
  defstruct @enforce_keys

  @type type :: {atom(), pos_integer()}
  @type shape :: [non_neg_integer()]
  @typedoc "A node with several outputs has no type, and each output is an `:output` of it."
  @type t :: %__MODULE__{
          id: binary(),
          op: String.t() | :constant | :input | :parameter | :output,
          inputs: [t() | nil],
          attributes: keyword(),
          type: type() | nil,
          shape: shape()
        }
  @typedoc "A number takes the type of the operand beside it."
  @type operand :: t() | CixP1.Tensor.real()

  @pred {:pred, 8}
  @s64 {:s, 64}

  @spec new(String.t() | atom(), [t() | nil], keyword(), type() | nil, shape()) :: t()
  def new(op, inputs, attributes, type, shape) do
    identity = {op, ids(inputs), Enum.map(attributes, &identify/1), type, shape}
    id = :erlang.md5(:erlang.term_to_iovec(identity))
    %__MODULE__{id: id, op: op, inputs: inputs, attributes: attributes, type: type, shape: shape}
  end

  @doc "The outputs of a node that has several, each with its type and shape."
  @spec several(String.t(), [t() | nil], keyword(), [{type(), shape()}]) :: [t()]
  def several(op, inputs, attributes, specs) do
    node = new(op, inputs, attributes, nil, [length(specs)])

    for {{type, shape}, i} <- Enum.with_index(specs),
        do: new(:output, [node], [at: i], type, shape)
  end

  @spec constant(binary(), type(), shape()) :: t()
  def constant(data, type, shape), do: new(:constant, [], [data: data], type, shape)

  @spec scalar(CixP1.Tensor.real(), type()) :: t()
  def scalar(number, {kind, bits} = type) when kind in [:s, :u, :pred],
    do: constant(<<number::native-size(bits)>>, type, [])

  def scalar(number, type), do: constant(CixP1.Tensor.from_list(number, type).data, type, [])

  @spec integers([integer()]) :: t()
  def integers(list),
    do: constant(for(n <- list, into: "", do: <<n::native-64>>), @s64, [length(list)])

  @doc "The numbers from 0 in s64, along one axis of a shape whose other sizes are 1."
  @spec places(shape(), non_neg_integer()) :: t()
  def places(shape, axis) do
    count = Enum.at(shape, axis)
    range = new("Range", Enum.map([0, count, 1], &scalar(&1, @s64)), [], @s64, [count])
    reshape(range, for(a <- axes(shape), do: if(a == axis, do: count, else: 1)))
  end

  @doc "A node whose result is like its first input."
  @spec unary(String.t(), t(), keyword()) :: t()
  def unary(op, x, attributes \\ []), do: new(op, [x], attributes, x.type, x.shape)

  @spec binary(String.t(), operand(), operand(), keyword()) :: t()
  def binary(op, a, b, attributes \\ []) do
    [a, b] = alike(a, b)
    new(op, [a, b], attributes, a.type, broadcast(a.shape, b.shape))
  end

  @spec add(operand(), operand()) :: t()
  def add(a, b), do: binary("Add", a, b)
  @spec subtract(operand(), operand()) :: t()
  def subtract(a, b), do: binary("Sub", a, b)
  @spec multiply(operand(), operand()) :: t()
  def multiply(a, b), do: binary("Mul", a, b)
  @spec divide(operand(), operand()) :: t()
  def divide(a, b), do: binary("Div", a, b)

  @spec compare(String.t(), operand(), operand()) :: t()
  def compare(op, a, b) do
    [a, b] = alike(a, b)
    new(op, [a, b], [], @pred, broadcast(a.shape, b.shape))
  end

  @spec test(String.t(), t()) :: t()
  def test(op, x), do: new(op, [x], [], @pred, x.shape)

  @spec truth(t()) :: t()
  def truth(%{type: @pred} = x), do: x
  def truth(x), do: unary("Not", compare("Equal", x, 0))

  @spec where(t(), operand(), operand()) :: t()
  def where(condition, a, b) do
    [a, b] = alike(a, b)

    new(
      "Where",
      [condition, a, b],
      [],
      a.type,
      broadcast(condition.shape, broadcast(a.shape, b.shape))
    )
  end

  @spec cast(t(), type()) :: t()
  def cast(%{type: type} = x, type), do: x

  def cast(x, {:f, 8} = type),
    do: new("Cast", [x], [to: {:type, type}, saturate: 0], type, x.shape)

  def cast(x, type), do: new("Cast", [x], [to: {:type, type}], type, x.shape)

  @spec reshape(t(), shape()) :: t()
  def reshape(%{shape: shape} = x, shape), do: x
  def reshape(%{op: "Reshape", inputs: [x, _sizes]}, shape), do: reshape(x, shape)
  def reshape(x, shape), do: new("Reshape", [x, integers(shape)], [], x.type, shape)

  @spec expand(t(), shape()) :: t()
  def expand(%{shape: shape} = x, shape), do: x
  def expand(x, shape), do: new("Expand", [x, integers(shape)], [], x.type, shape)

  @spec transpose(t(), [non_neg_integer()]) :: t()
  def transpose(%{op: "Transpose", inputs: [x], attributes: [perm: before]}, order),
    do: transpose(x, pick(before, order))

  def transpose(x, order) do
    if order == axes(x.shape),
      do: x,
      else: new("Transpose", [x], [perm: order], x.type, pick(x.shape, order))
  end

  @doc "Undoes `transpose/2` with this order."
  @spec transpose_back(t(), [non_neg_integer()]) :: t()
  def transpose_back(x, order),
    do: transpose(x, order |> Enum.with_index() |> Enum.sort() |> Enum.map(&elem(&1, 1)))

  @doc "`count` cells of an axis, from `first` on."
  @spec slice(t(), non_neg_integer(), integer(), pos_integer(), integer()) :: t()
  def slice(x, axis, first, count, step \\ 1) do
    if {first, count, step} == {0, Enum.at(x.shape, axis), 1} do
      x
    else
      past = first + (count - 1) * step + if(step > 0, do: 1, else: -1)
      # An end of -1 would count from the other side.
      past = if past < 0, do: -Enum.at(x.shape, axis) - 1, else: past
      operands = Enum.map([first, past, axis, step], &integers([&1]))
      new("Slice", [x | operands], [], x.type, List.replace_at(x.shape, axis, count))
    end
  end

  @spec gather(t(), t(), non_neg_integer()) :: t()
  def gather(x, indices, axis) do
    shape = x.shape |> List.replace_at(axis, indices.shape) |> List.flatten()
    new("Gather", [x, indices], [axis: axis], x.type, shape)
  end

  @spec concatenate([t()], non_neg_integer()) :: t()
  def concatenate([only], _axis), do: only

  def concatenate([first | _] = parts, axis) do
    size = parts |> Enum.map(&Enum.at(&1.shape, axis)) |> Enum.sum()
    new("Concat", parts, [axis: axis], first.type, List.replace_at(first.shape, axis, size))
  end

  @spec stack([t()], non_neg_integer()) :: t()
  def stack(parts, axis),
    do: parts |> Enum.map(&reshape(&1, List.insert_at(&1.shape, axis, 1))) |> concatenate(axis)

  @doc "A negative margin cuts cells off."
  @spec pad(t(), [{integer(), integer()}], operand()) :: t()
  def pad(x, margins, fill) do
    [x, fill] = alike(x, fill)

    {lows, highs} =
      margins |> Enum.map(fn {low, high} -> {max(low, 0), max(high, 0)} end) |> Enum.unzip()

    shape = Enum.zip_with([x.shape, lows, highs], &Enum.sum/1)

    padded =
      if shape == x.shape,
        do: x,
        else: new("Pad", [x, integers(lows ++ highs), fill], [], x.type, shape)

    for {{low, high}, axis} <- Enum.with_index(margins), reduce: padded do
      y -> slice(y, axis, max(-low, 0), Enum.at(x.shape, axis) + low + high)
    end
  end

  @doc "The reduced axes stay, with a size of 1."
  @spec reduce(String.t(), t(), [non_neg_integer()]) :: t()
  def reduce(_op, x, []), do: x

  def reduce(op, x, over) do
    shape = for {size, axis} <- Enum.with_index(x.shape), do: if(axis in over, do: 1, else: size)
    new(op, [x, integers(Enum.sort(over))], [], x.type, shape)
  end

  @doc "The results of one branch or the other. Only the one that is taken runs."
  @spec branch(t(), [t()], [t()]) :: [t()]
  def branch(condition, if_true, if_false) do
    branches = [then_branch: {:graph, [], if_true}, else_branch: {:graph, [], if_false}]
    several("If", [condition], branches, specs(if_true))
  end

  @doc """
  Replaces the values by what `turn` gives, for as long as `goes_on` says so. Those two may read the
  `unchanging` values, which are computed once.
  """
  @spec loop([t()], [t()], ([t()] -> t()), ([t()] -> [t()])) :: [t()]
  def loop(initial, unchanging, goes_on, turn) do
    [_count, _going | variables] =
      parameters =
      for {type, shape} <- [{@s64, []}, {@pred, []} | specs(initial)],
          do: new(:parameter, [], [unique: System.unique_integer()], type, shape)

    next = turn.(variables)
    body = {:graph, parameters, [goes_on.(next) | next]}

    several(
      "Loop",
      [nil, goes_on.(initial) | initial],
      [body: body, keeps_outside: unchanging],
      specs(initial)
    )
  end

  @doc "Calls `turn` with each index below `count`, as an s64, and with its own last result."
  @spec fold(pos_integer(), t(), [t()], (t(), t() -> t())) :: t()
  def fold(count, initial, unchanging, turn) do
    goes_on = fn [index, _value] -> compare("Less", index, count) end
    next = fn [index, value] -> [add(index, 1), turn.(index, value)] end
    List.last(loop([scalar(0, @s64), initial], unchanging, goes_on, next))
  end

  @spec axes(list()) :: [non_neg_integer()]
  def axes(shape), do: Enum.to_list(0..(length(shape) - 1)//1)

  @spec pick([item], [non_neg_integer()]) :: [item] when item: term()
  def pick(list, indices), do: Enum.map(indices, &Enum.at(list, &1))

  defp specs(values), do: Enum.map(values, &{&1.type, &1.shape})

  defp alike(%__MODULE__{} = a, %__MODULE__{} = b), do: [a, b]
  defp alike(%__MODULE__{} = a, number), do: [a, scalar(number, a.type)]
  defp alike(number, %__MODULE__{} = b), do: [scalar(number, b.type), b]

  defp broadcast(a, b) when length(a) < length(b), do: broadcast([1 | a], b)
  defp broadcast(a, b) when length(a) > length(b), do: broadcast(a, [1 | b])
  defp broadcast(a, b), do: Enum.zip_with(a, b, &max/2)

  defp ids(values), do: Enum.map(values, &(&1 && &1.id))
  defp identify({name, {:graph, parameters, results}}), do: {name, ids(parameters), ids(results)}
  defp identify({:keeps_outside, values}), do: ids(values)
  defp identify(attribute), do: attribute
end
