defmodule CixP1.NifTest do
  use CixP1.Case

  test "only a binary that starts inside a byte is copied before a run" do
    bytes = :binary.copy(<<1>>, 100_000)

    for {offset, kept} <- [{0, 100_000}, {8, 100_000}, {3, 5000}] do
      <<_::size(offset), part::binary-5000, _::bitstring>> = bytes
      assert {:ok, ^part = prepared} = CixP1.Inputs.prepare(part, 0)
      assert :binary.referenced_byte_size(prepared) == kept
    end
  end

  test "handles and runs survive reloading the module, with or without a purge" do
    graph = load("block")
    endless = load("endless")

    for reload <- [&upgrade/0, &replace/0, &upgrade/0, &replace/0] do
      run = ok!(CixP1.async(endless, [forever()], timeout_ms: :infinity))
      caller = spawn_waiting(fn -> CixP1.run(endless, [forever()], timeout_ms: :infinity) end)
      assert reload.() == {:module, Nif}

      Process.exit(caller, :kill)
      assert CixP1.cancel(run) == :ok
      eventually(fn -> ok!(Graph.memory(endless)).arenas == 0 end)

      for graph <- [graph, load("block", context: graph.context)] do
        assert CixP1.run(graph, [block_bytes("input")]) == {:ok, [block_bytes("output")]}
      end

      :erlang.garbage_collect()
    end
  end

  defp upgrade do
    :code.purge(Nif)
    :code.load_file(Nif)
  end

  defp replace do
    :code.purge(Nif)
    :code.delete(Nif)
    upgrade()
  end
end
