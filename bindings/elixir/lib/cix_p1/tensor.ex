defmodule CixP1.Tensor do
  @moduledoc """
  A binary with its `CixP1.Typespec`: row-major, in the machine's byte order.

      iex> CixP1.Tensor.from_list([[1, 2.5], [:nan, :neg_infinity]], :f32)
      #CixP1.Tensor<f32[2,2] [[1.0, 2.5], [:nan, :neg_infinity]]>

  In lists, the floats that the VM lacks are `:nan`, `:infinity` and `:neg_infinity`, and a complex
  number is `{real, imaginary}`. These functions return bare values, and raise `ArgumentError`.
  """

  alias CixP1.{Graph, Nif, Typespec}
  alias CixP1.Tensor.Elements

  @enforce_keys [:data, :typespec]
  defstruct @enforce_keys

  @type t :: %__MODULE__{data: binary(), typespec: Typespec.t()}
  @type real :: number() | :nan | :infinity | :neg_infinity
  @type element :: real() | boolean() | {real(), real()}
  @type nested :: element() | [nested()]
  @typedoc "A `t:CixP1.Graph.descriptor/0`, or a map of its `:data_type`, `:scale` and `:zero_point`."
  @type quantization ::
          Graph.descriptor() | %{required(:data_type) => term(), optional(atom()) => term()}

  @doc "Gives bytes a typespec, without copying them. Their size settles one open dimension."
  @spec new(binary(), Typespec.t()) :: t()
  def new(data, %Typespec{} = typespec) when is_binary(data) do
    settled = settle(typespec, capacity(data, typespec.type))

    if open?(settled) or Typespec.byte_size(settled) != byte_size(data) do
      needed = if open?(typespec), do: "", else: " (#{Typespec.byte_size(typespec)} bytes)"

      raise ArgumentError,
            "invalid input: expected #{typespec}#{needed}, got #{byte_size(data)} bytes"
    end

    %__MODULE__{data: data, typespec: settled}
  end

  @spec new(binary(), Typespec.type_or_name(), Typespec.shape()) :: t()
  def new(data, type, shape), do: new(data, Typespec.tensor(type, shape))

  @doc """
  Makes a tensor of a type, shaped as the lists are nested, or of a typespec with as many elements.

  A value that an integer type cannot hold is an error.
  """
  @spec from_list(nested(), Typespec.type_or_name() | Typespec.t()) :: t()
  def from_list(values, %Typespec{} = typespec) do
    flat = List.flatten([values])
    settled = settle(typespec, length(flat))

    if open?(settled) or count(settled) != length(flat) do
      raise ArgumentError, "invalid input: expected #{typespec}, got #{length(flat)} elements"
    end

    %__MODULE__{data: Elements.encode(flat, settled.type), typespec: settled}
  end

  def from_list(values, type) do
    from_list(values, Typespec.tensor(type, List.to_tuple(nesting(values))))
  end

  @doc "The elements, nested by the shape. A scalar gives its one element."
  @spec to_list(t()) :: nested()
  def to_list(%__MODULE__{typespec: %{type: :token}}), do: []

  def to_list(%__MODULE__{} = tensor) do
    nest(to_flat_list(tensor), Tuple.to_list(tensor.typespec.shape))
  end

  @spec to_flat_list(t()) :: [element()]
  def to_flat_list(%__MODULE__{} = tensor) do
    %{data: data, typespec: typespec} = new(tensor.data, tensor.typespec)
    Elements.decode(data, typespec.type, count(typespec))
  end

  @doc """
  Turns real values into a descriptor's type. Integers round to nearest with ties away from zero and
  saturate; NaN becomes the zero point.

  The values are an `f32` tensor, its bytes, or lists. Bytes and flat lists take the descriptor's
  shape if they fill it.

      iex> CixP1.Tensor.quantize([-1.0, 0.26, 99], %{data_type: :u8, scale: 0.1, zero_point: 10})
      #CixP1.Tensor<u8[3] [0, 13, 255]>
  """
  @spec quantize(t() | binary() | [nested()], quantization()) :: t()
  def quantize(real, %{data_type: type} = descriptor) do
    real = described(real, :f32, descriptor)
    data = Nif.ok!(Nif.tensor_quantize(shaped(descriptor, real), real.data))
    %__MODULE__{data: data, typespec: Typespec.to_type(real.typespec, type)}
  end

  @doc """
  Turns a tensor of a descriptor's type, or its bytes, into real values as an `f32` tensor.

      iex> CixP1.Tensor.dequantize(<<0, 14>>, %{data_type: :u8, scale: 0.5, zero_point: 10})
      #CixP1.Tensor<f32[2] [-5.0, 2.0]>
  """
  @spec dequantize(t() | binary() | [nested()], quantization()) :: t()
  def dequantize(quantized, %{data_type: type} = descriptor) do
    %{typespec: typespec} = tensor = described(quantized, type, descriptor)
    real = Nif.tensor_dequantize(shaped(descriptor, tensor), tensor.data, count(typespec))
    %__MODULE__{data: Nif.ok!(real), typespec: Typespec.to_type(typespec, :f32)}
  end

  @doc false
  @spec described(t() | binary() | [nested()], Typespec.type_or_name(), quantization()) :: t()
  def described(%__MODULE__{} = tensor, type, descriptor) do
    if Typespec.type_name(tensor.typespec.type) != Typespec.type_name(type) do
      raise ArgumentError,
            "invalid input: expected #{Typespec.type_name(type)} values, got #{tensor.typespec}"
    end

    fill(new(tensor.data, tensor.typespec), descriptor)
  end

  def described(values, type, descriptor) when is_list(values) do
    fill(from_list(values, type), descriptor)
  end

  # The exact shape comes first, since packed bytes may end in padding.
  def described(data, type, descriptor) when is_binary(data) do
    exact = Typespec.tensor(type, described_shape(descriptor))

    if not open?(exact) and Typespec.byte_size(exact) == byte_size(data),
      do: new(data, exact),
      else: fill(new(data, type, {nil}), descriptor)
  end

  # A flat tensor takes the descriptor's shape, if it fills it.
  defp fill(%{typespec: %{shape: {length}}} = tensor, descriptor) do
    shaped = settle(Typespec.to_shape(tensor.typespec, described_shape(descriptor)), length)

    if not open?(shaped) and count(shaped) == length,
      do: %{tensor | typespec: shaped},
      else: tensor
  end

  defp fill(tensor, _descriptor), do: tensor

  defp described_shape(descriptor), do: List.to_tuple(descriptor[:shape] || [nil])

  defp shaped(descriptor, tensor) do
    descriptor
    |> Map.put(:shape, Tuple.to_list(tensor.typespec.shape))
    |> Map.put_new(:scale, 1.0)
  end

  defp settle(typespec, count) do
    sizes = Tuple.to_list(typespec.shape)

    case Enum.split_with(sizes, &is_nil/1) do
      {[nil], known} ->
        open = div(count, max(Enum.product(known), 1))
        %{typespec | shape: sizes |> Enum.map(&(&1 || open)) |> List.to_tuple()}

      _none_or_several ->
        typespec
    end
  end

  defp open?(typespec), do: nil in Tuple.to_list(typespec.shape)
  defp count(typespec), do: Tuple.product(typespec.shape)

  defp capacity(data, {_kind, bits}), do: div(bit_size(data), bits)
  defp capacity(_data, :token), do: 0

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

  defp nest([element], []), do: element
  defp nest(elements, [_length]), do: elements
  defp nest([], [rows | inner]), do: for(_row <- 1..rows//1, do: nest([], inner))

  defp nest(elements, [rows | inner]) do
    elements |> Enum.chunk_every(div(length(elements), rows)) |> Enum.map(&nest(&1, inner))
  end

  defimpl Inspect do
    import Inspect.Algebra

    alias CixP1.Tensor

    @spec inspect(Tensor.t(), Inspect.Opts.t()) :: Inspect.Algebra.t()
    def inspect(%Tensor{typespec: typespec} = tensor, options) do
      values = to_doc(preview(tensor, options.limit), %{options | charlists: :as_lists})
      group(concat([nest(glue("#CixP1.Tensor<#{typespec}", values), 2), ">"]))
    end

    # Of a large tensor, only the elements that will show are decoded.
    defp preview(%{typespec: %{type: {_kind, bits} = type}, data: data}, limit)
         when is_integer(limit) and bit_size(data) > (limit + 8) * bits do
      head = binary_part(data, 0, div((limit + 8) * bits, 8))
      Tensor.to_flat_list(Tensor.new(head, type, {nil}))
    end

    defp preview(tensor, _limit), do: Tensor.to_list(tensor)
  end
end
