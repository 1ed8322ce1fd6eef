defmodule CixP1.Builder do
  @moduledoc """
  Builds a graph from operations. `docs/builder.md` lists the operators and their attributes.

      {:ok, builder} = Builder.new()
      {:ok, x} = Builder.input(builder, Typespec.tensor(:f32, {nil, 3}), name: "x")
      {:ok, w} = Builder.constant(builder, Tensor.from_list([[1, 2, 3]], :f32))
      {:ok, y} = Builder.op(builder, :fully_connected, [x, w], activation: :relu)
      {:ok, graph} = Builder.build(builder, context, [y])

  A builder is a handle: calls change it in place, and tensors are its numbers. A type or shape that
  does not fit is reported by the call that brings it.
  """

  alias CixP1.{Context, Errors, Graph, Nif, Options, Tensor, Typespec}

  @enforce_keys [:resource]
  defstruct @enforce_keys

  @type t :: %__MODULE__{resource: reference()}
  @type id :: non_neg_integer()

  @typedoc "With a list of scales the tensor is quantized along `:axis`, by default the first."
  @type declaration ::
          {:name, String.t()}
          | {:scale, number() | [number()]}
          | {:zero_point, integer() | [integer()]}
          | {:axis, integer()}

  @declaration [:name, :scale, :zero_point, :axis]
  @of_result [:name, :type, :scale, :zero_point]

  @doc "Makes an empty builder."
  @spec new() :: CixP1.result(t())
  def new do
    with {:ok, resource} <- Nif.builder_new(), do: {:ok, %__MODULE__{resource: resource}}
  end

  @doc "The operators' names."
  @spec ops() :: [atom()]
  def ops, do: Errors.unwrap!(Nif.builder_ops())

  @doc "Declares the graph's next input. Dimensions may be dynamic."
  @spec input(t(), Typespec.t(), [declaration()]) :: CixP1.result(id())
  def input(%__MODULE__{resource: resource}, %Typespec{} = typespec, options \\ []) do
    with {:ok, descriptor} <- descriptor(options, @declaration, typed(typespec)),
         do: Nif.builder_input(resource, descriptor)
  end

  @doc "Declares weights, a bias or another constant, and copies its data."
  @spec constant(t(), Tensor.t(), [declaration()]) :: CixP1.result(id())
  def constant(
        %__MODULE__{resource: resource},
        %Tensor{data: data, typespec: typespec},
        options \\ []
      ) do
    with {:ok, descriptor} <- descriptor(options, @declaration, typed(typespec)),
         do: Nif.builder_constant(resource, descriptor, data)
  end

  @doc "Declares a result for `add/5`, which works out a `:type` or `:shape` that is left out."
  @spec tensor(t(), [
          declaration() | {:type, Typespec.type_or_name()} | {:shape, Typespec.shape()}
        ]) ::
          CixP1.result(id())
  def tensor(%__MODULE__{resource: resource}, options \\ []) do
    with {:ok, descriptor} <- descriptor(options, [:type, :shape | @declaration], %{}),
         do: Nif.builder_tensor(resource, descriptor)
  end

  @doc "Adds an operator that writes tensors declared with `tensor/2`."
  @spec add(t(), atom() | String.t(), [id()], [id()], keyword()) :: CixP1.status()
  def add(%__MODULE__{resource: resource}, op, inputs, outputs, attributes \\ [])
      when is_atom(op) or is_binary(op) do
    with {:ok, encoded} <- Options.Native.encode(attributes),
         do: Nif.builder_add(resource, to_string(op), inputs, outputs, encoded)
  end

  @doc """
  Declares a result and adds the operator that writes it.

  `:name`, `:type`, `:scale` and `:zero_point` describe the result. Other options are attributes.
  """
  @spec op(t(), atom() | String.t(), [id()], keyword()) :: CixP1.result(id())
  def op(%__MODULE__{} = builder, op, inputs, options \\ []) do
    with {:ok, {declaration, attributes}} <- Options.split(options, @of_result),
         {:ok, result} <- tensor(builder, declaration),
         :ok <- add(builder, op, inputs, [result], attributes),
         do: {:ok, result}
  end

  @doc "A tensor's descriptor, with what its operator has worked out."
  @spec describe(t(), id()) :: CixP1.result(Graph.descriptor())
  def describe(%__MODULE__{resource: resource}, id), do: Nif.builder_describe(resource, id)

  @doc "Compiles a graph with these outputs and the options of `CixP1.Graph.load/3`."
  @spec build(t(), Context.t(), [id()], keyword()) :: CixP1.result(Graph.t())
  def build(%__MODULE__{resource: resource}, %Context{} = context, outputs, options \\ []) do
    Graph.create(context, nil, options, &Nif.builder_build(resource, &1, outputs, &2))
  end

  @doc "Releases the builder. Its graphs do not need it."
  @spec close(t()) :: :ok
  def close(%__MODULE__{resource: resource}), do: Nif.close(resource)

  defp typed(%Typespec{type: type, shape: shape}),
    do: %{data_type: type, shape: Tuple.to_list(shape)}

  # As in any keyword list, the first of a key's values holds.
  defp descriptor(options, allowed, fields) do
    with :ok <- Options.only(options, allowed),
         do: {:ok, options |> Enum.reverse() |> Enum.into(fields, &field/1)}
  end

  defp field({:type, type}), do: {:data_type, type}
  defp field({:shape, shape}) when is_tuple(shape), do: {:shape, Tuple.to_list(shape)}
  defp field({:scale, scales}) when is_list(scales), do: {:axis_scales, scales}
  defp field({:zero_point, points}) when is_list(points), do: {:axis_zero_points, points}
  defp field(option), do: option
end
