defmodule CixP1.Inputs do
  @moduledoc false
  # Puts a run's inputs in the model's order. The core checks their number, types and sizes.

  alias CixP1.{Errors, Nif, Tensor}

  # Longer than the binaries that the VM copies into a process's heap, and quick to copy.
  @probe_size 1024

  @spec in_order(graph_or_job :: reference(), term()) :: CixP1.result([CixP1.input()])
  def in_order(_owner, inputs) when length(inputs) >= 0 do
    with {:ok, _axes} <- vectorized_axes(inputs), do: prepare_each(inputs, 0)
  end

  def in_order(owner, inputs) when is_map(inputs) and not is_struct(inputs) do
    {names, values} = inputs |> Map.to_list() |> Enum.unzip()

    with {:ok, indices} <- Nif.find_inputs(owner, Enum.map(names, &key/1)) do
      indices
      |> Enum.zip(values)
      |> List.keysort(0)
      |> Enum.map(&elem(&1, 1))
      |> then(&in_order(owner, &1))
    end
  end

  def in_order(_owner, other) do
    {:error, "invalid input: inputs are a list, or a map by name, got #{Errors.brief(other)}"}
  end

  @doc """
  Makes an input cheap to borrow. A NIF cannot read a binary that starts inside a byte without
  copying it, so a dirty scheduler copies a large one first.
  """
  @spec prepare(term(), term()) :: CixP1.result(CixP1.input())
  def prepare(data, _key) when is_binary(data) and byte_size(data) > @probe_size do
    case Nif.binary_readable_in_place(binary_part(data, 0, @probe_size)) do
      {:ok, true} -> {:ok, data}
      {:ok, false} -> Nif.binary_copy(data)
    end
  end

  def prepare(data, _key) when is_binary(data), do: {:ok, data}

  def prepare(%Tensor{data: data} = tensor, key) when is_binary(data) do
    with {:ok, data} <- prepare(data, key), do: {:ok, %{tensor | data: data}}
  end

  def prepare(%{__struct__: Nx.Tensor} = tensor, key), do: prepare(CixP1.Nx.from_nx(tensor), key)

  def prepare(other, key) do
    {:error,
     "invalid input: input #{Errors.brief(key)} takes a binary, a CixP1.Tensor or an Nx.Tensor, " <>
       "got #{Errors.brief(other)}"}
  end

  @doc "A model pairs its inputs row by row, where Nx would cross axes of different names."
  @spec vectorized_axes(term()) :: CixP1.result(keyword(pos_integer()))
  def vectorized_axes(inputs) when is_map(inputs) and not is_struct(inputs),
    do: vectorized_axes(Map.values(inputs))

  def vectorized_axes(inputs) when length(inputs) >= 0,
    do: common_axes(for %{vectorized_axes: [_ | _] = axes} <- inputs, do: axes)

  def vectorized_axes(_no_inputs), do: {:ok, []}

  @spec common_axes([keyword(pos_integer())]) :: CixP1.result(keyword(pos_integer()))
  def common_axes([]), do: {:ok, []}

  def common_axes([first | others]) do
    if other = Enum.find(others, &(&1 != first)),
      do:
        {:error,
         "invalid input: the inputs have different vectorized axes, #{inspect(first)} and #{inspect(other)}"},
      else: {:ok, first}
  end

  @doc "Makes each Nx tensor among some values a `CixP1.Tensor`, which needs no Nx where it goes."
  @spec from_nx(term()) :: term()
  def from_nx(%{__struct__: Nx.Tensor} = tensor), do: CixP1.Nx.from_nx(tensor)
  def from_nx(list) when length(list) >= 0, do: Enum.map(list, &from_nx/1)

  def from_nx(map) when is_map(map) and not is_struct(map),
    do: Map.new(map, fn {name, input} -> {name, from_nx(input)} end)

  def from_nx(other), do: other

  @spec key(String.t() | atom() | integer()) :: String.t() | integer()
  def key(name) when is_atom(name), do: Atom.to_string(name)
  def key(name_or_index), do: name_or_index

  defp prepare_each([], _index), do: {:ok, []}

  defp prepare_each([input | rest], index) do
    with {:ok, input} <- prepare(input, index),
         {:ok, rest} <- prepare_each(rest, index + 1),
         do: {:ok, [input | rest]}
  end
end
