defmodule CixP1.Typespec do
  @moduledoc """
  A tensor's element type and shape.

  A type is a tuple as in Nx, such as `{:u, 8}`, `{:bf, 16}`, `{:c, 64}` or `{:pred, 8}`, or
  `:token`. `{:f, 8}` is f8e5m2, and `{:f8_e4m3fn, 8}` the other 8-bit float. Functions also take a
  type's short name, such as `:u8`. A shape is a tuple, with `nil` for a dynamic dimension.

  An unknown type or a malformed shape raises `ArgumentError`.
  """

  import Kernel, except: [byte_size: 1]

  alias CixP1.{Errors, Nif}

  @enforce_keys [:type, :shape]
  defstruct @enforce_keys

  @type type :: {atom(), pos_integer()} | :token
  @type type_or_name :: type() | atom()
  @type shape :: tuple()
  @type t :: %__MODULE__{type: type(), shape: shape()}

  @doc """
  The typespec of a type and a shape.

      iex> CixP1.Typespec.tensor(:u8, {1, 224, 224, 3})
      %CixP1.Typespec{type: {:u, 8}, shape: {1, 224, 224, 3}}
  """
  @spec tensor(type_or_name(), shape()) :: t()
  def tensor(type, shape), do: %__MODULE__{type: elem(lookup(type), 1), shape: checked(shape)}

  @doc "The typespec of a token, which has no data."
  @spec token() :: t()
  def token, do: %__MODULE__{type: :token, shape: {}}

  @doc "The same shape with another type."
  @spec to_type(t(), type_or_name()) :: t()
  def to_type(%__MODULE__{shape: shape}, type), do: tensor(type, shape)

  @doc "The same type with another shape."
  @spec to_shape(t(), shape()) :: t()
  def to_shape(%__MODULE__{type: type}, shape), do: tensor(type, shape)

  @doc """
  The bytes in such a tensor; 0 if a dimension is dynamic. Types narrower than a byte are packed.

      iex> CixP1.Typespec.byte_size(CixP1.Typespec.tensor({:s, 4}, {3, 3}))
      5
  """
  @spec byte_size(t()) :: non_neg_integer()
  def byte_size(%__MODULE__{} = typespec), do: Errors.unwrap!(Nif.typespec_byte_size(typespec))

  @doc "A descriptor's type and shape. Its rank must be known."
  @spec from_descriptor(CixP1.Graph.descriptor()) :: t()
  def from_descriptor(%{data_type: type, shape: shape}) when is_list(shape) do
    tensor(type, List.to_tuple(shape))
  end

  def from_descriptor(%{data_type: _type} = descriptor) do
    raise ArgumentError, "invalid argument: #{Errors.brief(descriptor)} has no known rank"
  end

  @doc "The short name of a type, as in a descriptor's `:data_type`."
  @spec type_name(type_or_name()) :: atom()
  def type_name(type), do: elem(lookup(type), 0)

  @doc """
  The type's short name as a charlist, and the shape.

      iex> CixP1.Typespec.nif_encode(CixP1.Typespec.tensor({:bf, 16}, {2}))
      {~c"bf16", {2}}
  """
  @spec nif_encode(t()) :: {charlist(), shape()}
  def nif_encode(%__MODULE__{type: type, shape: shape}) do
    {Atom.to_charlist(type_name(type)), checked(shape)}
  end

  @doc "The reverse of `nif_encode/1`. The name `f8` stands for `{:f, 8}` too."
  @spec nif_decode({charlist(), shape()}) :: t()
  def nif_decode({~c"f8", shape}), do: tensor({:f, 8}, shape)

  def nif_decode({name, shape}) when is_list(name) do
    names = Keyword.keys(table())
    tensor(Enum.find(names, name, &(Atom.to_charlist(&1) == name)), shape)
  end

  defp table do
    with nil <- :persistent_term.get(__MODULE__, nil) do
      tap(Errors.unwrap!(Nif.type_table()), &:persistent_term.put(__MODULE__, &1))
    end
  end

  defp lookup(type) do
    table = table()

    List.keyfind(table, type, 0) || Enum.find(table, &(elem(&1, 1) === type)) ||
      raise ArgumentError,
            "invalid argument: unknown type #{Errors.brief(type)}; " <>
              "the types are #{Enum.join(Keyword.keys(table), ", ")}"
  end

  defp checked(shape) do
    if is_tuple(shape) and Enum.all?(Tuple.to_list(shape), &dimension?/1) do
      shape
    else
      raise ArgumentError,
            "invalid argument: a shape is a tuple of sizes, got #{Errors.brief(shape)}"
    end
  end

  defp dimension?(size), do: size == nil or (is_integer(size) and size >= 0)

  defimpl String.Chars do
    @spec to_string(CixP1.Typespec.t()) :: String.t()
    def to_string(%{type: type, shape: shape}) do
      sizes = shape |> Tuple.to_list() |> Enum.map_join(",", &(&1 || "?"))
      "#{CixP1.Typespec.type_name(type)}[#{sizes}]"
    end
  end
end
