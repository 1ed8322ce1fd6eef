defmodule CixP1.Cost do
  @moduledoc """
  The time that a count of operations implies at a device's peak rate.

  `estimated_seconds` supposes the peak throughout, so it is a lower bound and no measurement. The
  `measured_` fields are `nil` unless a time was measured.

      iex> {:ok, cost} = CixP1.Cost.estimate(600_000_000, 30, 0.005)
      iex> to_string(cost)
      "600000000 operations: estimated 0.02 ms at a peak of 30.0 TOPS; measured 5.0 ms, 120.0 GOPS"
  """

  alias CixP1.{Graph, Nif, Report}

  @enforce_keys [:operations, :peak_tops, :estimated_seconds, :measured_seconds, :measured_gops]
  defstruct @enforce_keys

  @type t :: %__MODULE__{
          operations: non_neg_integer(),
          peak_tops: float(),
          estimated_seconds: float(),
          measured_seconds: float() | nil,
          measured_gops: float() | nil
        }

  @doc """
  The cost of a graph, a plan, a profile, or a count such as `CixP1.Compute.count_operations/3`.

  A profile brings its own measured time.
  """
  @spec estimate(Graph.t() | Report.t() | non_neg_integer(), number(), number() | nil) ::
          CixP1.result(t())
  def estimate(work, peak_tops, measured_seconds \\ nil)

  def estimate(%Graph{} = graph, peak_tops, measured_seconds) do
    with {:ok, plan} <- Graph.plan(graph), do: estimate(plan, peak_tops, measured_seconds)
  end

  def estimate(%Report{} = report, peak_tops, measured_seconds) do
    seconds = measured_seconds || report.seconds
    Nif.cost_estimate(report.operations, report.complete, peak_tops, seconds)
  end

  def estimate(operations, peak_tops, measured_seconds) do
    Nif.cost_estimate(operations, true, peak_tops, measured_seconds)
  end

  defimpl String.Chars do
    # An absurd rate or time gives a figure that is too long to spell in decimals.
    defguardp is_plain(number) when number < 1.0e15

    @spec to_string(CixP1.Cost.t()) :: String.t()
    def to_string(cost) do
      "#{cost.operations} operations: estimated #{milliseconds(cost.estimated_seconds)} " <>
        "at a peak of #{cost.peak_tops} TOPS" <> measured(cost)
    end

    defp measured(%{measured_seconds: nil}), do: ""

    defp measured(cost) do
      "; measured #{milliseconds(cost.measured_seconds)}, #{decimal(cost.measured_gops, 1)} GOPS"
    end

    defp milliseconds(seconds) when is_plain(seconds), do: decimal(seconds * 1000, 6) <> " ms"
    defp milliseconds(seconds), do: "#{seconds} s"

    defp decimal(number, places) when is_plain(number),
      do: :erlang.float_to_binary(number, [:compact, decimals: places])

    defp decimal(number, _places), do: "#{number}"
  end
end
