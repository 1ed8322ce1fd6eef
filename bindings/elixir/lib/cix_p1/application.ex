defmodule CixP1.Application do
  @moduledoc false
  use Application

  @impl true
  @spec start(Application.start_type(), term()) :: {:ok, pid()} | {:error, term()}
  def start(_type, _arguments) do
    Supervisor.start_link([CixP1.Server.Group, CixP1.Server.Request, CixP1.Compiler.Cache],
      strategy: :one_for_one
    )
  end
end
