defmodule CixP1.Server.Group do
  @moduledoc false
  # Finds the servers of a name. Every node with the application has this :pg scope, so a node needs
  # no server of its own to send requests.

  alias CixP1.Server

  # It is the group of all servers, and no name that a server can have.
  @everyone {__MODULE__, :everyone}

  @spec child_spec(term()) :: Supervisor.child_spec()
  def child_spec(_options), do: %{id: __MODULE__, start: {:pg, :start_link, [__MODULE__]}}

  @doc "Gives a monitor of the scope, whose restart would forget the caller."
  @spec join(Server.name() | nil) :: CixP1.result(reference())
  def join(name) do
    if scope = Process.whereis(__MODULE__) do
      monitor = Process.monitor(scope)
      Enum.each([@everyone | List.wrap(name)], &(:ok = :pg.join(__MODULE__, &1, self())))
      {:ok, monitor}
    else
      {:error, "invalid argument: a server needs the application :cix_p1_tpu to be started"}
    end
  end

  @spec all(Server.server()) :: [pid()]
  def all(name) when is_atom(name), do: :pg.get_members(__MODULE__, name)

  # Another node's server may be known by its name before its group has heard of it.
  def all(pid) when is_pid(pid),
    do:
      if(node(pid) != node() or pid in :pg.get_local_members(__MODULE__, @everyone),
        do: [pid],
        else: []
      )

  # A PartitionSupervisor's names are not those of any server.
  def all(name) do
    with [] <- :pg.get_members(__MODULE__, name),
         do: Enum.flat_map(List.wrap(whereis(name)), &all/1)
  end

  @spec local(Server.server()) :: CixP1.result(pid())
  def local(name) do
    # The scope lists a server for a moment after its exit.
    case Enum.filter(all(name), &(node(&1) == node() and Process.alive?(&1))) do
      [server | _] -> {:ok, server}
      [] -> {:error, "device: no server named #{inspect(name)} is running on this node"}
    end
  end

  @spec nearest(Server.server()) :: CixP1.result(pid())
  def nearest(name) do
    with {:error, message} <- local(name) do
      case Enum.reject(all(name), &(node(&1) == node())) do
        [] -> {:error, message <> " or a connected one"}
        others -> {:ok, Enum.random(others)}
      end
    end
  end

  # A registry that is not running raises or exits.
  defp whereis(name) do
    GenServer.whereis(name)
  catch
    _kind, _reason -> nil
  end
end
