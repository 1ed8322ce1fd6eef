defmodule CixP1.Nif.Stub do
  @moduledoc false

  @doc """
  Declares a native function by its spec. Loading the library replaces the body. It is private
  unless a `@doc` comes before it.
  """
  @spec native(Macro.t()) :: Macro.t()
  defmacro native({:"::", _, [{name, _, parameters}, _result]} = spec) do
    arguments = Enum.map(parameters, fn _ -> Macro.var(:_, nil) end)

    quote do
      unless Module.get_attribute(__MODULE__, :doc), do: @doc(false)
      @spec unquote(spec)
      def unquote(name)(unquote_splicing(arguments)), do: :erlang.nif_error(:not_loaded)
    end
  end
end
