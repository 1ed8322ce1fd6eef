defmodule CixP1.Onnx do
  @moduledoc "Writes small ONNX models whose names and nesting a test chooses."

  import Bitwise

  @types %{f32: 1, string: 8, pred: 9}

  def model(graph), do: field(1, 8) <> field(7, graph) <> field(8, field(2, 17))

  def graph(nodes, inputs, outputs), do: each(1, nodes) <> each(11, inputs) <> each(12, outputs)

  @doc "Attributes are subgraphs, by name."
  def operator(op, inputs, outputs, attributes \\ []) do
    subgraphs =
      for {name, graph} <- attributes, do: field(1, "#{name}") <> field(6, graph) <> field(20, 5)

    each(1, inputs) <> each(2, outputs) <> field(4, op) <> each(5, subgraphs)
  end

  def tensor(name, type \\ :f32, shape \\ [2]) do
    sizes = each(1, for(size <- shape, do: field(1, size)))
    field(1, name) <> field(2, field(1, field(1, @types[type]) <> field(2, sizes)))
  end

  defp each(number, values), do: Enum.map_join(values, &field(number, &1))

  defp field(number, value) when is_integer(value), do: varint(number <<< 3) <> varint(value)
  defp field(number, bytes), do: varint(number <<< 3 ||| 2) <> varint(byte_size(bytes)) <> bytes

  defp varint(value) when value < 128, do: <<value>>
  defp varint(value), do: <<1::1, value::7>> <> varint(value >>> 7)
end
