defmodule CixP1.Context do
  @moduledoc """
  The threads that graphs run on, and the queue that their runs wait in.

  One context can hold many graphs. It is released once it, and every graph and job made from it, is
  closed or garbage collected. An idle context uses no CPU.
  """

  alias CixP1.{Errors, Nif, Options}

  @enforce_keys [:resource]
  defstruct @enforce_keys

  @type t :: %__MODULE__{resource: reference()}
  @type info :: %{isa: atom(), threads: pos_integer(), queue: non_neg_integer()}
  @type option :: {:threads, pos_integer()} | {:isa, atom() | String.t()} | {:queue, integer()}

  @doc """
  Makes a context. It needs no NPU.

    * `:threads` - how many one run may use. Default: `NPU_THREADS`, or the cores at hand.
    * `:isa` - one of `isas/0`. Default: `NPU_ISA`, or the best that the CPU has.
    * `:queue` - how many runs may wait for their turn. Default: 1024.
  """
  @spec new([option()]) :: CixP1.result(t())
  def new(options \\ []) do
    with {:ok, encoded} <- Options.Native.encode(options),
         {:ok, resource} <- Nif.context_new(encoded),
         do: {:ok, %__MODULE__{resource: resource}}
  end

  @doc false
  @spec pop_option(term()) :: CixP1.result({t(), other_options :: keyword()})
  def pop_option(options) do
    with {:ok, {settings, others}} <- Options.pop(options, [:context]),
         {:ok, context} <- or_shared(settings.context),
         do: {:ok, {context, others}}
  end

  @doc "The settings in force."
  @spec info(t()) :: CixP1.result(info())
  def info(%__MODULE__{resource: resource}), do: Nif.context_info(resource)

  @doc "The instruction sets that this build and this CPU both have, slowest first."
  @spec isas() :: [atom()]
  def isas, do: Errors.unwrap!(Nif.isa_names())

  @doc "Closes the context for every process that holds it. Its graphs go on working."
  @spec close(t()) :: :ok
  def close(%__MODULE__{resource: resource}), do: Nif.close(resource)

  defp or_shared(%__MODULE__{} = context), do: {:ok, context}

  # If two first calls race, one context is used once and collected.
  defp or_shared(nil) do
    with nil <- :persistent_term.get(__MODULE__, nil),
         {:ok, _context} = shared <- new() do
      :persistent_term.put(__MODULE__, shared)
      shared
    end
  end
end
