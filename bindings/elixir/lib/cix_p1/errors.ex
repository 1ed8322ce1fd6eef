defmodule CixP1.Errors do
  @moduledoc false
  # The failures that the binding words itself, in the form of the core's.

  @spec invalid_argument(String.t()) :: {:error, String.t()}
  def invalid_argument(detail), do: {:error, "invalid argument: " <> detail}

  @doc "A caller's term for a message: short, on one line, and with odd bytes escaped."
  @spec brief(term()) :: String.t()
  def brief(term),
    do: inspect(term, limit: 8, printable_limit: 40, width: :infinity, structs: false)

  @doc "For the functions that return bare values."
  @spec unwrap!(CixP1.result(value)) :: value when value: term()
  def unwrap!({:ok, value}), do: value
  def unwrap!({:error, message}), do: raise(ArgumentError, message)
end
