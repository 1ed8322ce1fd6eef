defmodule CixP1.Reply do
  @moduledoc false
  # Waits for the one message, `{tag, result}`, that a run sends when it ends.

  @doc "`start` takes the tag, and returns `:ok` if the message will come."
  @spec wait_for((reference() -> :ok | {:error, String.t()})) :: term()
  def wait_for(start) do
    case start_and_receive(start) do
      {:raised, kind, reason, stacktrace} -> :erlang.raise(kind, reason, stacktrace)
      result -> result
    end
  end

  # With the reference made beside the receive, the VM marks the mailbox and skips all earlier
  # messages. An exception from here would leave the mark behind, and OTP 25 can crash or hang once a
  # process has eight of those.
  defp start_and_receive(start) do
    tag = make_ref()

    with :ok <- attempt(start, tag) do
      receive do
        {^tag, result} -> result
      end
    end
  end

  defp attempt(start, tag) do
    start.(tag)
  catch
    kind, reason -> {:raised, kind, reason, __STACKTRACE__}
  end
end
