defmodule CixP1.Nx do
  @moduledoc """
  Conversions to and from `Nx.Tensor`, for applications that depend on Nx. Without it they raise.
  """

  alias CixP1.{Tensor, Typespec}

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

  @doc "Turns an Nx tensor into a `CixP1.Tensor`, which `CixP1.run/3` takes."
  @spec from_nx(nx_tensor()) :: Tensor.t()
  def from_nx(tensor) do
    typespec = Typespec.tensor(nx().type(tensor), nx().shape(tensor))

    case typespec.type do
      {_kind, bits} when bits < 8 -> Tensor.from_list(nx().to_flat_list(tensor), typespec)
      _other -> Tensor.new(nx().to_binary(tensor), typespec)
    end
  end

  @doc "Real `f32` values, `(q - zero_point) * scale`, in the tensor's own shape."
  @spec dequantize(nx_tensor(), Tensor.quantization()) :: nx_tensor()
  def dequantize(tensor, descriptor) do
    tensor |> from_nx() |> Tensor.dequantize(descriptor) |> to_nx_like(tensor)
  end

  @doc "The reverse of `dequantize/2`, rounding as `CixP1.Tensor.quantize/2` does."
  @spec quantize(nx_tensor(), Tensor.quantization()) :: nx_tensor()
  def quantize(tensor, descriptor) do
    real = nx().as_type(tensor, {:f, 32})
    real |> from_nx() |> Tensor.quantize(descriptor) |> to_nx_like(tensor)
  end

  defp to_nx_like(result, original), do: nx().reshape(to_nx(result), nx().shape(original))

  # Looked up at run time, so that the order in which dependencies compile does not matter.
  defp nx do
    case Code.ensure_loaded(Nx) do
      {:module, nx} ->
        nx

      {:error, _reason} ->
        raise "unsupported: CixP1.Nx needs Nx. Add :nx to the dependencies in mix.exs, " <>
                "or use CixP1.Tensor, which does not need it"
    end
  end
end
