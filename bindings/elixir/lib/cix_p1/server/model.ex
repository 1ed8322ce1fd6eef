defmodule CixP1.Server.Model do
  @moduledoc false
  # Turns what a server is given as its model into a graph.

  alias CixP1.{Context, Errors, Graph}

  @spec load(term(), Context.t(), keyword()) :: CixP1.result(Graph.t())
  def load(path, context, options) when is_binary(path), do: Graph.load(context, path, options)

  def load(make, context, _options) when is_function(make, 1) do
    case make.(context) do
      {:ok, %Graph{} = graph} -> with {:ok, _still_open} <- Graph.info(graph), do: {:ok, graph}
      {:error, _message} = failure -> failure
      other -> not_a_model("a model's function returns {:ok, graph}", other)
    end
  end

  def load(other, _context, _options) do
    not_a_model("a model is a path, or a function of a context", other)
  end

  defp not_a_model(rule, other),
    do: Errors.invalid_argument("#{rule}, got #{Errors.brief(other)}")
end
