defmodule CixP1.Report do
  @moduledoc """
  The steps of a plan (`CixP1.Graph.plan/2`) or of a profiled run (`CixP1.profile/3`).

  `IO.puts/1` prints it as a table. `operations` is twice `macs`, the multiply-accumulates of
  convolutions and matrix products. `seconds` and `gops` are measured, and 0 in a plan. `complete`
  is `false` if only a run can tell the remaining steps, as with a loop.
  """

  @derive {Inspect, except: [:text]}
  @enforce_keys [:steps, :arena_size, :macs, :operations, :seconds, :gops, :text, :complete]
  defstruct @enforce_keys

  @typedoc "An offset is into the arena, or `nil` for a tensor that lies outside it."
  @type step :: %{
          op: String.t(),
          name: String.t(),
          kind: :compute | :move | :plan,
          kernel: String.t(),
          device: String.t(),
          fused: [String.t()],
          input_offsets: [non_neg_integer() | nil],
          output_offsets: [non_neg_integer() | nil],
          macs: non_neg_integer(),
          bytes: non_neg_integer(),
          seconds: float(),
          gops: float()
        }

  @type t :: %__MODULE__{
          steps: [step()],
          arena_size: non_neg_integer(),
          macs: non_neg_integer(),
          operations: non_neg_integer(),
          seconds: float(),
          gops: float(),
          text: String.t(),
          complete: boolean()
        }

  defimpl String.Chars do
    @spec to_string(CixP1.Report.t()) :: String.t()
    def to_string(report), do: report.text
  end
end
