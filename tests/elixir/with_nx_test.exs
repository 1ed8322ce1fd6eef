# These run with the real libraries, if they are on the code path; see docs/testing.md.
for {file, needed} <- [compiler: Nx, doctests: Nx, graphs: Nx, axon: Axon, bumblebee: Bumblebee] do
  if Code.ensure_loaded?(needed) do
    {:ok, _started} = Application.ensure_all_started(:nx)
    for name <- [:cases, file], do: Code.require_file("support/with_nx/#{name}.exs", __DIR__)
  else
    defmodule Module.concat(CixP1.WithoutNx, Macro.camelize("#{file}_test")) do
      use ExUnit.Case, async: true

      @tag skip: "#{inspect(needed)} is not on the code path"
      test("support/with_nx/#{file}.exs", do: flunk("it is skipped"))
    end
  end
end
