defmodule CixP1.NIR.Node do
  @moduledoc """
  A node of a `CixP1.NIR` graph, with its fields under NIR's names. An absent field has no key.

      %CixP1.NIR.Node{type: "IF", fields: %{"r" => 1.0, "v_threshold" => [1.0, 0.5]}}
  """

  @enforce_keys [:type]
  defstruct [:type, fields: %{}, metadata: %{}, stored: %{}]

  @typedoc "`stored` is private: it lets a copy be exact."
  @type t :: %__MODULE__{
          type: String.t(),
          fields: %{optional(String.t()) => CixP1.NIR.value()},
          metadata: CixP1.NIR.value(),
          stored: map()
        }
end
