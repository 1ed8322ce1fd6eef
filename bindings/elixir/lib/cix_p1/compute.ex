defmodule CixP1.Compute do
  @moduledoc """
  Matrix products in one call: `f32` by `f32` gives `f32`, and `s8` by `s8` gives `s32`.

  They use the threads of the `:context` option, or those of a context that the VM shares. The call
  occupies a dirty scheduler and cannot be cancelled; for that, build a graph with `:matmul`.
  """

  alias CixP1.{Context, Nif, Options, Tensor, Typespec}

  @type unit :: :gemm | :batched_gemm | :conv1x1
  @type option :: {:context, Context.t()}
  @type operand :: Tensor.t() | Typespec.t()

  @doc "`{m, k}` by `{k, n}` gives `{m, n}`."
  @spec gemm(Tensor.t(), Tensor.t(), [option()]) :: CixP1.result(Tensor.t())
  def gemm(a, b, options \\ []), do: run(:gemm, a, b, options)

  @doc "`{batch, m, k}` by `{batch, k, n}` gives `{batch, m, n}`."
  @spec batched_gemm(Tensor.t(), Tensor.t(), [option()]) :: CixP1.result(Tensor.t())
  def batched_gemm(a, b, options \\ []), do: run(:batched_gemm, a, b, options)

  @doc "`{n, h, w, in}` by `{1, 1, in, out}` gives `{n, h, w, out}`."
  @spec conv1x1(Tensor.t(), Tensor.t(), [option()]) :: CixP1.result(Tensor.t())
  def conv1x1(input, weights, options \\ []), do: run(:conv1x1, input, weights, options)

  @doc "A unit's exact count of operations, `2 * m * k * n`, for `CixP1.Cost.estimate/3`."
  @spec count_operations(unit(), operand(), operand()) :: CixP1.result(non_neg_integer())
  def count_operations(unit, a, b), do: Nif.compute_operations(unit, typespec(a), typespec(b))

  defp run(unit, %Tensor{} = a, %Tensor{} = b, options) do
    with :ok <- Options.only(options, [:context]),
         {:ok, {context, []}} <- Context.pop_option(options),
         do: Nif.compute_run(context.resource, unit, a, b)
  end

  defp typespec(%Tensor{typespec: typespec}), do: typespec
  defp typespec(%Typespec{} = typespec), do: typespec
end
