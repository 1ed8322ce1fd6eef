defmodule CixP1.Compiler.Protobuf do
  @moduledoc false
  # The messages of an ONNX file, as iodata. The integers are the numbers of their fields.

  import Bitwise

  alias CixP1.Compiler.Value

  @ir_version 10
  @opset 21
  @type_numbers %{
    {:f, 32} => 1,
    {:u, 8} => 2,
    {:s, 8} => 3,
    {:u, 16} => 4,
    {:s, 16} => 5,
    {:s, 32} => 6,
    {:s, 64} => 7,
    {:pred, 8} => 9,
    {:f, 16} => 10,
    {:f, 64} => 11,
    {:u, 32} => 12,
    {:u, 64} => 13,
    {:bf, 16} => 16,
    {:f8_e4m3fn, 8} => 17,
    {:f, 8} => 19
  }

  @doc "A graph is any number of the fields below, in any order."
  @spec model(iodata(), [String.t()]) :: iodata()
  def model(graph, domains) do
    opsets =
      for domain <- ["" | domains],
          do: field(8, [field(1, domain), field(2, if(domain == "", do: @opset, else: 1))])

    [field(1, @ir_version), field(2, "npu"), opsets, field(7, graph)]
  end

  @spec graph_name(String.t()) :: iodata()
  def graph_name(name), do: field(2, name)

  @spec input(String.t(), Value.type(), Value.shape()) :: iodata()
  def input(name, type, shape), do: field(11, port(name, type, shape))

  @spec output(String.t(), Value.type(), Value.shape()) :: iodata()
  def output(name, type, shape), do: field(12, port(name, type, shape))

  @spec initializer(String.t(), Value.type(), Value.shape(), binary()) :: iodata()
  def initializer(name, type, shape, data) do
    field(5, [
      Enum.map(shape, &field(1, &1)),
      field(2, number_of(type)),
      field(8, name),
      field(9, data)
    ])
  end

  @doc "`op` may open with a domain and a dot."
  @spec node(String.t(), [String.t()], [String.t()], keyword()) :: iodata()
  def node(op, inputs, outputs, attributes) do
    {domain, [name]} = op |> String.split(".") |> Enum.split(-1)

    field(1, [
      Enum.map(inputs, &field(1, &1)),
      Enum.map(outputs, &field(2, &1)),
      field(4, name),
      for(
        {key, value} <- attributes,
        do: field(5, [field(1, Atom.to_string(key)), attribute(value)])
      ),
      Enum.map(domain, &field(7, &1))
    ])
  end

  defp attribute(value) when is_float(value), do: [field(20, 1), field(2, value)]
  defp attribute(value) when is_integer(value), do: [field(20, 2), field(3, value)]
  defp attribute(value) when is_binary(value), do: [field(20, 3), field(4, value)]
  defp attribute(values) when is_list(values), do: [field(20, 7), Enum.map(values, &field(8, &1))]
  defp attribute({:type, type}), do: attribute(number_of(type))
  defp attribute({:graph, fields}), do: [field(20, 5), field(6, fields)]

  defp port(name, type, shape) do
    sizes = Enum.map(shape, &field(1, field(1, &1)))
    [field(1, name), field(2, field(1, [field(1, number_of(type)), field(2, sizes)]))]
  end

  defp number_of(type), do: Map.fetch!(@type_numbers, type)

  defp field(number, value) when is_integer(value),
    do: [varint(number <<< 3), varint(value &&& 0xFFFFFFFFFFFFFFFF)]

  defp field(number, value) when is_float(value),
    do: [varint(number <<< 3 ||| 5), <<value::little-float-32>>]

  defp field(number, bytes),
    do: [varint(number <<< 3 ||| 2), varint(IO.iodata_length(bytes)), bytes]

  defp varint(number) when number < 128, do: <<number>>
  defp varint(number), do: <<1::1, number::7, varint(number >>> 7)::binary>>
end
