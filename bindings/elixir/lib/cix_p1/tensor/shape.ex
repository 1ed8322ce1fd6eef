defmodule CixP1.Tensor.Shape do
  @moduledoc false
  # Shapes as tuples, and the nested lists that have them.

  alias CixP1.Typespec

  # A tensor with no elements may claim any number of rows, and each would take memory in a list.
  @most_empty_rows 1_048_576

  @spec dynamic?(Typespec.shape()) :: boolean()
  def dynamic?(shape), do: nil in Tuple.to_list(shape)

  @doc "Sizes the one dynamic dimension, if there is just one, so that `count` elements might fit."
  @spec settle(Typespec.shape(), non_neg_integer()) :: Typespec.shape()
  def settle(shape, count) do
    sizes = Tuple.to_list(shape)

    case Enum.split_with(sizes, &is_nil/1) do
      {[nil], known} ->
        missing = div(count, max(Enum.product(known), 1))
        sizes |> Enum.map(&(&1 || missing)) |> List.to_tuple()

      _none_or_several ->
        shape
    end
  end

  @doc "The shape, settled, if exactly `count` elements fill it."
  @spec filled(Typespec.shape(), non_neg_integer()) :: Typespec.shape() | nil
  def filled(shape, count) do
    settled = settle(shape, count)
    if not dynamic?(settled) and Tuple.product(settled) == count, do: settled
  end

  @spec of_lists(CixP1.Tensor.nested()) :: Typespec.shape()
  def of_lists(values), do: List.to_tuple(nesting(values))

  @spec nest([CixP1.Tensor.element()], Typespec.shape()) :: CixP1.Tensor.nested()
  def nest([], shape) do
    outer = shape |> Tuple.to_list() |> Enum.take_while(&(&1 != 0))

    if Enum.product(outer) > @most_empty_rows do
      raise ArgumentError,
            "limit: the shape #{inspect(shape)} has more than #{@most_empty_rows} empty rows; " <>
              "use to_flat_list/1"
    end

    List.foldr(outer, [], &List.duplicate(&2, &1))
  end

  def nest(elements, shape) do
    [whole] = List.foldr(Tuple.to_list(shape), elements, &Enum.chunk_every(&2, &1))
    whole
  end

  defp nesting([]), do: [0]

  defp nesting(rows) when is_list(rows) do
    case rows |> Enum.map(&nesting/1) |> Enum.dedup() do
      [inner] ->
        [length(rows) | inner]

      [one, another | _rest] ->
        raise ArgumentError,
              "invalid input: rows must have one shape, got " <>
                "#{inspect(List.to_tuple(one))} and #{inspect(List.to_tuple(another))}"
    end
  end

  defp nesting(_element), do: []
end
