defmodule CixP1.Build.Lock do
  @moduledoc false
  # A lock between builds, which the system releases however its holder ends.

  @script Path.join(__DIR__, "lock.cmake")

  @doc "Calls the function with the lock held, or without it where the file cannot be locked."
  @spec hold(Path.t(), function()) :: term()
  def hold(path, function) do
    port = CixP1.Build.CMake.start(["-DLOCK=#{path}", "-P", @script])
    held? = await(port)

    try do
      function.()
    after
      if held? and Port.info(port), do: Port.close(port)
    end
  end

  defp await(port) do
    receive do
      {^port, {:data, {:eol, "held"}}} ->
        true

      {^port, {:exit_status, _status}} ->
        false

      {^port, {:data, {_ending, line}}} ->
        if line == "waiting", do: Mix.shell().info("Waiting for another build of npu")
        await(port)
    end
  end
end
