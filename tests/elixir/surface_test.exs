defmodule CixP1.SurfaceTest do
  # surface.txt lists what has been released. Lines may be added to it, and never taken away:
  #
  #   mix run -r tests/elixir/support/surface.exs -e 'IO.write(CixP1.Surface.listing())'
  use CixP1.Case, async: true

  alias CixP1.Surface

  test "all that was released is still there" do
    released = String.split(File.read!(Path.join(__DIR__, "surface.txt")), "\n", trim: true)
    assert "def CixP1.run/3" in released
    assert released -- String.split(Surface.listing(), "\n") == []
  end

  test "nothing is public for want of a @doc false" do
    undocumented =
      for module <- Application.spec(:cix_p1_tpu, :modules),
          String.starts_with?(inspect(module), "CixP1"),
          {:docs_v1, _, _, _, about, _, docs} = Code.fetch_docs(module),
          about != :hidden,
          {entry, _, _, :none, _} <- [{:module, 0, [], about, %{}} | docs],
          not match?({:type, _, _}, entry) and not match?({_, :__struct__, _}, entry),
          do: {module, entry}

    assert undocumented == []
  end
end
