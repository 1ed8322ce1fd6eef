defmodule CixP1.Optional do
  @moduledoc false

  @doc "A module of Nx. It is looked up at run time, so that dependencies may compile in any order."
  @spec module!(module()) :: module()
  def module!(name) do
    case Code.ensure_loaded(name) do
      {:module, module} ->
        module

      {:error, _reason} ->
        raise "unsupported: this call needs Nx. Add :nx to the dependencies in mix.exs, " <>
                "or use CixP1.Tensor, which does not need it"
    end
  end
end
