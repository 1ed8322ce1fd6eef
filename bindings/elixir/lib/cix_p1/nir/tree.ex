defmodule CixP1.NIR.Tree do
  @moduledoc false
  # Graphs to and from the trees that the native functions take and give.

  alias CixP1.{Errors, NIR, Tensor}
  alias CixP1.NIR.Node

  @type t :: %{optional(binary()) => t() | Tensor.t() | {:strings, [integer()], [binary()]}}

  defguardp is_group(term) when is_map(term) and not is_struct(term)
  defguardp is_proper_list(term) when length(term) >= 0

  @spec to_graph(t()) :: NIR.t()
  def to_graph(tree) do
    {root, rest} = Map.pop!(tree, "node")
    {version, beside} = Map.pop(rest, "version")
    graph = to_node(root)
    unusual = unusual(%{"version" => version, "beside" => if(beside != %{}, do: {beside})})
    %{graph | version: version && only(version), stored: Map.merge(graph.stored, unusual)}
  end

  @spec from_graph(NIR.t()) :: CixP1.result(t())
  def from_graph(graph) do
    {beside} = Map.get(graph.stored, "beside", {%{}})
    tree = Map.put(beside, "node", from_node(graph))
    {:ok, if(graph.version, do: put_text(tree, "version", graph.version, graph), else: tree)}
  rescue
    error in ArgumentError -> Errors.invalid_argument(Exception.message(error))
  end

  defp to_node(group) do
    {own, fields} = Map.split(group, ["type", "metadata"])
    metadata = to_value(Map.get(own, "metadata", %{}))

    case only(own["type"]) do
      "NIRGraph" ->
        {%{"nodes" => nodes, "edges" => edges}, fields} = Map.split(fields, ["nodes", "edges"])

        %NIR{
          nodes: Map.new(nodes, fn {name, node} -> {name, to_node(node)} end),
          edges: to_edges(edges),
          version: nil,
          metadata: metadata,
          fields: to_value(fields),
          stored: unusual(if to_edges(edges) == [], do: Map.put(own, "edges", edges), else: own)
        }

      type ->
        %Node{type: type, fields: to_value(fields), metadata: metadata, stored: unusual(own)}
    end
  end

  # The entries that the struct's simpler form would not be written back as.
  defp unusual(entries) do
    Map.reject(entries, fn
      {"metadata", metadata} -> metadata != %{}
      {"edges", edges} -> edges == no_edges()
      {_key, value} -> value == nil or match?({:strings, [], _one}, value)
    end)
  end

  defp no_edges, do: Tensor.new(<<>>, :f64, {0})
  defp only({:strings, _shape, [text]}), do: text

  defp to_edges({:strings, _shape, names}),
    do: names |> Enum.chunk_every(2) |> Enum.map(&List.to_tuple/1)

  defp to_edges(%Tensor{}), do: []

  defp to_value(%Tensor{} = tensor), do: tensor
  defp to_value(%{} = group), do: Map.new(group, fn {name, value} -> {name, to_value(value)} end)
  defp to_value({:strings, [], [text]}), do: text
  defp to_value({:strings, [count], texts}) when count > 0, do: texts
  defp to_value(strings), do: strings

  defp from_node(%NIR{nodes: nodes}) when not is_group(nodes), do: refuse(nodes, "as its nodes")

  defp from_node(%NIR{} = graph) do
    nodes = Map.new(graph.nodes, fn {name, node} -> {text(name), from_node(node)} end)
    graph |> to_group("NIRGraph") |> Map.merge(%{"nodes" => nodes, "edges" => from_edges(graph)})
  end

  defp from_node(%Node{} = node), do: to_group(node, node.type)
  defp from_node(other), do: refuse(other, "as a node")

  defp to_group(%{fields: fields}, _type) when not is_group(fields),
    do: refuse(fields, "as fields")

  defp to_group(node, type) do
    group = node.fields |> from_value() |> put_text("type", type, node)

    if node.metadata == %{} and not is_map_key(node.stored, "metadata"),
      do: group,
      else: Map.put(group, "metadata", from_value(node.metadata))
  end

  defp put_text(group, key, value, node) do
    {:strings, shape, _old} = Map.get(node.stored, key, {:strings, [], []})
    Map.put(group, key, {:strings, shape, [text(value)]})
  end

  defp from_edges(%{edges: []} = graph), do: Map.get(graph.stored, "edges", no_edges())

  defp from_edges(%{edges: edges}) when is_proper_list(edges) do
    names =
      Enum.flat_map(edges, fn
        {source, target} -> [text(source), text(target)]
        other -> refuse(other, "as an edge")
      end)

    {:strings, [length(edges), 2], names}
  end

  defp from_edges(%{edges: other}), do: refuse(other, "as its edges")

  defp from_value(%Tensor{} = tensor), do: tensor

  defp from_value(group) when is_group(group),
    do: Map.new(group, fn {name, value} -> {text(name), from_value(value)} end)

  defp from_value(value) when is_binary(value), do: {:strings, [], [text(value)]}

  defp from_value({:strings, shape, texts}) when is_proper_list(texts),
    do: {:strings, shape, Enum.map(texts, &text/1)}

  defp from_value([first | _rest] = texts) when is_binary(first) and is_proper_list(texts),
    do: from_value({:strings, [length(texts)], texts})

  defp from_value(numbers) do
    flat = List.flatten([numbers])

    cond do
      not Enum.all?(flat, &(is_number(&1) or &1 in [true, false, :nan, :infinity, :neg_infinity])) ->
        refuse(numbers, "as a value")

      flat != [] and Enum.all?(flat, &is_boolean/1) ->
        Tensor.from_list(numbers, :pred)

      flat != [] and Enum.all?(flat, &is_integer/1) ->
        Tensor.from_list(numbers, :s64)

      true ->
        Tensor.from_list(numbers, :f64)
    end
  end

  defp text(value) do
    if is_binary(value) and not String.contains?(value, <<0>>),
      do: value,
      else: refuse(value, "as a name or a string")
  end

  @spec refuse(term(), String.t()) :: no_return()
  defp refuse(value, role) do
    raise ArgumentError, "a NIR file cannot hold #{Errors.brief(value)} #{role}"
  end
end
