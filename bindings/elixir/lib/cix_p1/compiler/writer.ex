defmodule CixP1.Compiler.Writer do
  @moduledoc false
  # Writes the nodes behind some values as an ONNX graph. A node that only some branches read is
  # written in each of those, so it runs only if one is taken: it may be slow, or fail.

  alias CixP1.Compiler.{Protobuf, Value}

  # Branches within copied branches would else multiply without bound.
  @most_copies 16

  @doc "Gives all the graph's fields but its inputs, then the inputs that it reads, and its operators."
  @spec write([Value.t()]) :: {binary(), [Value.t()], [String.t()]}
  def write(results) do
    {readers_first, _seen} = Enum.reduce(results, {[], %{}}, &visit/2)
    scopes = Enum.reduce(readers_first, read_in(%{}, results, [[]]), &place_inputs/2)
    values = Enum.reverse(readers_first)
    names = values |> Enum.with_index() |> Enum.reduce(%{}, &name/2) |> name_outputs(results)
    nodes = Enum.filter(values, &is_binary(&1.op))
    placed = for node <- nodes, scope <- scopes[node.id], do: {scope, node}

    state = %{
      names: names,
      scopes: scopes,
      nodes: Enum.group_by(placed, &elem(&1, 0), &elem(&1, 1))
    }

    constants =
      for %{op: :constant} = value <- values,
          do:
            Protobuf.initializer(
              names[value.id],
              value.type,
              value.shape,
              value.attributes[:data]
            )

    graph = IO.iodata_to_binary([constants, graph("output", [], results, state)])
    {graph, Enum.filter(values, &(&1.op == :input)), nodes |> Enum.map(& &1.op) |> Enum.uniq()}
  end

  defp visit(nil, found), do: found
  defp visit(%{id: id}, {_values, seen} = found) when is_map_key(seen, id), do: found

  defp visit(value, found) do
    inner =
      for {_key, {:graph, parameters, results}} <- value.attributes, do: parameters ++ results

    {values, seen} = Enum.reduce(Enum.concat([reads(value) | inner]), found, &visit/2)
    {[value | values], Map.put(seen, value.id, true)}
  end

  defp reads(value), do: value.inputs ++ Keyword.get(value.attributes, :keeps_outside, [])

  # A scope is the path of subgraphs from the main graph. By now all the value's readers have theirs.
  defp place_inputs(%{inputs: [], op: op}, scopes) when is_atom(op), do: scopes

  defp place_inputs(value, scopes) do
    own = fewest(scopes[value.id])
    scopes = scopes |> Map.put(value.id, own) |> read_in(reads(value), own)

    for {key, {:graph, _parameters, results}} <- value.attributes, reduce: scopes do
      scopes -> read_in(scopes, results, Enum.map(own, &(&1 ++ [{value.id, key}])))
    end
  end

  defp read_in(scopes, values, where) do
    for %{id: id} <- values,
        reduce: scopes,
        do: (scopes -> Map.update(scopes, id, where, &(where ++ &1)))
  end

  defp fewest(scopes) do
    scopes = Enum.uniq(scopes)

    outermost =
      Enum.reject(scopes, fn scope ->
        Enum.any?(scopes, &(&1 != scope and List.starts_with?(scope, &1)))
      end)

    # What both branches read is computed in any case.
    joined =
      for scope <- outermost,
          {around, [{id, :then_branch}]} <- [Enum.split(scope, -1)],
          (around ++ [{id, :else_branch}]) in outermost,
          do: around

    cond do
      joined != [] ->
        fewest(joined ++ outermost)

      length(outermost) <= @most_copies ->
        outermost

      true ->
        for {_loop, within} <- Enum.group_by(outermost, &loop_of/1),
            do: Enum.reduce(within, &common/2)
    end
  end

  defp loop_of(scope), do: scope |> Enum.reverse() |> Enum.drop_while(&(elem(&1, 1) != :body))

  defp common([same | a], [same | b]), do: [same | common(a, b)]
  defp common(_a, _b), do: []

  defp name({value, number}, names) do
    Map.put(
      names,
      value.id,
      case value do
        %{op: :input} -> value.attributes[:name]
        %{op: :output, inputs: [node]} -> "#{names[node.id]}_#{value.attributes[:at]}"
        _other -> "v#{number}"
      end
    )
  end

  defp name_outputs(names, results) do
    for {%{op: op} = result, index} when is_binary(op) <- Enum.reverse(Enum.with_index(results)),
        into: names,
        do: {result.id, "output_#{index}"}
  end

  # Each output needs a node of its own within the graph. A result that has none is copied.
  defp graph(name, scope, results, state) do
    {outputs, _taken} =
      Enum.map_reduce(Enum.with_index(results), %{}, fn {%{id: id} = result, index}, taken ->
        own? = is_binary(result.op) and scope in state.scopes[id] and not is_map_key(taken, id)
        output = if own?, do: state.names[id], else: "#{name}_#{index}"
        copy = if own?, do: [], else: Protobuf.node("Identity", [state.names[id]], [output], [])
        {[copy, Protobuf.output(output, result.type, result.shape)], Map.put(taken, id, true)}
      end)

    nodes = Enum.map(Map.get(state.nodes, scope, []), &write_node(&1, scope, state))
    [Protobuf.graph_name(name), nodes, outputs]
  end

  defp write_node(value, scope, %{names: names} = state) do
    name = names[value.id]

    outputs =
      if value.type, do: [name], else: for(at <- 0..(hd(value.shape) - 1), do: "#{name}_#{at}")

    attributes =
      Enum.map(Keyword.delete(value.attributes, :keeps_outside), fn
        {key, {:graph, parameters, results}} ->
          inputs = Enum.map(parameters, &Protobuf.input(names[&1.id], &1.type, &1.shape))

          {key,
           {:graph, [inputs, graph("#{name}_#{key}", scope ++ [{value.id, key}], results, state)]}}

        attribute ->
          attribute
      end)

    Protobuf.node(
      value.op,
      Enum.map(value.inputs, &if(&1, do: names[&1.id], else: "")),
      outputs,
      attributes
    )
  end
end
