defmodule CixP1.Server.Ticket do
  @moduledoc false
  # A request's place at one server: a process on the caller's node, linked to the request. Killing
  # it gives up the place and cancels the run. Sending to a node that has gone silent can block, so
  # tickets do all the talking to other nodes, and the request keeps the time.
  #
  # It tells the request `{ticket, :waiting | :turn | {:dropped, message} | {:done, result}}`, and
  # exits abnormally if the server is lost.

  alias CixP1.Server.{Line, Model}

  @spec start_link(pid(), stream :: reference() | nil) :: pid()
  def start_link(server, stream) do
    request = self()

    spawn_link(fn ->
      Process.monitor(server)
      follow(Line.enter(server, stream), server, request)
    end)
  end

  @doc "Uses the turn that the ticket has reported."
  @spec run(pid(), Model.work()) :: :ok
  def run(ticket, work), do: Process.send(ticket, {:run, work}, [])

  @doc "Runs on the server's node, in the ticket's own process if that is the same node."
  @spec perform(pid(), pid(), Model.work()) :: CixP1.result(term())
  def perform(server, ticket, work) do
    Process.link(ticket)
    Model.perform(Line.model(server, ticket) || exit(:noconnection), work)
  rescue
    error -> {:error, "invalid input: " <> Exception.message(error)}
  after
    Process.unlink(ticket)
  end

  defp follow(news, server, request) do
    send(request, {self(), news})

    case news do
      :waiting -> follow(next_message(), server, request)
      :turn -> send(request, {self(), {:done, take_turn(server)}})
      {:dropped, _message} -> :ok
    end
  end

  defp take_turn(server) do
    {:run, work} = next_message()
    result = :erpc.call(node(server), __MODULE__, :perform, [server, self(), work])
    # Before the answer, so that the caller's next request finds the place free.
    :ok = Line.leave(server)
    result
  catch
    :error, {:erpc, reason} -> exit(reason)
  end

  defp next_message do
    receive do
      {:DOWN, _monitor, :process, _server, reason} -> exit({:server, reason})
      message -> message
    end
  end
end
