defmodule CixP1.Nx do
  @moduledoc """
  Conversions to and from `Nx.Tensor`, for applications that depend on Nx. Without it they raise.
  """

  alias CixP1.{Optional, Tensor, Typespec}

  @type nx_tensor :: struct()

  @doc "Turns a `CixP1.Tensor` into an Nx tensor of its shape. `pred` becomes `u8`."
  @spec to_nx(Tensor.t()) :: nx_tensor()
  def to_nx(%Tensor{} = tensor) do
    %{typespec: %{type: type, shape: shape}} = tensor = Tensor.checked(tensor)

    flat =
      case type do
        {:pred, 8} -> nx().from_binary(tensor.data, {:u, 8})
        # Nx packs the first element highest.
        {_kind, bits} when bits < 8 -> nx().tensor(Tensor.to_flat_list(tensor), type: type)
        _other -> nx().from_binary(tensor.data, type)
      end

    nx().reshape(flat, shape)
  end

  @doc """
  Turns an output into an Nx tensor of its descriptor's type.

  A binary is checked as by `CixP1.Tensor.dequantize/2`, and gives one dimension, as in the
  `cix_p1_tpu` package. A `CixP1.Tensor` keeps its own type and shape.
  """
  @spec to_nx(binary() | Tensor.t(), Tensor.quantization()) :: nx_tensor()
  def to_nx(%Tensor{} = tensor, _descriptor), do: to_nx(tensor)

  def to_nx(data, %{data_type: type} = descriptor) when is_binary(data) do
    %{typespec: typespec} = tensor = Tensor.Described.tensor(data, type, descriptor)
    to_nx(%{tensor | typespec: Typespec.to_shape(typespec, {Tuple.product(typespec.shape)})})
  end

  @doc "Turns an Nx tensor into a `CixP1.Tensor`. Vectorized axes become its first ones."
  @spec from_nx(nx_tensor()) :: Tensor.t()
  def from_nx(tensor) when is_struct(tensor, Nx.Tensor) do
    tensor = nx().devectorize(tensor)
    typespec = Typespec.tensor(nx().type(tensor), nx().shape(tensor))

    case typespec.type do
      {_kind, bits} when bits < 8 -> Tensor.from_list(nx().to_flat_list(tensor), typespec)
      _other -> Tensor.new(nx().to_binary(tensor), typespec)
    end
  end

  @doc """
  Real `f32` values, `(q - zero_point) * scale`, with the tensor's own shape, names and vectorized
  axes. It also works inside `defn`, and on values of another type, such as a mean of stored ones.
  """
  @spec dequantize(nx_tensor(), Tensor.quantization()) :: nx_tensor()
  def dequantize(tensor, %{data_type: type} = descriptor) when is_struct(tensor, Nx.Tensor) do
    # Nx's own backend would take seconds for a detector's output.
    if match?(%{data: %{__struct__: Nx.BinaryBackend}}, tensor) and
         Typespec.type_name(tensor.type) == Typespec.type_name(type),
       do: tensor |> from_nx() |> Tensor.dequantize(descriptor) |> to_nx_like(tensor),
       else: dequantize_with_nx(tensor, descriptor)
  end

  @doc "The reverse of `dequantize/2`, rounding as `CixP1.Tensor.quantize/2` does. Not for `defn`."
  @spec quantize(nx_tensor(), Tensor.quantization()) :: nx_tensor()
  def quantize(tensor, descriptor) do
    real = nx().as_type(tensor, {:f, 32})
    real |> from_nx() |> Tensor.quantize(descriptor) |> to_nx_like(real)
  end

  defp dequantize_with_nx(tensor, descriptor) do
    # Only 64 bits hold every difference of two integers exactly.
    type =
      if match?({kind, bits} when kind in [:s, :u] and bits > 16, nx().type(tensor)),
        do: {:f, 64},
        else: {:f, 32}

    whole = nx().as_type(nx().devectorize(tensor), type)
    {flat, shape} = {nx().shape(whole), described_shape(whole, descriptor)}
    {scale, zero_point} = factors(descriptor, shape, type)
    real = whole |> nx().reshape(shape) |> nx().subtract(zero_point) |> nx().multiply(scale)
    real |> nx().as_type({:f, 32}) |> nx().reshape(flat) |> like(tensor)
  end

  # A flat tensor stands for the descriptor's shape, which says where each scale applies.
  defp described_shape(%{shape: {length}}, %{axis: _axis, shape: sizes}) when is_list(sizes),
    do: Tensor.Shape.filled(List.to_tuple(sizes), length) || {length}

  defp described_shape(tensor, _descriptor), do: tensor.shape

  defp factors(%{axis: axis, axis_scales: scales, axis_zero_points: zero_points}, shape, type) do
    along = put_elem(Tuple.duplicate(1, tuple_size(shape)), axis, length(scales))

    {nx().reshape(nx().tensor(scales, type: type), along),
     nx().reshape(nx().tensor(zero_points, type: type), along)}
  end

  # A scale of 0 means that the values are real already.
  defp factors(%{scale: scale}, _shape, _type) when scale == 0, do: {1, 0}

  defp factors(descriptor, _shape, _type),
    do: {Map.get(descriptor, :scale, 1), Map.get(descriptor, :zero_point, 0)}

  defp to_nx_like(result, original), do: like(to_nx(result), original)

  defp like(result, original),
    do: %{
      result
      | shape: original.shape,
        names: original.names,
        vectorized_axes: original.vectorized_axes
    }

  defp nx, do: Optional.module!(Nx)
end
