defmodule CixP1.Server.Stream do
  @moduledoc "Recurrent state that a server keeps between requests; see `CixP1.Server.open_stream/2`."

  @enforce_keys [:server, :ref]
  defstruct @enforce_keys

  @type t :: %__MODULE__{server: pid(), ref: reference()}
end
