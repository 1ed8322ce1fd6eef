defmodule CixP1.Generator do
  @moduledoc """
  A conversation with a decoder: its tokens so far, and their cache.

      {:ok, generator} = CixP1.Generator.new(graph)
      generator |> CixP1.Generator.generate(prompt, stop: [2]) |> Enum.each(&IO.inspect/1)

  It serves one process at a time. A call that overlaps another is an error, except for `cancel/1`
  and `close/1`. Any number of generators may share a graph.
  """

  alias CixP1.{Errors, Graph, Inputs, Nif, Options}

  @enforce_keys [:resource, :graph]
  defstruct @enforce_keys

  @type t :: %__MODULE__{resource: reference(), graph: Graph.t()}
  @type token :: non_neg_integer()

  @doc """
  Makes a generator, which keeps its graph alive.

    * `:context_length` - the most tokens that the model takes; more are a `limit` error. By default
      it is read from the `genai_config.json` or `config.json` beside the model's file.
  """
  @spec new(Graph.t(), keyword()) :: CixP1.result(t())
  def new(%Graph{} = graph, options \\ []) do
    with {:ok, encoded} <- Options.Native.encode(options),
         {:ok, resource} <- Nif.generator_new(graph.resource, encoded),
         do: {:ok, %__MODULE__{resource: resource, graph: graph}}
  end

  @doc """
  A stream that adds `tokens` to the conversation, and computes those after them.

  A failure raises a `RuntimeError` with the message that other functions would return. Tokens that
  were given out stay in the conversation. If a failure comes first, the prompt is taken back.

    * `:max_tokens` - Default: 64.
    * `:stop` - tokens that end the stream. Such a one joins the conversation, but is not given out.
    * `:temperature` - 0 takes the likeliest token. It is the default, but 1 with the next two.
    * `:top_k`, `:top_p` - draw among so many of the likeliest tokens, or among the fewest that have
      this share of the probability.
    * `:seed` - makes the draws repeatable.
    * `:timeout_ms` - for the whole stream. Default: `:infinity`.
    * `:encoder_output` - a tensor, for Whisper and T5. It starts a new conversation.
  """
  @spec generate(t(), [token()], keyword()) :: Enumerable.t()
  def generate(%__MODULE__{resource: resource}, tokens, options \\ [])
      when is_list(tokens) do
    {own, others} = Errors.unwrap!(Options.split(options, [:timeout_ms, :encoder_output]))
    timeout_ns = Options.nanoseconds(Errors.unwrap!(Options.timeout_or_none(own)))
    encoded = Errors.unwrap!(Options.Native.encode(others))

    start = fn ->
      output =
        own[:encoder_output] && raising(Inputs.prepare(own[:encoder_output], :encoder_output))

      raising(Nif.generator_start(resource, tokens, output, encoded, timeout_ns))
    end

    Stream.resource(start, &next(resource, &1), fn _turn -> :ok end)
  end

  @doc "Copies a value to an input that the generator cannot supply, and starts afresh."
  @spec set_input(t(), String.t() | atom(), CixP1.input()) :: CixP1.status()
  def set_input(%__MODULE__{resource: resource}, name, input) do
    with {:ok, input} <- Inputs.prepare(input, name),
         do: Nif.generator_set_input(resource, Inputs.key(name), input)
  end

  @doc "The conversation so far: prompts and answers."
  @spec tokens(t()) :: CixP1.result([token()])
  def tokens(%__MODULE__{resource: resource}), do: Nif.generator_tokens(resource)

  @doc "Keeps the first `length` tokens and their cache, so that a system prompt is computed once."
  @spec rewind(t(), non_neg_integer()) :: CixP1.status()
  def rewind(%__MODULE__{resource: resource}, length \\ 0),
    do: Nif.generator_rewind(resource, length)

  @doc "Ends the stream's token in progress, or else its next, with a `cancelled` error."
  @spec cancel(t()) :: CixP1.status()
  def cancel(%__MODULE__{resource: resource}), do: Nif.generator_cancel(resource)

  @doc "Cancels, and releases the generator and its cache without waiting for garbage collection."
  @spec close(t()) :: :ok
  def close(%__MODULE__{resource: resource}), do: Nif.close(resource)

  defp next(resource, turn) do
    case raising(Nif.generator_next(resource, turn)) do
      nil -> {:halt, turn}
      token -> {[token], turn}
    end
  end

  defp raising({:ok, value}), do: value
  defp raising({:error, message}), do: raise(message)
end
