defmodule CixP1.Compiler.Writer do
  @moduledoc false
  # Writes the nodes behind some values as an ONNX graph. Each goes in the innermost subgraph that
  # holds all of its readers, so a branch computes what it alone needs.

  alias CixP1.Compiler.{Protobuf, Value}

  @doc "Gives all the graph's fields but its inputs, then the inputs that it reads, and its operators."
  @spec write([Value.t()]) :: {binary(), [Value.t()], [String.t()]}
  def write(results) do
    {readers_first, _seen} = Enum.reduce(results, {[], %{}}, &visit/2)
    scopes = Enum.reduce(readers_first, read_in(%{}, results, []), &place_inputs/2)
    values = Enum.reverse(readers_first)
    names = values |> Enum.with_index() |> Enum.reduce(%{}, &name/2) |> name_outputs(results)
    nodes = Enum.filter(values, &is_binary(&1.op))
    state = %{names: names, scopes: scopes, nodes: Enum.group_by(nodes, &scopes[&1.id])}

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

    {values, seen} = Enum.reduce(Enum.concat([value.inputs | inner]), found, &visit/2)
    {[value | values], Map.put(seen, value.id, true)}
  end

  # A scope is the path of subgraphs from the main graph.
  defp place_inputs(value, scopes) do
    scope = scopes[value.id] || []

    for {key, {:graph, _parameters, results}} <- value.attributes,
        reduce: read_in(scopes, value.inputs, scope) do
      scopes -> read_in(scopes, results, scope ++ [{value.id, key}])
    end
  end

  defp read_in(scopes, values, scope) do
    for %{id: id} <- values,
        reduce: scopes,
        do: (scopes -> Map.update(scopes, id, scope, &common(&1, scope)))
  end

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
        own? = is_binary(result.op) and state.scopes[id] == scope and not is_map_key(taken, id)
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
      Enum.map(value.attributes, fn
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
