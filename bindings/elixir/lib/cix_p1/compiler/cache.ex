defmodule CixP1.Compiler.Cache do
  @moduledoc false
  # Keeps what was compiled last. Callers compile for themselves, so this process only owns the table.
  use GenServer

  alias CixP1.Nif

  @usual_size 64

  @spec start_link(term()) :: GenServer.on_start()
  def start_link(_options), do: GenServer.start_link(__MODULE__, nil)

  @doc "The value under a key, if it was made from the same bytes. Else `make` replaces it."
  @spec fetch({kind :: atom(), term()}, [bitstring()], make :: function()) :: term()
  def fetch(key, sources, make) do
    with [{_key, _used, known, value}] <- exists?() && :ets.lookup(__MODULE__, key),
         true <- Enum.all?(Enum.zip_with(known, sources, &same?/2)) do
      # Bytes that were merely equal are from now on known by their address.
      :ets.update_element(__MODULE__, key, [{2, now()}, {3, sources}])
      value
    else
      _missing_or_outdated -> tap(make.(), &if(exists?(), do: store(key, sources, &1)))
    end
  end

  @spec clear() :: :ok
  def clear do
    if exists?(), do: :ets.delete_all_objects(__MODULE__)
    :ok
  end

  @impl true
  @spec init(nil) :: {:ok, :ets.table()}
  def init(nil), do: {:ok, :ets.new(__MODULE__, [:named_table, :public])}

  defp exists?, do: :ets.whereis(__MODULE__) != :undefined

  # The VM compares binaries byte by byte even if they are one, which for weights takes milliseconds.
  defp same?(a, b),
    do: (is_binary(a) and is_binary(b) and Nif.binary_same_memory(a, b) == {:ok, true}) or a == b

  # Each kind has its own bound, so that small functions never push out a model's weights.
  defp store({kind, _id} = key, sources, value) do
    :ets.insert(__MODULE__, {key, now(), sources, value})
    size = Application.get_env(:cix_p1_tpu, :compiler_cache_size, @usual_size)
    times = :ets.select(__MODULE__, [{{{kind, :_}, :"$1", :_, :_}, [], [:"$1"]}])

    times
    |> Enum.sort(:desc)
    |> Enum.drop(size)
    |> Enum.each(&:ets.match_delete(__MODULE__, {:_, &1, :_, :_}))
  end

  defp now, do: System.unique_integer([:monotonic])
end
