defmodule CixP1.Tensor do
  @moduledoc """
  A binary with its `CixP1.Typespec`: row-major, in the machine's byte order.

      iex> CixP1.Tensor.from_list([[1, 2.5], [:nan, :neg_infinity]], :f32)
      #CixP1.Tensor<f32[2,2] [[1.0, 2.5], [:nan, :neg_infinity]]>

  In lists, the floats that the VM lacks are `:nan`, `:infinity` and `:neg_infinity`, and a complex
  number is `{real, imaginary}`. These functions return bare values, and raise `ArgumentError`.
  """

  alias CixP1.{Errors, Graph, Nif, Typespec}
  alias CixP1.Tensor.{Described, Elements, Shape}

  @enforce_keys [:data, :typespec]
  defstruct @enforce_keys

  @type t :: %__MODULE__{data: binary(), typespec: Typespec.t()}
  @type real :: number() | :nan | :infinity | :neg_infinity
  @type element :: real() | boolean() | {real(), real()}
  @type nested :: element() | [nested()]
  @typedoc "A `t:CixP1.Graph.descriptor/0`, or a map of its `:data_type`, `:scale` and `:zero_point`."
  @type quantization ::
          Graph.descriptor() | %{required(:data_type) => term(), optional(atom()) => term()}

  @doc "Gives bytes a typespec, without copying them. Their size settles one dynamic dimension."
  @spec new(binary(), Typespec.t()) :: t()
  def new(data, %Typespec{type: type, shape: shape}), do: new(data, type, shape)

  @doc "As `new/2`, with the typespec in its two parts."
  @spec new(binary(), Typespec.type_or_name(), Typespec.shape()) :: t()
  def new(data, type, shape) when is_binary(data) do
    typespec = Typespec.tensor(type, shape)
    settled = %{typespec | shape: Shape.settle(shape, capacity(data, typespec.type))}

    if Shape.dynamic?(settled.shape) or Typespec.byte_size(settled) != byte_size(data) do
      needed = if Shape.dynamic?(shape), do: "", else: " (#{Typespec.byte_size(typespec)} bytes)"

      raise ArgumentError,
            "invalid input: expected #{typespec}#{needed}, got #{byte_size(data)} bytes"
    end

    %__MODULE__{data: data, typespec: settled}
  end

  @doc """
  Makes a tensor of a type, shaped as the lists are nested, or of a typespec with as many elements.

  A value that an integer type cannot hold is an error.
  """
  @spec from_list(nested(), Typespec.type_or_name() | Typespec.t()) :: t()
  def from_list(values, %Typespec{type: type, shape: shape}) do
    typespec = Typespec.tensor(type, shape)
    flat = List.flatten([values])

    filled =
      Shape.filled(shape, length(flat)) ||
        raise ArgumentError, "invalid input: expected #{typespec}, got #{length(flat)} elements"

    %__MODULE__{data: Elements.encode(flat, typespec.type), typespec: %{typespec | shape: filled}}
  end

  def from_list(values, type) do
    from_list(values, Typespec.tensor(type, Shape.of_lists(values)))
  end

  @doc """
  The elements, nested by the shape. A scalar gives its one element. A tensor that has no elements
  may have up to 2^20 empty rows.
  """
  @spec to_list(t()) :: nested()
  def to_list(%__MODULE__{typespec: %{type: :token}}), do: []

  def to_list(%__MODULE__{} = tensor) do
    tensor = checked(tensor)
    Shape.nest(elements(tensor), tensor.typespec.shape)
  end

  @doc "The elements in one list, row by row."
  @spec to_flat_list(t()) :: [element()]
  def to_flat_list(%__MODULE__{} = tensor), do: elements(checked(tensor))

  @doc """
  Turns real values into a descriptor's type. Integers round to nearest with ties away from zero and
  saturate; NaN becomes the zero point.

  The values are an `f32` tensor, its bytes, or lists. Bytes must fill the descriptor's shape, if it
  has one, and a flat list takes that shape if it fills it.

      iex> CixP1.Tensor.quantize([-1.0, 0.26, 99], %{data_type: :u8, scale: 0.1, zero_point: 10})
      #CixP1.Tensor<u8[3] [0, 13, 255]>
  """
  @spec quantize(t() | binary() | [nested()], quantization()) :: t()
  def quantize(real, %{data_type: type} = descriptor) do
    real = Described.tensor(real, :f32, descriptor)
    data = Errors.unwrap!(Nif.tensor_quantize(Described.descriptor(descriptor, real), real.data))
    %__MODULE__{data: data, typespec: Typespec.to_type(real.typespec, type)}
  end

  @doc """
  Turns a tensor of a descriptor's type, or its bytes, into real values as an `f32` tensor.

  Bytes must fill the descriptor's shape, if it has one. They are refused if they could also be the
  real values of a run with `quantize: true`, as when the batch is dynamic: run with `as: :tensor`.

      iex> CixP1.Tensor.dequantize(<<0, 14>>, %{data_type: :u8, scale: 0.5, zero_point: 10})
      #CixP1.Tensor<f32[2] [-5.0, 2.0]>
  """
  @spec dequantize(t() | binary() | [nested()], quantization()) :: t()
  def dequantize(quantized, %{data_type: type} = descriptor) do
    %{typespec: typespec} = tensor = Described.tensor(quantized, type, descriptor)

    real =
      Nif.tensor_dequantize(
        Described.descriptor(descriptor, tensor),
        tensor.data,
        count(typespec)
      )

    %__MODULE__{data: Errors.unwrap!(real), typespec: Typespec.to_type(typespec, :f32)}
  end

  # Anyone can write the struct, with data that does not fit.
  @doc false
  @spec checked(t()) :: t()
  def checked(%__MODULE__{data: data, typespec: typespec}), do: new(data, typespec)

  defp elements(%{data: data, typespec: typespec}),
    do: Elements.decode(data, typespec.type, count(typespec))

  defp count(typespec), do: Tuple.product(typespec.shape)

  defp capacity(data, {_kind, bits}), do: div(bit_size(data), bits)
  defp capacity(_data, :token), do: 0
end
