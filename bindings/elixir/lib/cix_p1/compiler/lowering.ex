defmodule CixP1.Compiler.Lowering do
  @moduledoc false
  # Walks a graph of `Nx.Defn.Expr` nodes, and lowers those that hold other expressions. It reads
  # them as plain maps, and so needs no Nx.

  import CixP1.Compiler.Value

  alias CixP1.Compiler.{Complex, Elementwise, Operations, Reductions, Types, Value}

  @type expression :: struct()

  @on_each_element [
    :parameter,
    :constant,
    :metadata,
    :block,
    :as_type,
    :bitcast | Elementwise.ops()
  ]

  @doc "`parameters` are by their position. `hooks` are the names of those that have a handler."
  @spec lower([expression()], %{non_neg_integer() => Types.held()}, [atom()]) :: [Types.held()]
  def lower(expressions, parameters, hooks) do
    {values, _scope} =
      lower_all(expressions, %{parameters: parameters, hooks: hooks, known: %{}, only: nil})

    values
  end

  @doc "Vectorized axes come first."
  @spec shape_of(expression()) :: Value.shape()
  def shape_of(tensor), do: Keyword.values(tensor.vectorized_axes) ++ Tuple.to_list(tensor.shape)

  defp lower_all(expressions, scope),
    do: Enum.map_reduce(leaves(expressions), scope, &lower_one/2)

  defp leaves(%{__struct__: Nx.Tensor} = tensor), do: [tensor]
  defp leaves(list) when is_list(list), do: Enum.flat_map(list, &leaves/1)
  defp leaves(tuple) when is_tuple(tuple), do: leaves(Tuple.to_list(tuple))
  defp leaves(container), do: CixP1.Optional.module!(Nx.Defn.Composite).flatten_list([container])

  # A loop, a block and a function see only their own parameters.
  defp lower_inside(expressions, parameters, scope, only \\ nil) do
    by_position = parameters |> Enum.with_index(&{&2, &1}) |> Map.new()
    elem(lower_all(expressions, %{scope | parameters: by_position, known: %{}, only: only}), 0)
  end

  # An expression of a tuple gives a list.
  defp lower_one(%{data: %{id: id}}, %{known: known} = scope) when is_map_key(known, id),
    do: {known[id], scope}

  defp lower_one(%{data: %{id: id, op: op, args: arguments}} = tensor, scope) do
    if scope.only && not (op in scope.only and tensor.shape == {}),
      do: refuse("#{op} within the function of a reduce, which must be elementwise")

    {result, scope} = lower_node(op, arguments, tensor, scope)

    result =
      if is_list(result) and not match?({:tuple, _size}, tensor.type),
        do: hd(result),
        else: result

    {result, put_in(scope.known[id], result)}
  end

  defp lower_node(:parameter, [position], _tensor, scope),
    do: {Map.fetch!(scope.parameters, position), scope}

  defp lower_node(:metadata, [inner, _metadata], _tensor, scope), do: lower_all(inner, scope)

  defp lower_node(:constant, [%{re: re, im: im}], %{type: type} = tensor, scope),
    do:
      {{filled(re, Types.carrier(type), tensor), filled(im, Types.carrier(type), tensor)}, scope}

  defp lower_node(:constant, [number], tensor, scope),
    do: {filled(number, tensor.type, tensor), scope}

  defp lower_node(:tensor, [%{data: %{state: data}, type: type} = tensor], _tensor, scope) do
    {stored_type, shape} = Types.stored(type, shape_of(tensor))
    {data |> Types.unpack(type) |> constant(stored_type, shape) |> Types.load(type), scope}
  end

  defp lower_node(:elem, [tuple, index], _tensor, scope) do
    {values, scope} = lower_one(tuple, scope)
    {Enum.at(values, index), scope}
  end

  defp lower_node(:bitcast, [from], tensor, scope) do
    {x, scope} = lower_one(from, scope)
    {Types.bitcast(x, from.type, tensor.type), scope}
  end

  defp lower_node(:cond, [clauses, last], _tensor, scope) do
    types = Enum.map(leaves(last), & &1.type)
    {otherwise, scope} = lower_all(last, scope)

    {results, scope} =
      Enum.reduce(Enum.reverse(clauses), {store(otherwise, types), scope}, fn {test, body},
                                                                              {otherwise, scope} ->
        {[condition | results], scope} = lower_all([test, body], scope)
        {branch(Complex.truth_of(condition), store(results, types), otherwise), scope}
      end)

    {load(results, types), scope}
  end

  # What the body passes on unchanged, as it does a model's weights, stays outside the loop.
  defp lower_node(:while, [initial, _parameters, test, body], _tensor, scope) do
    {start, scope} = lower_all(initial, scope)
    body = leaves(body)

    changing =
      for {next, at} <- Enum.with_index(body),
          not match?(%{op: :parameter, args: [^at]}, next.data),
          do: at

    types = Enum.map(pick(body, changing), & &1.type)

    with_values =
      &Enum.reduce(Enum.zip(changing, load(&1, types)), start, fn {at, value}, all ->
        List.replace_at(all, at, value)
      end)

    goes_on = &Complex.truth_of(hd(lower_inside(test, with_values.(&1), scope)))
    turn = &store(lower_inside(pick(body, changing), with_values.(&1), scope), types)
    unchanging = Enum.flat_map(pick(start, axes(start) -- changing), &Types.parts/1)
    {with_values.(loop(store(pick(start, changing), types), unchanging, goes_on, turn)), scope}
  end

  defp lower_node(:block, [kind, arguments, default, _function], tensor, scope) do
    {operands, scope} = lower_all(Enum.take_while(arguments, &(not is_list(&1))), scope)

    {lower_block(kind, operands, tensor) || lower_inside(default, operands, scope, scope.only),
     scope}
  end

  defp lower_node(:fun, [_parameters, body, _origin], tensor, scope) do
    {&(body
       |> lower_inside([&1, &2], scope, @on_each_element)
       |> hd()
       |> Types.as_type(tensor.type)
       |> Types.widen(tensor.type)), scope}
  end

  defp lower_node(:hook, [inner, hook | _template], _tensor, scope) do
    check_hook(hook, scope)
    lower_all(inner, scope)
  end

  # This is how Nx 0.12 has hooks.
  defp lower_node(:attach_token, [%{data: %{args: [token]}}, inner], _tensor, scope) do
    Enum.each(token.hooks, &check_hook({:named, &1.name, &1.callback}, scope))
    lower_one(inner, scope)
  end

  # Nx makes constants of the starts that it was given as integers.
  defp lower_node(op, [x, [%{} | _] = starts | rest], tensor, scope)
       when op in [:slice, :put_slice] do
    starts = Enum.map(starts, &with(%{data: %{op: :constant, args: [number]}} <- &1, do: number))
    lower_operation(op, [x, starts | rest], tensor, scope)
  end

  defp lower_node(:runtime_call, _arguments, _tensor, _scope),
    do: refuse("runtime_call, which calls Elixir during a run")

  defp lower_node(op, arguments, tensor, scope), do: lower_operation(op, arguments, tensor, scope)

  defp lower_operation(op, arguments, tensor, scope) do
    {lowered, scope} = Enum.map_reduce(arguments, scope, &lower_argument/2)
    result = Operations.lower(op, lowered, tensor.type, shape_of(tensor))

    {result ||
       refuse(if(complex?([tensor | arguments]), do: "#{op} of complex numbers", else: op)),
     scope}
  end

  defp lower_argument(%{__struct__: Nx.Tensor} = tensor, scope), do: lower_one(tensor, scope)

  defp lower_argument(list, scope) when is_list(list),
    do: Enum.map_reduce(list, scope, &lower_argument/2)

  defp lower_argument(other, scope), do: {other, scope}

  defp lower_block(%{__struct__: Nx.Block.Take, axis: axis}, [x, indices], tensor),
    do: Operations.lower(:take, [x, indices, axis], tensor.type, shape_of(tensor))

  defp lower_block(%{__struct__: Nx.Block.TakeAlongAxis, axis: axis}, [x, indices], tensor),
    do: Operations.lower(:take_along_axis, [x, indices, axis], tensor.type, shape_of(tensor))

  defp lower_block(%{__struct__: Nx.Block.TopK, k: count}, [%Value{} = x], _tensor) do
    [values, indices] = Reductions.top_k(x, length(x.shape) - 1, count, true)
    [values, cast(indices, {:s, 32})]
  end

  defp lower_block(%{__struct__: Nx.Block.CumulativeSum} = sum, [%{type: type} = x], %{type: type})
       when elem(type, 1) >= 32,
       do:
         new(
           "CumSum",
           [x, scalar(sum.axis, {:s, 64})],
           [reverse: if(sum.reverse, do: 1, else: 0)],
           type,
           x.shape
         )

  defp lower_block(_kind, _operands, _tensor), do: nil

  defp filled(number, type, tensor),
    do: number |> scalar(Types.carrier(type)) |> Types.narrow(type) |> expand(shape_of(tensor))

  defp store(values, types), do: Enum.zip_with(values, types, &Types.store/2)
  defp load(values, types), do: Enum.zip_with(values, types, &Types.load/2)

  # A hook that nobody handles does nothing.
  defp check_hook({:token_hook, _tensors, hook}, scope), do: check_hook(hook, scope)
  defp check_hook({:fn, _function}, _scope), do: refuse("a hook, which calls Elixir during a run")

  defp check_hook({:named, name, function}, scope) do
    if function != nil or name in scope.hooks,
      do: refuse("the hook #{inspect(name)}, which calls Elixir during a run")
  end

  defp complex?(arguments), do: Enum.any?(arguments, &match?(%{type: {:c, _bits}}, &1))

  @spec refuse(String.t() | atom()) :: no_return()
  defp refuse(what),
    do: raise(ArgumentError, "unsupported: CixP1.Compiler cannot compile #{what}")
end
