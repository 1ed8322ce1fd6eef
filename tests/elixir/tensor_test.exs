defmodule CixP1.TensorTest do
  use CixP1.Case, async: true

  doctest Tensor

  test "integers round-trip to the ends of their range, and no further" do
    for bits <- [2, 4, 8, 16, 32, 64],
        {sign, low, high} <- [
          {:u, 0, 2 ** bits - 1},
          {:s, -(2 ** (bits - 1)), 2 ** (bits - 1) - 1}
        ] do
      values = [[low, high, 1], [0, 1, high], [1, low, 0]]
      assert values |> Tensor.from_list({sign, bits}) |> Tensor.to_list() == values

      for value <- [low - 1, high + 1, 1.0, :nan] do
        assert_raise ArgumentError, ~r/cannot hold/, fn ->
          Tensor.from_list([value], {sign, bits})
        end
      end
    end
  end

  test "narrow integers are packed with the first element lowest" do
    assert Tensor.from_list([1, -2, 3], :s4).data == <<0xE1, 0x03>>
    assert Tensor.from_list([1, 2, 3, 0, 2], :u2).data == <<0b00111001, 0b10>>
  end

  test "floats have their standard bits" do
    for {type, bits} <- [
          f8e5m2: <<0x3E>>,
          f8e4m3fn: <<0x3C>>,
          f16: <<0x3E00::native-16>>,
          bf16: <<0x3FC0::native-16>>,
          f32: <<0x3FC00000::native-32>>,
          f64: <<0x3FF8000000000000::native-64>>
        ] do
      assert Tensor.from_list(1.5, type) == Tensor.new(bits, type, {})
      assert Tensor.to_list(Tensor.new(bits, type, {})) == 1.5
    end
  end

  test "every bit pattern of every type makes a list" do
    :rand.seed(:exsss, 3)

    for {_name, {_kind, bits} = type} <- ok!(Nif.type_table()) do
      tensor = Tensor.new(:rand.bytes(1024 * bits), type, {nil})
      assert length(Tensor.to_list(tensor)) == 8192
      assert inspect(tensor) =~ "[8192]"
    end
  end

  test "complex numbers are pairs, and predicates 0 or 1" do
    for type <- [:c64, :c128] do
      assert Tensor.to_list(Tensor.from_list([{1, :nan}, 2], type)) == [{1.0, :nan}, {2.0, 0.0}]
    end

    assert Tensor.to_list(Tensor.from_list([true, false, 1], :pred)) == [1, 0, 1]
  end

  test "shapes come from the nesting or from a typespec, and may be empty" do
    assert Tensor.from_list([[], []], :u8).typespec.shape == {2, 0}
    assert Tensor.to_list(Tensor.new("", :u8, {2, 0, 3})) == [[], []]
    assert Tensor.to_list(Tensor.new("", :u8, {0, 3})) == []

    assert Tensor.to_list(Tensor.from_list([1, 2, 3, 4], Typespec.tensor(:u8, {nil, 2}))) == [
             [1, 2],
             [3, 4]
           ]
  end

  test "data that does not fit its shape raises" do
    for {call, words} <- [
          {fn -> Tensor.new("abc", :f32, {1}) end, "expected f32[1] (4 bytes), got 3 bytes"},
          {fn -> Tensor.new("abc", :u8, {nil, 2}) end, "expected u8[?,2], got 3 bytes"},
          {fn -> Tensor.new("", :u8, {nil, nil}) end, "u8[?,?]"},
          {fn -> Tensor.from_list([[1], [2, 3]], :u8) end, "{1} and {2}"},
          {fn -> Tensor.from_list([1], Typespec.tensor(:u8, {2})) end, "got 1 elements"},
          {fn -> Tensor.from_list(["1"], :f32) end, ~s("1")}
        ] do
      assert assert_raise(ArgumentError, call).message =~ words
    end
  end

  test "inspect shows numbers, and only the start of a large tensor" do
    assert inspect(Tensor.new("hi", :u8, {2})) == "#CixP1.Tensor<u8[2] [104, 105]>"
    large = Tensor.new(:binary.copy(<<7>>, 1_000_000), :u8, {1000, 1000})
    assert inspect(large, limit: 3) == "#CixP1.Tensor<u8[1000,1000] [7, 7, 7, ...]>"
  end

  test "inspect shows a malformed tensor as the struct that it is" do
    tensor = %{Tensor.new("hi", :u8, {2}) | data: "short"}
    assert inspect(tensor, safe: false) =~ ~s(%CixP1.Tensor{data: "short")
  end

  describe "quantization" do
    @descriptor %{data_type: :s8, scale: 0.5, zero_point: -3, shape: [nil, 2]}

    test "rounds ties away from zero, saturates, and sends NaN to the zero point" do
      tensor = Tensor.quantize([0.25, -0.25, 1000, :neg_infinity, :nan, 1], @descriptor)
      assert Tensor.to_list(tensor) == [[-2, -4], [127, -128], [-3, -1]]
    end

    test "takes tensors, lists and bytes, wherever they start" do
      <<_, shifted::binary>> = <<0>> <> f32(List.duplicate(1, 100))
      expected = Tensor.from_list(List.duplicate([-1, -1], 50), :s8)

      for real <- [shifted, floats(shifted), Tensor.new(shifted, :f32, {50, 2})] do
        assert Tensor.quantize(real, @descriptor) == expected
      end

      for quantized <- [expected, expected.data] do
        assert Tensor.dequantize(quantized, @descriptor) == Tensor.new(shifted, :f32, {50, 2})
      end
    end

    test "follows an axis" do
      descriptor = %{
        data_type: :s8,
        shape: [2, 2],
        scale: 0.0,
        axis: 1,
        axis_scales: [1.0, 0.25],
        axis_zero_points: [0, 1]
      }

      tensor = Tensor.quantize([1, 1, 2, 2], descriptor)
      assert Tensor.to_list(tensor) == [[1, 5], [2, 9]]
      assert Tensor.to_list(Tensor.dequantize(tensor.data, descriptor)) == [[1, 1], [2, 2]]
    end

    test "ignores the padding of packed bytes" do
      descriptor = %{data_type: :s4, shape: [3], scale: 2.0, zero_point: 0}
      assert Tensor.to_list(Tensor.dequantize(<<0xE1, 0x03>>, descriptor)) == [2, -4, 6]
      rows = Tensor.dequantize(<<0xE1, 0x03>>, %{descriptor | shape: [nil, 3]})
      assert Tensor.to_list(rows) == [[2, -4, 6]]
    end

    test "refuses bytes that do not fill the descriptor" do
      fixed = %{data_type: :s8, real_type: :f32, shape: [1, 2], scale: 0.5}

      assert_raise ArgumentError, ~r/expected s8\[1,2\], got 8 bytes.*quantize: true/, fn ->
        Tensor.dequantize(f32([1, 2]), fixed)
      end

      for {convert, data, shape} <- [
            {&Tensor.dequantize/2, <<1>>, [1, 2]},
            {&Tensor.dequantize/2, <<1, 2, 3>>, [nil, 2]},
            {&Tensor.dequantize/2, <<1, 2, 3>>, [nil, nil, 2]},
            {&Tensor.quantize/2, <<1, 2, 3, 4>>, [1, 4]},
            {&Tensor.quantize/2, <<1, 2, 3, 4>>, [nil, 4]}
          ] do
        assert_raise ArgumentError, ~r/expected .* got #{byte_size(data)} bytes/, fn ->
          convert.(data, %{fixed | shape: shape})
        end
      end
    end

    test "refuses bytes that may be stored values or real ones" do
      open = %{data_type: :s8, real_type: :f32, shape: [nil, 2], scale: 0.5}

      for descriptor <- [
            open,
            %{open | shape: nil},
            %{open | data_type: :f16},
            %{open | data_type: :s32, shape: [1, 2]}
          ] do
        assert_raise ArgumentError, ~r/8 bytes may be .*as: :tensor/, fn ->
          Tensor.dequantize(f32([1, 2]), descriptor)
        end
      end

      assert Tensor.to_list(Tensor.dequantize(<<2, 4, 6, 8>>, open)) == [[1, 2], [3, 4]]
      four_rows = Tensor.new(:binary.copy(<<2, 4>>, 4), :s8, {4, 2})
      assert Tensor.to_list(Tensor.dequantize(four_rows, open)) == List.duplicate([1, 2], 4)
    end

    test "refuses values of another type" do
      bytes = Tensor.from_list([1], :u8)

      assert_raise ArgumentError, ~r/expected f32 values, got u8/, fn ->
        Tensor.quantize(bytes, @descriptor)
      end

      assert_raise ArgumentError, ~r/expected s8 values, got u8/, fn ->
        Tensor.dequantize(bytes, @descriptor)
      end

      assert_raise ArgumentError, ~r/3 bytes/, fn -> Tensor.quantize("abc", @descriptor) end
    end
  end
end
