defmodule CixP1.Server.Line do
  @moduledoc false
  # A server's process. It holds the model and hands out turns to tickets, in order. Tensors never
  # pass through it and it runs nothing, so no request can block or crash it.
  use GenServer

  alias CixP1.{Context, Graph, Job}
  alias CixP1.Server.{Group, Model, Settings}

  @enforce_keys [:settings, :context, :graph, :scope]
  defstruct @enforce_keys ++ [places: %{}, waiting: [], streams: %{}]

  # Each ticket has a place, with its stream's model or the one that was current when it came. Those
  # that are not waiting are running. A stream is known by the monitor of its owner.
  @typep t :: %__MODULE__{
           settings: Settings.server(),
           context: Context.t(),
           graph: Graph.t(),
           scope: reference(),
           places: %{pid() => {monitor :: reference(), Model.t()}},
           waiting: [pid()],
           streams: %{reference() => Model.t()}
         }

  @doc "A caller that has to wait is later sent `:turn`, or `{:dropped, message}`."
  @spec enter(pid(), stream :: reference() | nil) :: :turn | :waiting | {:dropped, String.t()}
  def enter(server, stream), do: GenServer.call(server, {:enter, stream}, :infinity)

  @spec leave(pid()) :: :ok
  def leave(server) do
    GenServer.call(server, :leave, :infinity)
  catch
    # A run that has outlived its server has no place to give up.
    :exit, _reason -> :ok
  end

  @spec model(pid(), ticket :: pid()) :: Model.t() | nil
  def model(server, ticket), do: GenServer.call(server, {:model, ticket}, :infinity)

  @spec open_stream(pid(), keyword()) :: CixP1.result(reference())
  def open_stream(server, options) do
    GenServer.call(server, {:open_stream, options}, :infinity)
  catch
    :exit, _reason -> {:error, "device: the server on #{node(server)} was lost"}
  end

  @spec close_stream(pid(), reference()) :: :ok
  def close_stream(server, stream), do: GenServer.cast(server, {:close_stream, stream})

  @spec loading(pid()) :: {Context.t(), keyword()}
  def loading(server), do: GenServer.call(server, :loading, :infinity)

  @spec replace(pid(), Graph.t()) :: :ok
  def replace(server, graph), do: GenServer.call(server, {:replace, graph}, :infinity)

  @spec info(pid()) :: CixP1.result(CixP1.Server.info())
  def info(server), do: GenServer.call(server, :info, :infinity)

  @impl true
  @spec init(Settings.server()) :: {:ok, t()} | {:stop, term()}
  def init(settings) do
    with {:ok, context} <- context(settings.context),
         {:ok, graph} <- Model.load(settings.model, context, settings.load),
         {:ok, scope} <- Group.join(settings.name) do
      {:ok, %__MODULE__{settings: settings, context: context, graph: graph, scope: scope}}
    else
      {:error, message} -> {:stop, message}
    end
  end

  @impl true
  @spec handle_call(term(), GenServer.from(), t()) :: {:reply, term(), t()}
  def handle_call({:enter, stream}, _from, line)
      when stream != nil and not is_map_key(line.streams, stream),
      do: {:reply, {:dropped, "invalid argument: the stream is closed"}, line}

  def handle_call({:enter, stream}, {ticket, _tag}, %{settings: settings} = line) do
    model = Map.get(line.streams, stream, %{graph: line.graph, job: nil})

    cond do
      can_start?(line, model) ->
        {:reply, :turn, admit(line, ticket, model)}

      settings.queue == :newest ->
        {:reply, :waiting, line |> drop_waiting() |> enqueue(ticket, model)}

      length(line.waiting) < settings.queue ->
        {:reply, :waiting, enqueue(line, ticket, model)}

      true ->
        {:reply, {:dropped, full(line)}, line}
    end
  end

  def handle_call({:open_stream, options}, {owner, _tag}, line) do
    case Job.new(line.graph, options) do
      {:ok, job} ->
        stream = Process.monitor(owner)
        {:reply, {:ok, stream}, put_in(line.streams[stream], %{graph: line.graph, job: job})}

      {:error, message} ->
        {:reply, {:error, message}, line}
    end
  end

  def handle_call(:leave, {ticket, _tag}, line), do: {:reply, :ok, release(line, ticket)}

  def handle_call({:model, ticket}, _from, line) do
    {:reply, with({_monitor, model} <- line.places[ticket], do: model), line}
  end

  def handle_call(:loading, _from, line), do: {:reply, {line.context, line.settings.load}, line}

  def handle_call({:replace, graph}, _from, line) do
    {:reply, :ok, close_if_unused(%{line | graph: graph}, %{graph: line.graph, job: nil})}
  end

  def handle_call(:info, _from, line) do
    load = %{running: running(line), waiting: length(line.waiting)}

    info =
      with {:ok, inputs} <- Graph.input_descriptors(line.graph),
           {:ok, outputs} <- Graph.output_descriptors(line.graph),
           do:
             {:ok,
              Map.merge(load, %{inputs: inputs, outputs: outputs, device: line.graph.device})}

    {:reply, info, line}
  end

  @impl true
  @spec handle_cast(term(), t()) :: {:noreply, t()}
  def handle_cast({:close_stream, stream}, line), do: {:noreply, forget_stream(line, stream)}

  @impl true
  @spec handle_info(term(), t()) :: {:noreply, t()} | {:stop, term(), t()}
  def handle_info({:DOWN, scope, :process, _pid, reason}, %{scope: scope} = line),
    do: {:stop, {:shutdown, {:pg, reason}}, line}

  def handle_info({:DOWN, stream, :process, _owner, _reason}, line)
      when is_map_key(line.streams, stream),
      do: {:noreply, forget_stream(line, stream)}

  def handle_info({:DOWN, _monitor, :process, ticket, _reason}, line)
      when is_map_key(line.places, ticket),
      do: {:noreply, release(line, ticket)}

  def handle_info(_stray, line), do: {:noreply, line}

  defp context(%Context{} = shared), do: {:ok, shared}
  defp context(options), do: Context.new(options)

  defp running(line), do: map_size(line.places) - length(line.waiting)

  # A stream's requests take turns.
  defp can_start?(line, %{job: job}) do
    running(line) < line.settings.concurrency and
      not (job != nil and
             Enum.any?(Map.drop(line.places, line.waiting), &match?({_, {_, %{job: ^job}}}, &1)))
  end

  defp admit(line, ticket, model),
    do: put_in(line.places[ticket], {Process.monitor(ticket), model})

  defp enqueue(line, ticket, model),
    do: %{admit(line, ticket, model) | waiting: line.waiting ++ [ticket]}

  defp forget_stream(line, stream) when is_map_key(line.streams, stream) do
    Process.demonitor(stream, [:flush])
    {model, streams} = Map.pop!(line.streams, stream)
    close_if_unused(%{line | streams: streams}, model)
  end

  defp forget_stream(line, _closed), do: line

  defp drop_waiting(%{waiting: []} = line), do: line

  defp drop_waiting(%{waiting: [ticket]} = line) do
    name = inspect(line.settings.name || self())
    tell(ticket, {:dropped, "cancelled: a newer request took its place at the server #{name}"})
    release(line, ticket)
  end

  defp release(line, ticket) do
    {{monitor, model}, places} = Map.pop!(line.places, ticket)
    Process.demonitor(monitor, [:flush])

    %{line | places: places, waiting: List.delete(line.waiting, ticket)}
    |> start_next()
    |> close_if_unused(model)
  end

  defp start_next(line) do
    if next = Enum.find(line.waiting, &can_start?(line, elem(line.places[&1], 1))) do
      tell(next, :turn)
      %{line | waiting: List.delete(line.waiting, next)}
    else
      line
    end
  end

  # A ticket on a node that has gone must not make us dial it.
  defp tell(ticket, message) do
    _sent = Process.send(ticket, message, [:noconnect])
    :ok
  end

  # The garbage collector cannot see a graph's size, and would be in no hurry.
  defp close_if_unused(line, %{graph: graph, job: job}) do
    in_use =
      Map.values(line.streams) ++ for({_ticket, {_monitor, model}} <- line.places, do: model)

    if job != nil and Enum.all?(in_use, &(&1.job != job)), do: Job.close(job)
    if graph != line.graph and Enum.all?(in_use, &(&1.graph != graph)), do: Graph.close(graph)
    line
  end

  defp full(line) do
    "limit: the server #{inspect(line.settings.name || self())} on #{node()} is full, " <>
      "with #{running(line)} running and #{length(line.waiting)} waiting"
  end
end
