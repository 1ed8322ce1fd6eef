defmodule CixP1.Examples do
  @moduledoc "Whole tasks in one call, to try a model and to read."

  alias CixP1.{Context, Graph, Tensor}

  @doc """
  Loads a classifier, runs one input, and returns the `k` best classes with their real scores.

  It loads the model on every call. A program that classifies more than once keeps the graph.
  """
  @spec classify(String.t(), CixP1.input(), non_neg_integer()) ::
          CixP1.result([{non_neg_integer(), Tensor.real()}])
  def classify(model_path, input, k \\ 5) when is_integer(k) and k >= 0 do
    with {:ok, context} <- Context.new(),
         {:ok, graph} <- Graph.load(context, model_path) do
      result = with {:ok, scores} <- scores(graph, input), do: {:ok, best(scores, k)}
      Graph.close(graph)
      Context.close(context)
      result
    end
  end

  defp scores(graph, input) do
    with {:ok, [descriptor]} <- Graph.output_descriptors(graph),
         {:ok, [output]} <- CixP1.run(graph, [input], as: :tensor) do
      {:ok, output |> Tensor.dequantize(descriptor) |> Tensor.to_flat_list()}
    else
      {:ok, outputs} ->
        {:error, "invalid model: a classifier has one output, got #{length(outputs)}"}

      {:error, message} ->
        {:error, message}
    end
  end

  defp best(scores, k) do
    scores
    |> Enum.with_index(&{&2, &1})
    |> Enum.sort_by(fn {_class, score} -> rank(score) end, :desc)
    |> Enum.take(k)
  end

  defp rank(:infinity), do: {1, 0}
  defp rank(:neg_infinity), do: {-1, 0}
  defp rank(:nan), do: {-2, 0}
  defp rank(score), do: {0, score}
end
