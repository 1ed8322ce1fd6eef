defmodule CixP1.NxTest do
  use CixP1.Case

  @compile {:no_warn_undefined, Nx}
  @descriptor %{data_type: :u8, shape: [2, 2], scale: 0.5, zero_point: 2}

  @tag skip: Code.ensure_loaded?(Nx) && "Nx is on the code path"
  test "without Nx, a call says so" do
    assert_raise RuntimeError, ~r/needs Nx/, fn -> CixP1.Nx.to_nx(<<1, 2, 3, 4>>, @descriptor) end
  end

  describe "with Nx, or a stand-in for it" do
    setup do: load_nx_stand_in()

    test "a binary becomes flat, and a tensor keeps its shape" do
      assert view(CixP1.Nx.to_nx(<<1, 2, 3, 4>>, @descriptor)) == {{:u, 8}, {4}, [1, 2, 3, 4]}
      tensor = Tensor.from_list([[1, -2], [3, 4]], :s16)
      assert view(CixP1.Nx.to_nx(tensor)) == {{:s, 16}, {2, 2}, [1, -2, 3, 4]}
      assert tensor |> CixP1.Nx.to_nx() |> CixP1.Nx.from_nx() == tensor
    end

    test "real values are not read as the descriptor's type" do
      real = Tensor.from_list([[1, 2], [3, 4]], :f32)

      assert_raise ArgumentError, ~r/got 16 bytes/, fn ->
        CixP1.Nx.to_nx(real.data, @descriptor)
      end

      assert view(CixP1.Nx.to_nx(real, @descriptor)) == {{:f, 32}, {2, 2}, [1, 2, 3, 4]}
    end

    test "narrow integers are repacked, and predicates become bytes" do
      tensor = Tensor.from_list([1, -2, 3], :s4)
      assert view(CixP1.Nx.to_nx(tensor)) == {{:s, 4}, {3}, [1, -2, 3]}
      assert tensor |> CixP1.Nx.to_nx() |> CixP1.Nx.from_nx() == tensor
      assert view(CixP1.Nx.to_nx(Tensor.from_list([true], :pred))) == {{:u, 8}, {1}, [1]}
    end

    test "a run takes and gives Nx tensors" do
      x = Nx.tensor([1, 2, 3, 4], type: {:f, 32})
      assert [sum] = ok!(CixP1.run(load("add"), %{a: x, b: x}, as: :nx))
      assert view(sum) == {{:f, 32}, {4}, [2, 4, 6, 8]}
    end

    test "so does an async run, whose one message is awaited or cancelled as any other" do
      {graph, x} = {load("add"), Nx.tensor([1, 2, 3, 4], type: {:f, 32})}
      %{ref: ref} = ok!(CixP1.async(graph, [x, x], as: :nx))
      assert_receive {^ref, {:ok, [sum]}}
      assert view(sum) == {{:f, 32}, {4}, [2, 4, 6, 8]}

      for _attempt <- 1..200 do
        run = ok!(CixP1.async(graph, [x, x], as: :nx))
        assert CixP1.await(run) == {:ok, [sum]}
        assert_error(CixP1.await(run), "invalid argument", ["already received"])
        cancelled = ok!(CixP1.async(graph, [x, x], as: :nx))
        assert CixP1.cancel(cancelled) == :ok
        refute_received _any
      end

      assert_error(CixP1.async(graph, [x], as: :nx), "invalid input", [])
    end

    test "quantize and dequantize keep the shape" do
      real = <<0, 2, 3, 255>> |> CixP1.Nx.to_nx(@descriptor) |> CixP1.Nx.dequantize(@descriptor)
      assert view(real) == {{:f, 32}, {4}, [-1, 0, 0.5, 126.5]}
      assert view(CixP1.Nx.quantize(real, @descriptor)) == {{:u, 8}, {4}, [0, 2, 3, 255]}

      whole_numbers = Nx.tensor([1, 2], type: {:s, 64})
      assert view(CixP1.Nx.quantize(whole_numbers, @descriptor)) == {{:u, 8}, {2}, [4, 6]}
    end
  end

  defp view(tensor), do: {Nx.type(tensor), Nx.shape(tensor), Nx.to_flat_list(tensor)}
end
