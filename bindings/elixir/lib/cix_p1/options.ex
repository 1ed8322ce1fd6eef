defmodule CixP1.Options do
  @moduledoc false
  # Checks the options that the binding itself acts on. The rest go to CixP1.Options.Native.

  import CixP1.Errors

  @defaults %{
    timeout_ms: 5000,
    as: :binary,
    quantize: false,
    profile: false,
    local: false,
    descriptors: false,
    prepared_for: nil,
    validate: true,
    context: nil
  }
  @flags [:quantize, :profile, :local, :descriptors, :validate]
  @longest_timeout_ms div(0x7FFFFFFFFFFFFFFF, 1_000_000)

  @type settings :: %{
          timeout_ms: CixP1.timeout_ms(),
          as: :binary | :tensor | :nx,
          quantize: boolean(),
          profile: boolean(),
          local: boolean(),
          descriptors: boolean(),
          prepared_for: [map()] | nil,
          validate: boolean(),
          context: CixP1.Context.t() | nil
        }

  @spec take(term(), [atom()]) :: CixP1.result(settings())
  def take(options, allowed) do
    with :ok <- only(options, allowed), do: over_defaults(options)
  end

  @doc "Refuses all but a keyword list of these keys."
  @spec only(term(), [atom()]) :: CixP1.status()
  def only([], _allowed), do: :ok

  def only([{key, _value} | rest], allowed) do
    if key in allowed,
      do: only(rest, allowed),
      else: invalid_argument("unknown option #{brief(key)}; the options are #{inspect(allowed)}")
  end

  def only(other, _allowed), do: not_keywords(other)

  @doc "The options with these keys, and the others."
  @spec split(term(), [atom()]) :: CixP1.result({keyword(), keyword()})
  def split(options, keys) do
    if Keyword.keyword?(options),
      do: {:ok, Keyword.split(options, keys)},
      else: not_keywords(options)
  end

  @doc "The settings of the options with these keys, and the other options."
  @spec pop(term(), [atom()]) :: CixP1.result({settings(), keyword()})
  def pop(options, keys) do
    with {:ok, {own, others}} <- split(options, keys),
         {:ok, settings} <- over_defaults(own),
         do: {:ok, {settings, others}}
  end

  @doc "The option :timeout_ms of a call that by default has no limit."
  @spec timeout_or_none(keyword()) :: CixP1.result(CixP1.timeout_ms())
  def timeout_or_none(options) do
    timeout_ms = Keyword.get(options, :timeout_ms, :infinity)
    with :ok <- check(:timeout_ms, timeout_ms), do: {:ok, timeout_ms}
  end

  @doc "nil is no limit."
  @spec nanoseconds(CixP1.timeout_ms()) :: pos_integer() | nil
  def nanoseconds(timeout_ms) when timeout_ms in 1..@longest_timeout_ms,
    do: timeout_ms * 1_000_000

  def nanoseconds(_timeout_ms), do: nil

  @spec takes(atom(), String.t(), term()) :: {:error, String.t()}
  def takes(key, wanted, value),
    do: invalid_argument("option #{inspect(key)} takes #{wanted}, got #{brief(value)}")

  @spec not_keywords(term()) :: {:error, String.t()}
  def not_keywords(other), do: invalid_argument("options are a keyword list, got #{brief(other)}")

  defp over_defaults([]), do: {:ok, @defaults}

  defp over_defaults([{key, value} | rest]) do
    with :ok <- check(key, value),
         {:ok, settings} <- over_defaults(rest),
         do: {:ok, %{settings | key => value}}
  end

  defp check(:timeout_ms, value) when is_integer(value) or value == :infinity, do: :ok
  defp check(:timeout_ms, value), do: takes(:timeout_ms, "an integer or :infinity", value)
  defp check(:as, value) when value in [:binary, :tensor, :nx], do: :ok
  defp check(:as, value), do: takes(:as, ":binary, :tensor or :nx", value)
  defp check(:context, value) when is_struct(value, CixP1.Context), do: :ok
  defp check(:context, value), do: takes(:context, "a CixP1.Context", value)

  defp check(:prepared_for, value) do
    if is_list(value) and not List.improper?(value) and Enum.all?(value, &is_map/1),
      do: :ok,
      else: takes(:prepared_for, "a list of descriptors", value)
  end

  defp check(flag, value) when flag in @flags and is_boolean(value), do: :ok
  defp check(flag, value), do: takes(flag, "true or false", value)
end
