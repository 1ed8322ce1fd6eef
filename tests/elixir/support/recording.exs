defmodule CixP1.Recording do
  @moduledoc "Reads a case folder: little-endian, row-major .npy files, and their tolerances."

  import ExUnit.Assertions

  alias CixP1.Tensor

  @kinds %{"f" => :f, "i" => :s, "u" => :u, "b" => :pred}

  def tensors(folder, role) do
    count = length(Path.wildcard(Path.join(folder, "#{role}_*.npy")))
    for index <- 0..(count - 1), do: read_npy(Path.join(folder, "#{role}_#{index}.npy"))
  end

  def tolerances(folder) do
    for line <- folder |> Path.join("tolerance.txt") |> File.read!() |> String.split() do
      {tolerance, ""} = Float.parse(line)
      tolerance
    end
  end

  def largest_error(same, same), do: 0

  def largest_error(got, want) do
    Enum.zip_reduce(Tensor.to_flat_list(got), Tensor.to_flat_list(want), 0, fn
      same, same, largest -> largest
      a, b, largest when is_number(a) and is_number(b) -> max(largest, abs(a - b))
      a, b, _largest -> flunk("got #{inspect(a)} for #{inspect(b)}")
    end)
  end

  defp read_npy(path) do
    <<0x93, "NUMPY", 1, 0, size::little-16, header::binary-size(size), data::binary>> =
      File.read!(path)

    [_, kind, bytes, shape] =
      Regex.run(~r/'descr': '[<|](\w)(\d)', 'fortran_order': False, 'shape': \((.*)\)/, header)

    sizes = for [digits] <- Regex.scan(~r/\d+/, shape), do: String.to_integer(digits)
    Tensor.new(data, {@kinds[kind], 8 * String.to_integer(bytes)}, List.to_tuple(sizes))
  end
end
