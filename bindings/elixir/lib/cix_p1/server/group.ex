defmodule CixP1.Server.Group do
  @moduledoc false
  # Finds the servers of a name. Every node with the application has this :pg scope, so a node needs
  # no server of its own to send requests.

  @spec child_spec(term()) :: Supervisor.child_spec()
  def child_spec(_options), do: %{id: __MODULE__, start: {:pg, :start_link, [__MODULE__]}}

  @doc "Gives a monitor of the scope, whose restart would forget the caller."
  @spec join(atom()) :: CixP1.result(reference())
  def join(name) do
    if scope = Process.whereis(__MODULE__) do
      monitor = Process.monitor(scope)
      :ok = :pg.join(__MODULE__, name, self())
      {:ok, monitor}
    else
      {:error, "invalid argument: a server needs the application :cix_p1_tpu to be started"}
    end
  end

  @spec all(atom()) :: [pid()]
  def all(name), do: :pg.get_members(__MODULE__, name)

  @spec local(atom()) :: CixP1.result(pid())
  def local(name) do
    # The scope lists a server for a moment after its exit.
    case Enum.filter(:pg.get_local_members(__MODULE__, name), &Process.alive?/1) do
      [server] -> {:ok, server}
      [] -> {:error, "device: no server named #{inspect(name)} is running on this node"}
    end
  end
end
