defimpl Inspect, for: CixP1.Tensor do
  import Inspect.Algebra

  alias CixP1.Tensor

  @spec inspect(Tensor.t(), Inspect.Opts.t()) :: Inspect.Algebra.t()
  def inspect(%Tensor{} = tensor, options) do
    checked = Tensor.checked(tensor)
    values = to_doc(preview(checked, options.limit), %{options | charlists: :as_lists})
    group(concat([nest(glue("#CixP1.Tensor<#{checked.typespec}", values), 2), ">"]))
  rescue
    # Error messages show the tensors that are malformed.
    _error in [ArgumentError, FunctionClauseError] -> Inspect.Any.inspect(tensor, options)
  end

  defp preview(%{data: ""}, _limit), do: []

  # Of a large tensor, only the elements that will show are decoded.
  defp preview(%{typespec: %{type: {_kind, bits} = type}, data: data}, limit)
       when is_integer(limit) and bit_size(data) > (limit + 8) * bits do
    head = binary_part(data, 0, div((limit + 8) * bits, 8))
    Tensor.to_flat_list(Tensor.new(head, type, {nil}))
  end

  defp preview(tensor, _limit), do: Tensor.to_list(tensor)
end
