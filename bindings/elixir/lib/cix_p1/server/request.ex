defmodule CixP1.Server.Request do
  @moduledoc false
  # One request: a process that watches its caller and its time, and finds a server.
  #
  # It takes a ticket at this node's server and, unless that can start at once, at all the others.
  # The first to give it a turn gets the inputs. So work goes to each node as fast as that node does
  # it, with no guess at anyone's load, and none goes to a node that has stopped answering.

  alias CixP1.{Outputs, Server, Telemetry}
  alias CixP1.Server.{Group, Settings, Ticket}

  @longest_timer_ms 0xFFFFFFFF
  @event [:server, :request]

  @enforce_keys [:name, :stream, :settings, :caller, :ref, :started, :owes_receipt]
  defstruct @enforce_keys ++ [:turn, :refusal, :loss, tickets: %{}, unasked: [], lost: []]

  @doc "The registry in which `cancel/1` finds a request."
  @spec child_spec(term()) :: Supervisor.child_spec()
  def child_spec(_options), do: Registry.child_spec(keys: :unique, name: __MODULE__)

  @spec run(Server.server() | Server.Stream.t(), Settings.request()) :: CixP1.result(term())
  def run(server, settings), do: first_answer(server, settings, false)

  @spec async(Server.server() | Server.Stream.t(), Settings.request()) ::
          CixP1.result(reference())
  def async(server, settings), do: first_answer(server, settings, true)

  @spec cancel(reference()) :: :ok
  def cancel(ref) do
    with [{request, _value}] <-
           if(Process.whereis(__MODULE__), do: Registry.lookup(__MODULE__, ref)) do
      monitor = Process.monitor(request)
      send(request, :cancel)
      receive do: ({:DOWN, ^monitor, :process, _pid, _reason} -> :ok)
    end

    receive do
      {^ref, _result} -> :ok
    after
      0 -> :ok
    end
  end

  defp first_answer(server, settings, wants_receipt) do
    # Here a missing Nx can still be the caller's exception.
    _nx = if settings.as == :nx, do: CixP1.Optional.module!(Nx)
    {name, stream} = if is_struct(server), do: {server.server, server.ref}, else: {server, nil}
    ref = make_ref()

    request = %__MODULE__{
      name: name,
      stream: stream,
      settings: settings,
      caller: self(),
      ref: ref,
      started: System.monotonic_time(),
      owes_receipt: wants_receipt
    }

    {_pid, monitor} = spawn_monitor(fn -> serve(request) end)

    receive do
      {^ref, answer} ->
        Process.demonitor(monitor, [:flush])
        answer

      {:DOWN, ^monitor, :process, _pid, reason} ->
        {:error, "internal: the request's process exited: #{Exception.format_exit(reason)}"}
    end
  end

  defp serve(%{settings: %{timeout_ms: timeout_ms}} = request) do
    Process.flag(:trap_exit, true)
    Process.monitor(request.caller)

    _timer =
      if timeout_ms in 1..@longest_timer_ms, do: Process.send_after(self(), :late, timeout_ms)

    started = Telemetry.start(@event, metadata(request), request.started)

    Telemetry.reporting_exceptions(@event, started, metadata(request), fn ->
      request |> look_for_servers() |> wait()
    end)
  catch
    # The caller of an asynchronous request no longer watches this process.
    kind, reason ->
      answer(request, {:error, "internal: " <> Exception.format_banner(kind, reason)})
      exit(:shutdown)
  end

  defp look_for_servers(request) do
    {here, elsewhere} =
      Enum.split_with(Group.all(request.name) -- request.lost, &(node(&1) == node()))

    ask(
      %{request | turn: nil, unasked: if(request.settings.local, do: [], else: elsewhere)},
      here
    )
  end

  defp ask(request, servers) do
    %{
      request
      | tickets: Enum.into(servers, request.tickets, &{Ticket.start_link(&1, request.stream), &1})
    }
  end

  defp ask_the_others(request), do: ask(%{request | unasked: []}, request.unasked)

  defp wait(%{tickets: tickets, unasked: []} = request) when tickets == %{} do
    finish(request, {:error, request.refusal || request.loss || nobody(request)})
  end

  defp wait(%{tickets: tickets} = request) when tickets == %{}, do: wait(ask_the_others(request))

  defp wait(%{tickets: tickets} = request) do
    receive do
      {ticket, news} when is_map_key(tickets, ticket) ->
        hear(request, ticket, news)

      {:EXIT, ticket, _reason} when is_map_key(tickets, ticket) ->
        wait(lose(request, ticket))

      {:DOWN, _, :process, _caller, _} ->
        finish(request, {:error, "cancelled: the caller exited"})

      :cancel ->
        finish(request, {:error, "cancelled: the request was cancelled"})

      :late ->
        finish(request, {:error, late(request)})

      _from_an_old_ticket ->
        wait(request)
    end
  end

  defp hear(request, _ticket, :waiting),
    do: request |> send_receipt() |> ask_the_others() |> wait()

  defp hear(request, ticket, :turn) do
    {server, others} = Map.pop!(request.tickets, ticket)
    withdraw(others)
    :ok = Ticket.run(ticket, request.settings.work)
    turn = %{node: node(server), at: System.monotonic_time()}
    wait(send_receipt(%{request | tickets: %{ticket => server}, unasked: [], turn: turn}))
  end

  defp hear(request, ticket, {:dropped, message}) do
    wait(%{request | tickets: Map.delete(request.tickets, ticket), refusal: message})
  end

  defp hear(%{settings: settings} = request, _ticket, {:done, result}),
    do:
      finish(
        request,
        result |> Outputs.present(settings.as) |> Outputs.vectorize(settings.vectorized_axes)
      )

  defp lose(request, ticket) do
    {server, tickets} = Map.pop!(request.tickets, ticket)
    Telemetry.emit(@event ++ [:lost], %{}, Map.put(metadata(request), :node, node(server)))

    loss =
      "device: the server #{inspect(request.name)} on #{node(server)} was lost, " <>
        "and no other is left to take the request"

    request = %{request | tickets: tickets, lost: [server | request.lost], loss: loss}
    if tickets == %{}, do: look_for_servers(%{request | refusal: nil}), else: request
  end

  defp withdraw(tickets) do
    Enum.each(tickets, fn {ticket, _server} ->
      Process.exit(ticket, :kill)
      receive do: ({:EXIT, ^ticket, _reason} -> :ok)
    end)
  end

  defp send_receipt(%{owes_receipt: false} = request), do: request

  defp send_receipt(request) do
    {:ok, _registry} = Registry.register(__MODULE__, request.ref, nil)
    :ok = answer(request, {:ok, request.ref})
    %{request | owes_receipt: false}
  end

  defp finish(%{turn: turn} = request, result) do
    withdraw(request.tickets)
    %{monotonic_time: now} = times = Telemetry.since(request.started)
    times = Map.put(times, :queue_time, (turn[:at] || now) - request.started)
    outcome = %{node: turn[:node], result: Telemetry.outcome(result)}
    Telemetry.stop(@event, request.started, times, Map.merge(metadata(request), outcome))
    answer(request, result)
  end

  defp answer(request, answer), do: Process.send(request.caller, {request.ref, answer}, [])

  defp metadata(request),
    do: %{name: request.name, caller: request.caller, telemetry_span_context: request.ref}

  defp late(%{turn: turn} = request) do
    stage = if turn, do: "running on #{turn.node}", else: "waiting for its turn"

    "timeout: the request to the server #{inspect(request.name)} was still #{stage} " <>
      "after #{request.settings.timeout_ms} ms"
  end

  defp nobody(request) do
    where = if request.settings.local, do: "this node", else: "this node or a connected one"
    "device: no server named #{inspect(request.name)} is running on #{where}"
  end
end
