defmodule CixP1.Outline do
  @moduledoc """
  What a model's file declares. Nothing is compiled, so it also describes a model that cannot run.

  `constant_size` is the bytes of weights and other constants, before any packing. `signature` is the
  one that is described, or `nil` if the model has none.
  """

  alias CixP1.{Context, Graph, Nif, Options}

  @enforce_keys [:inputs, :outputs, :operators, :constant_size, :signature, :signatures]
  defstruct @enforce_keys

  @typedoc "An operator's number and name in the model, and the name of its first output."
  @type operator :: %{index: integer(), op: String.t(), name: String.t()}

  @typedoc "The descriptor of a string, a resource or the like has the `data_type` `nil`."
  @type t :: %__MODULE__{
          inputs: [Graph.descriptor()],
          outputs: [Graph.descriptor()],
          operators: [operator()],
          constant_size: non_neg_integer(),
          signature: String.t() | nil,
          signatures: [String.t()]
        }

  @doc """
  Reads a model's file. It takes the options of `CixP1.Graph.load/3`, and `:context` as
  `CixP1.Compute` does. A `.cix` is `unsupported`, since only libnoe reads one.
  """
  @spec read(String.t(), keyword()) :: CixP1.result(t())
  def read(path, options \\ []) when is_binary(path) do
    read_with(options, &Nif.outline_read(&1, path, &2))
  end

  @doc "Reads a model from its bytes, with the options of `read/2`."
  @spec read_binary(binary(), keyword()) :: CixP1.result(t())
  def read_binary(model, options \\ []) when is_binary(model) do
    read_with(options, &Nif.outline_read_binary(&1, model, &2))
  end

  defp read_with(options, native) do
    with {:ok, {context, options}} <- Context.pop_option(options),
         {:ok, encoded} <- Options.Native.encode(options),
         do: native.(context.resource, encoded)
  end
end
