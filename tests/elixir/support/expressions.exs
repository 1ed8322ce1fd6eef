defmodule CixP1.Expressions do
  @moduledoc "Nx's expression graphs as data that needs no Nx, and the comparison of its results."

  alias CixP1.Compiler.Types
  alias CixP1.Tensor

  def path, do: CixP1.Case.fixture("nx_expressions.etf")

  @doc "Gives the term with a number in place of each node, and the nodes. Else sharing would be lost."
  def flatten(term) do
    {flat, nodes} = number(term, %{})
    {flat, nodes |> Map.values() |> Enum.sort()}
  end

  def unflatten({flat, nodes}) do
    built =
      Enum.reduce(nodes, %{}, fn {n, node}, built -> Map.put(built, n, link(node, built)) end)

    link(flat, built)
  end

  @doc "Whether two tensors' bytes agree: integers exactly, and floats within a few roundings."
  def agree?(actual, expected, type, tolerance \\ nil) do
    {{_kind, bits} = stored, _shape} = Types.stored(type, [])

    tolerance =
      tolerance ||
        if(type == {:bf, 16},
          do: 8.0e-3,
          else: %{8 => 0, 16 => 1.0e-3, 32 => 2.0e-6, 64 => 1.0e-12}[bits]
        )

    [ours, theirs] =
      for data <- [actual, expected],
          do: data |> Types.unpack(type) |> Tensor.new(stored, {nil}) |> Tensor.to_flat_list()

    length(ours) == length(theirs) and
      Enum.all?(Enum.zip_with(ours, theirs, &near?(&1, &2, tolerance)))
  end

  defp near?(a, b, tolerance) when is_float(a) and is_float(b),
    do: abs(a - b) <= tolerance * max(abs(b), 1)

  defp near?(a, b, _tolerance), do: a == b

  defp number(%{data: %{id: id} = data} = tensor, nodes) do
    nodes =
      if is_map_key(nodes, id) do
        nodes
      else
        {arguments, nodes} = number(data.args, nodes)
        n = map_size(nodes)

        node =
          tensor
          |> Map.take([:__struct__, :type, :shape, :vectorized_axes])
          |> Map.put(:data, %{id: n, op: data.op, args: arguments})

        Map.put(nodes, id, {n, node})
      end

    {{:node, elem(nodes[id], 0)}, nodes}
  end

  defp number(list, nodes) when is_list(list), do: Enum.map_reduce(list, nodes, &number/2)

  defp number(tuple, nodes) when is_tuple(tuple) do
    {list, nodes} = number(Tuple.to_list(tuple), nodes)
    {List.to_tuple(list), nodes}
  end

  # Only gradients read a node's metadata.
  defp number(map, nodes) when is_map(map) and not is_struct(map), do: {%{}, nodes}
  defp number(other, nodes) when is_function(other) or is_reference(other), do: {:left_out, nodes}
  defp number(other, nodes), do: {other, nodes}

  defp link({:node, n}, built), do: built[n]

  defp link(%{data: %{args: arguments}} = node, built),
    do: put_in(node.data.args, link(arguments, built))

  defp link(list, built) when is_list(list), do: Enum.map(list, &link(&1, built))

  defp link(tuple, built) when is_tuple(tuple),
    do: tuple |> Tuple.to_list() |> link(built) |> List.to_tuple()

  defp link(other, _built), do: other
end
