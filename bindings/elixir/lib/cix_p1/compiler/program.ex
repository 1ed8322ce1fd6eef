defmodule CixP1.Compiler.Program do
  @moduledoc false
  # A function as an ONNX graph, with how its arguments and results cross. Both are Nx's bytes.

  alias CixP1.Compiler.{Lowering, Protobuf, Types, Value, Writer}
  alias CixP1.Graph

  @enforce_keys [:id, :graph, :operators, :inputs, :weights, :result_types]
  defstruct @enforce_keys

  @typedoc "A parameter that the graph reads, by its position."
  @type parameter :: %{
          position: non_neg_integer(),
          name: String.t(),
          type: Value.type(),
          shape: Value.shape()
        }
  @type t :: %__MODULE__{
          id: reference(),
          graph: binary(),
          operators: [String.t()],
          inputs: [parameter()],
          weights: [parameter()],
          result_types: [Value.type()]
        }

  @doc "The parameters at the `frozen` positions become weights."
  @spec new([Lowering.expression()], [Lowering.expression()], [non_neg_integer()], [atom()]) ::
          t()
  def new(parameters, results, frozen, hooks) do
    {weights, inputs} = Enum.split_with(parameters, &(hd(&1.data.args) in frozen))
    {weights, inputs} = {ports(weights, "weight"), ports(inputs, "input")}

    values =
      Map.new(weights ++ inputs, fn port ->
        {type, shape} = Types.stored(port.type, port.shape)

        {port.position,
         Types.load(Value.new(:input, [], [name: port.name], type, shape), port.type)}
      end)

    types = Enum.map(results, & &1.type)

    {graph, read, operators} =
      results
      |> Lowering.lower(values, hooks)
      |> Enum.zip_with(types, &Types.store/2)
      |> Writer.write()

    names = MapSet.new(read, & &1.attributes[:name])

    [inputs, weights] =
      for ports <- [inputs, weights], do: Enum.filter(ports, &(&1.name in names))

    %__MODULE__{
      id: make_ref(),
      graph: graph,
      operators: operators,
      inputs: inputs,
      weights: weights,
      result_types: types
    }
  end

  @doc "Takes the data of each weight."
  @spec to_onnx(t(), [bitstring()]) :: binary()
  def to_onnx(program, weights) do
    inputs =
      for port <- program.inputs do
        {type, shape} = Types.stored(port.type, port.shape)
        Protobuf.input(port.name, type, shape)
      end

    initializers =
      Enum.zip_with(program.weights, weights, fn port, data ->
        {type, shape} = Types.stored(port.type, port.shape)
        Protobuf.initializer(port.name, type, shape, Types.unpack(data, port.type))
      end)

    domains = if Enum.any?(program.operators, &private?/1), do: ["cix_p1"], else: []
    IO.iodata_to_binary(Protobuf.model([inputs, initializers, program.graph], domains))
  end

  @doc "The operators that are our own, or newer than the opset that we write."
  @spec unportable(t()) :: [String.t()]
  def unportable(program), do: Enum.filter(program.operators, &(private?(&1) or &1 == "BitCast"))

  @spec run(t(), Graph.t(), [bitstring()], CixP1.timeout_ms()) :: CixP1.result([bitstring()])
  def run(program, graph, inputs, timeout_ms) do
    inputs = Enum.zip_with(inputs, program.inputs, &Types.unpack(&1, &2.type))

    with {:ok, outputs} <- CixP1.run(graph, inputs, timeout_ms: timeout_ms),
         do: {:ok, Enum.zip_with(outputs, program.result_types, &Types.pack/2)}
  end

  defp ports(parameters, prefix) do
    for {%{data: %{args: [position]}} = parameter, number} <- Enum.with_index(parameters),
        do: %{
          position: position,
          name: "#{prefix}_#{number}",
          type: parameter.type,
          shape: Lowering.shape_of(parameter)
        }
  end

  defp private?(operator), do: String.starts_with?(operator, "cix_p1.")
end
