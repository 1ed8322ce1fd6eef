Code.require_file("support/loopback.exs", __DIR__)

defmodule CixP1.ServerNodesTest do
  use CixP1.Case

  import CixP1.Loopback, only: [call: 4]

  alias CixP1.{Loopback, Server}

  @patient [timeout_ms: :infinity]

  setup do
    folder = scratch_folder()
    cookie = Base.encode16(:rand.bytes(16))
    [a, b, c] = for name <- [:a, :b, :c], do: Loopback.start(name, folder, cookie)
    for {from, to} <- [{a, b}, {a, c}, {b, c}], do: assert(call(from, Node, :connect, [to.node]))
    %{a: a, b: b, c: c, all: [a, b, c]}
  end

  # Each server's model is `endless` unless given.
  defp serve(all, servers) do
    for {host, options} <- servers do
      usual = [name: :model, model: fixture("endless.tflite"), context: [threads: 1]]
      call(host, Loopback, :serve, [options ++ usual])
    end

    nodes = for {host, _options} <- servers, do: host.node
    for host <- all, do: eventually(fn -> call(host, Server, :nodes, [:model]) == nodes end)
  end

  defp run(host, input, options \\ @patient),
    do: call(host, Server, :run, [:model, [input], options])

  defp request(host, input, options \\ []),
    do: call(host, Loopback, :request, [:model, [input], options ++ @patient])

  defp result(host, caller), do: call(host, Loopback, :result, [caller])
  defp kill(host, caller), do: call(host, Process, :exit, [caller, :kill])

  defp reaches(host, running, waiting) do
    eventually(fn ->
      match?({:ok, %{running: ^running, waiting: ^waiting}}, call(host, Server, :info, [:model]))
    end)
  end

  test "a request runs wherever a server is free first", %{a: a, b: b, c: c, all: all} do
    serve(all, [{a, queue: 1}, {b, queue: 1}])
    request(a, forever())
    reaches(a, 1, 0)
    reaches(b, 0, 0)
    assert run(a, at_once()) == {:ok, [at_once()]}
    reaches(a, 1, 0)

    on_b = request(a, forever())
    reaches(b, 1, 0)
    reaches(a, 1, 0)
    waiting = request(c, f32([-3]))
    for host <- [a, b], do: reaches(host, 1, 1)
    assert_error(run(c, at_once()), "limit", ["1 running and 1 waiting"])

    kill(a, on_b)
    assert result(c, waiting) == {:ok, [f32([-3])]}
    reaches(a, 1, 0)
    reaches(b, 0, 0)
    assert_error(run(c, <<1>>), "invalid input", ["got 1 byte"])

    assert_error(run(c, at_once(), @patient ++ [local: true]), "device", [
      "no server",
      "this node"
    ])

    # A server that does not answer holds nobody up, and cannot hold a caller past its time.
    call(a, :sys, :suspend, [:model, :infinity])
    assert run(c, at_once()) == {:ok, [at_once()]}
    call(b, :sys, :suspend, [:model, :infinity])
    assert_error(run(c, at_once(), timeout_ms: 20), "timeout", ["waiting"])
  end

  test "a lost node's requests go to another", %{a: a, b: b, c: c, all: all} do
    # What runs for ever on a ends at once on b, whose model returns its input.
    serve(all, [{a, []}, {b, model: &Loopback.copier/1}])
    call(b, :sys, :suspend, [:model, :infinity])
    running = request(c, forever())
    reaches(a, 1, 0)
    waiting = request(c, at_once())
    reaches(a, 1, 1)

    :peer.stop(a.peer)
    call(b, :sys, :resume, [:model, :infinity])
    assert result(c, running) == {:ok, [forever()]}
    assert result(c, waiting) == {:ok, [at_once()]}
  end

  test "losing a caller's node frees its places, and losing the last server is an error",
       %{a: a, b: b, c: c, all: all} do
    serve(all, [{a, []}])
    for _ <- 1..2, do: request(b, forever())
    reaches(a, 1, 1)
    :peer.stop(b.peer)
    reaches(a, 0, 0)
    # Its one thread is free, so the run has really stopped.
    assert run(c, at_once()) == {:ok, [at_once()]}

    callers = for _ <- 1..2, do: request(c, forever())
    reaches(a, 1, 1)
    :peer.stop(a.peer)
    for caller <- callers, do: assert_error(result(c, caller), "device", ["a@127.0.0.1 was lost"])
    eventually(fn -> call(c, Server, :nodes, [:model]) == [] end)
    assert_error(run(c, at_once()), "device", ["no server named :model"])
  end
end
