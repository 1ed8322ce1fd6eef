defmodule CixP1.Options do
  @moduledoc false
  # Checks the options that the binding acts on, and turns the core's into its strings.

  @defaults %{timeout_ms: 5000, as: :binary, quantize: false, profile: false, context: nil}
  @longest_timeout_ms div(0x7FFFFFFFFFFFFFFF, 1_000_000)

  @type settings :: %{
          timeout_ms: CixP1.timeout_ms(),
          as: :binary | :tensor,
          quantize: boolean(),
          profile: boolean(),
          context: CixP1.Context.t() | nil
        }

  @spec take(keyword(), [atom()]) :: CixP1.result(settings())
  def take([], _allowed), do: {:ok, @defaults}

  def take([{key, value} | rest], allowed) do
    with :ok <- known(key, allowed),
         :ok <- check(key, value),
         {:ok, settings} <- take(rest, allowed),
         do: {:ok, %{settings | key => value}}
  end

  def take(other, _allowed), do: not_keywords(other)

  @spec known(term(), [atom()]) :: CixP1.status()
  def known(key, allowed) do
    if key in allowed,
      do: :ok,
      else: invalid("unknown option #{brief(key)}; the options are #{inspect(allowed)}")
  end

  @doc "nil is no limit."
  @spec nanoseconds(CixP1.timeout_ms()) :: pos_integer() | nil
  def nanoseconds(timeout_ms) when timeout_ms in 1..@longest_timeout_ms,
    do: timeout_ms * 1_000_000

  def nanoseconds(_timeout_ms), do: nil

  @spec encode(keyword()) :: CixP1.result([{String.t(), String.t()}])
  def encode([]), do: {:ok, []}
  def encode([{_key, nil} | rest]), do: encode(rest)

  def encode([{key, value} | rest]) when is_atom(key) do
    texts = texts(key, value)

    if :error in texts do
      invalid("option #{inspect(key)} cannot be #{brief(value)}")
    else
      with {:ok, encoded} <- encode(rest) do
        {:ok, Enum.map(texts, &{Atom.to_string(key), &1}) ++ encoded}
      end
    end
  end

  def encode(other), do: not_keywords(other)

  @doc "A worker starts with the VM's variables, as a port does. C code never sees `put_env`."
  @spec with_environment([{String.t(), String.t()}]) :: [{String.t(), String.t()}]
  def with_environment(encoded) do
    if List.keymember?(encoded, "environment", 0),
      do: encoded,
      else:
        encoded ++ for({name, value} <- System.get_env(), do: {"environment", "#{name}=#{value}"})
  end

  @spec brief(term()) :: String.t()
  def brief(term), do: inspect(term, limit: 8, printable_limit: 40)

  defp check(:timeout_ms, value) when is_integer(value) or value == :infinity, do: :ok
  defp check(:as, value) when value in [:binary, :tensor], do: :ok
  defp check(flag, value) when flag in [:quantize, :profile] and is_boolean(value), do: :ok
  defp check(:context, value) when is_struct(value, CixP1.Context), do: :ok
  defp check(:context, value), do: takes(:context, "a CixP1.Context", value)
  defp check(:timeout_ms, value), do: takes(:timeout_ms, "an integer or :infinity", value)
  defp check(:as, value), do: takes(:as, ":binary or :tensor", value)
  defp check(flag, value), do: takes(flag, "true or false", value)

  defp texts(key, pairs)
       when key in [:shapes, :state, :delegate_options, :environment] and
              (is_list(pairs) or (is_map(pairs) and not is_struct(pairs))) do
    Enum.map(pairs, &assignment/1)
  end

  defp texts(:outputs, [_ | _] = names), do: Enum.map(names, &text/1)
  defp texts(:outputs, []), do: [:error]
  defp texts(_key, value), do: [text(value)]

  defp assignment({name, value}), do: join([text(name), text(value)], "=")
  defp assignment(_other), do: :error

  defp text(value) when is_binary(value) or is_atom(value) or is_number(value),
    do: to_string(value)

  defp text(values) when is_tuple(values), do: text(Tuple.to_list(values))
  defp text(values) when is_list(values), do: values |> Enum.map(&number/1) |> join(",")
  defp text(_other), do: :error

  defp number(value) when is_number(value), do: to_string(value)
  defp number(_other), do: :error

  defp join(texts, joiner), do: if(:error in texts, do: :error, else: Enum.join(texts, joiner))

  @spec takes(atom(), String.t(), term()) :: {:error, String.t()}
  def takes(key, wanted, value),
    do: invalid("option #{inspect(key)} takes #{wanted}, got #{brief(value)}")

  @spec not_keywords(term()) :: {:error, String.t()}
  def not_keywords(other), do: invalid("options are a keyword list, got #{brief(other)}")

  defp invalid(detail), do: {:error, "invalid argument: " <> detail}
end
