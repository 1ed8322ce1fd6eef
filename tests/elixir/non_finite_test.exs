defmodule CixP1.NonFiniteTest do
  use CixP1.Case, async: true

  alias CixP1.{NIR, Samples, Vision}

  @specials [:nan, :infinity, :neg_infinity]

  # The bits of a NaN with a sign and a payload, of infinity and of its negative.
  @patterns [
    f8e5m2: [0xFD, 0x7C, 0xFC],
    f16: [0xFC01, 0x7C00, 0xFC00],
    bf16: [0xFF81, 0x7F80, 0xFF80],
    f32: [0xFF80_0001, 0x7F80_0000, 0xFF80_0000],
    f64: [0xFFF0_0000_0000_0001, 0x7FF0_0000_0000_0000, 0xFFF0_0000_0000_0000]
  ]

  defp bytes(type, patterns) do
    {_kind, bits} = Typespec.tensor(type, {}).type
    for pattern <- patterns, into: <<>>, do: <<pattern::size(bits)-native>>
  end

  defp round_trip(values, type), do: values |> Tensor.from_list(type) |> Tensor.to_list()

  test "every float type gives atoms, and takes them back" do
    for {type, [_nan | infinities] = patterns} <- @patterns do
      tensor = Tensor.new(bytes(type, patterns), type, {3})
      assert Tensor.to_list(tensor) == @specials
      assert inspect(tensor) =~ "[:nan, :infinity, :neg_infinity]"
      assert round_trip(@specials, type) == @specials
      assert Tensor.from_list(tl(@specials), type).data == bytes(type, infinities)

      assert round_trip([1.0e300, -1.0e300], type) ==
               if(type == :f64, do: [1.0e300, -1.0e300], else: tl(@specials))
    end
  end

  test "f8e4m3fn has NaN and no infinity" do
    assert Tensor.to_list(Tensor.new(<<0x7F, 0xFF, 0x7E>>, :f8e4m3fn, {3})) == [:nan, :nan, 448.0]
    assert round_trip(@specials, :f8e4m3fn) == [:nan, :nan, :nan]
  end

  test "either part of a complex number may be one" do
    pairs = for real <- [1.0 | @specials], imaginary <- [1.0 | @specials], do: {real, imaginary}

    for {type, part} <- [c64: :f32, c128: :f64] do
      assert round_trip(pairs, type) == pairs
      tensor = Tensor.new(bytes(part, @patterns[part] ++ [0]), type, {2})
      assert Tensor.to_list(tensor) == [{:nan, :infinity}, {:neg_infinity, 0.0}]
    end
  end

  test "every pattern of the narrow floats survives a list" do
    for {type, count} <- [f8e5m2: 256, f8e4m3fn: 256, f16: 65_536, bf16: 65_536] do
      values = Tensor.to_list(Tensor.new(bytes(type, 0..(count - 1)), type, {count}))
      assert round_trip(values, type) == values
    end
  end

  test "a run takes and gives them" do
    a = Tensor.from_list([:nan, :infinity, :infinity, -3.0e38], :f32)
    b = Tensor.from_list([1, 1, :neg_infinity, -3.0e38], :f32)
    assert {:ok, [sum]} = CixP1.run(load("add"), [a, b], as: :tensor)
    assert Tensor.to_list(sum) == [:nan, :infinity, :nan, :neg_infinity]

    real = Tensor.dequantize(<<127, -127>>, %{data_type: :s8, scale: 3.0e38})
    assert Tensor.to_list(real) == [:infinity, :neg_infinity]
  end

  test "a scale, a rate or a time that is not finite is refused" do
    typespec = Typespec.tensor(:u8, {1})

    for value <- @specials do
      for scale <- [value, [value]] do
        assert_error(
          Builder.input(ok!(Builder.new()), typespec, scale: scale),
          "invalid argument"
        )
      end

      assert_error(Cost.estimate(1, value), "invalid argument")
      assert_error(Cost.estimate(1, 1, value), "invalid argument")

      assert_error(
        Vision.prepare(Samples.frame(), Samples.picture(), mean: [value]),
        "invalid argument"
      )
    end

    assert_error(Cost.estimate(2 ** 62, 5.0e-324), "invalid argument")
    assert to_string(ok!(Cost.estimate(10 ** 12, 1.0e-300))) =~ ~r/estimated \S+e\d+ s at/
  end

  test "an infinite score is an atom, and NaN is named" do
    top_k = &Vision.top_k(Tensor.from_list(&1, :f32), %{data_type: :f32}, activation: :none)

    assert [%{score: :infinity}, %{score: 1.0}, %{score: :neg_infinity}] =
             ok!(top_k.([1, :neg_infinity, :infinity]))

    assert_error(top_k.([1, :nan]), "invalid input", ["NaN"])
  end

  test "a box with a side that is not finite is dropped" do
    detect = fn box ->
      yolo = Tensor.from_list([[box ++ [0.75]]], :f32)
      options = [layout: :anchors_first, boxes: :pixels]
      Vision.detect([yolo], [%{data_type: :f32}], Samples.transform(), options)
    end

    assert {:ok, [%{score: 0.75}]} = detect.([2, 2, 2, 2])

    for value <- @specials, place <- 0..3 do
      assert detect.(List.replace_at([2, 2, 2, 2], place, value)) == {:ok, []}
    end
  end

  test "a NIR file keeps them" do
    path = Path.join(scratch_folder(), "graph.nir")

    fields =
      Map.new([:f16, :f32, :f64], &{"#{&1}", Tensor.new(bytes(&1, @patterns[&1]), &1, {3})})

    :ok = NIR.write(path, %NIR{metadata: Map.put(fields, "bare", @specials)})
    {bare, read} = Map.pop!(ok!(NIR.read(path)).metadata, "bare")
    assert {Tensor.to_list(bare), read} == {@specials, fields}
  end
end
