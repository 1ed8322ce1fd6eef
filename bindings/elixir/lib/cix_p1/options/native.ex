defmodule CixP1.Options.Native do
  @moduledoc false
  # Spells a keyword list as the strings that the core takes. The core checks keys and values.

  import CixP1.Errors

  alias CixP1.Options

  @type t :: [{String.t(), String.t()}]

  @by_name [:shapes, :state, :delegate_options, :provider_options, :environment]
  @name_lists [:outputs, :input_order, :output_order]

  @spec encode(term()) :: CixP1.result(t())
  def encode([]), do: {:ok, []}
  def encode([{key, nil} | rest]) when is_atom(key), do: encode(rest)

  def encode([{key, value} | rest]) when is_atom(key) do
    texts = texts(key, value)

    if :error in texts do
      invalid_argument("option #{inspect(key)} cannot be #{brief(value)}")
    else
      with {:ok, encoded} <- encode(rest) do
        {:ok, Enum.map(texts, &{Atom.to_string(key), &1}) ++ encoded}
      end
    end
  end

  def encode(other), do: Options.not_keywords(other)

  @doc "A worker starts with the VM's variables, as a port does. C code never sees `put_env`."
  @spec with_environment(t()) :: t()
  def with_environment(encoded) do
    if List.keymember?(encoded, "environment", 0),
      do: encoded,
      else:
        encoded ++ for({name, value} <- System.get_env(), do: {"environment", "#{name}=#{value}"})
  end

  defp texts(key, pairs) when key in @by_name and is_map(pairs) and not is_struct(pairs),
    do: texts(key, Map.to_list(pairs))

  defp texts(key, pairs) when key in @by_name and is_list(pairs),
    do: each(pairs, &assignment(key, &1))

  defp texts(key, []) when key in @name_lists, do: [:error]
  defp texts(key, names) when key in @name_lists and is_list(names), do: each(names, &text/1)
  defp texts(_key, value), do: [text(value)]

  defp assignment(:shapes, {name, shape}) when is_list(shape) or is_tuple(shape),
    do: join([text(name), numbers(shape, &dimension/1)], "=")

  defp assignment(_key, {name, value}), do: join([text(name), text(value)], "=")
  defp assignment(_key, _other), do: :error

  defp text(values) when is_list(values) or is_tuple(values), do: numbers(values, &number/1)
  defp text(value) when is_binary(value), do: value
  defp text(value) when is_atom(value) and value != :neg_infinity, do: Atom.to_string(value)
  defp text(value), do: number(value)

  defp numbers(values, spell) when is_tuple(values), do: numbers(Tuple.to_list(values), spell)
  defp numbers(values, spell), do: values |> each(spell) |> join(",")

  defp dimension(nil), do: "-1"
  defp dimension(size), do: number(size)

  defp number(value) when is_number(value) or value in [:nan, :infinity], do: to_string(value)
  defp number(:neg_infinity), do: "-infinity"
  defp number(_other), do: :error

  defp each([], _spell), do: []
  defp each([item | rest], spell), do: [spell.(item) | each(rest, spell)]
  defp each(_improper_tail, _spell), do: [:error]

  defp join(texts, joiner), do: if(:error in texts, do: :error, else: Enum.join(texts, joiner))
end
