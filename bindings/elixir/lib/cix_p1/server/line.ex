defmodule CixP1.Server.Line do
  @moduledoc false
  # A server's process. It holds the model and hands out turns to tickets, in order. Tensors never
  # pass through it and it runs nothing, so no request can block or crash it.
  use GenServer

  alias CixP1.{Context, Graph}
  alias CixP1.Server.{Group, Model, Settings}

  @enforce_keys [:settings, :context, :graph, :scope]
  defstruct @enforce_keys ++ [places: %{}, waiting: []]

  # Each ticket has a place, with the graph that was current when it came. Those that are not
  # waiting are running.
  @typep t :: %__MODULE__{
           settings: Settings.server(),
           context: Context.t(),
           graph: Graph.t(),
           scope: reference(),
           places: %{pid() => {monitor :: reference(), Graph.t()}},
           waiting: [pid()]
         }

  @doc "A caller that has to wait is later sent `:turn`, or `{:dropped, message}`."
  @spec enter(pid()) :: :turn | :waiting | {:dropped, String.t()}
  def enter(server), do: GenServer.call(server, :enter, :infinity)

  @spec leave(pid()) :: :ok
  def leave(server) do
    GenServer.call(server, :leave, :infinity)
  catch
    # A run that has outlived its server has no place to give up.
    :exit, _reason -> :ok
  end

  @spec graph(pid(), ticket :: pid()) :: Graph.t() | nil
  def graph(server, ticket), do: GenServer.call(server, {:graph, ticket}, :infinity)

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
  def handle_call(:enter, {ticket, _tag}, %{settings: settings} = line) do
    cond do
      running(line) < settings.concurrency -> {:reply, :turn, admit(line, ticket)}
      settings.queue == :newest -> {:reply, :waiting, line |> drop_waiting() |> enqueue(ticket)}
      length(line.waiting) < settings.queue -> {:reply, :waiting, enqueue(line, ticket)}
      true -> {:reply, {:dropped, full(line)}, line}
    end
  end

  def handle_call(:leave, {ticket, _tag}, line), do: {:reply, :ok, release(line, ticket)}

  def handle_call({:graph, ticket}, _from, line) do
    {:reply, with({_monitor, graph} <- line.places[ticket], do: graph), line}
  end

  def handle_call(:loading, _from, line), do: {:reply, {line.context, line.settings.load}, line}

  def handle_call({:replace, graph}, _from, line) do
    {:reply, :ok, close_if_unused(%{line | graph: graph}, line.graph)}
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
  @spec handle_info(term(), t()) :: {:noreply, t()} | {:stop, term(), t()}
  def handle_info({:DOWN, scope, :process, _pid, reason}, %{scope: scope} = line),
    do: {:stop, {:shutdown, {:pg, reason}}, line}

  def handle_info({:DOWN, _monitor, :process, ticket, _reason}, line)
      when is_map_key(line.places, ticket),
      do: {:noreply, release(line, ticket)}

  def handle_info(_stray, line), do: {:noreply, line}

  defp context(%Context{} = shared), do: {:ok, shared}
  defp context(options), do: Context.new(options)

  defp running(line), do: map_size(line.places) - length(line.waiting)

  defp admit(line, ticket), do: put_in(line.places[ticket], {Process.monitor(ticket), line.graph})

  defp enqueue(line, ticket), do: %{admit(line, ticket) | waiting: line.waiting ++ [ticket]}

  defp drop_waiting(%{waiting: []} = line), do: line

  defp drop_waiting(%{waiting: [ticket]} = line) do
    name = inspect(line.settings.name)
    tell(ticket, {:dropped, "cancelled: a newer request took its place at the server #{name}"})
    release(line, ticket)
  end

  defp release(line, ticket) do
    {{monitor, graph}, places} = Map.pop!(line.places, ticket)
    Process.demonitor(monitor, [:flush])

    %{line | places: places, waiting: List.delete(line.waiting, ticket)}
    |> start_next()
    |> close_if_unused(graph)
  end

  defp start_next(%{waiting: [next | rest]} = line) do
    if running(line) < line.settings.concurrency do
      tell(next, :turn)
      %{line | waiting: rest}
    else
      line
    end
  end

  defp start_next(line), do: line

  # A ticket on a node that has gone must not make us dial it.
  defp tell(ticket, message) do
    _sent = Process.send(ticket, message, [:noconnect])
    :ok
  end

  # The garbage collector cannot see a graph's size, and would be in no hurry.
  defp close_if_unused(line, graph) do
    in_use = graph == line.graph or Enum.any?(line.places, &match?({_, {_, ^graph}}, &1))
    unless in_use, do: Graph.close(graph)
    line
  end

  defp full(line) do
    "limit: the server #{inspect(line.settings.name)} on #{node()} is full, " <>
      "with #{running(line)} running and #{length(line.waiting)} waiting"
  end
end
