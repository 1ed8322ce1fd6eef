defmodule CixP1.TypespecTest do
  use CixP1.Case, async: true

  doctest Typespec

  @types [
    pred: {:pred, 8},
    s2: {:s, 2},
    s4: {:s, 4},
    s8: {:s, 8},
    s16: {:s, 16},
    s32: {:s, 32},
    s64: {:s, 64},
    u2: {:u, 2},
    u4: {:u, 4},
    u8: {:u, 8},
    u16: {:u, 16},
    u32: {:u, 32},
    u64: {:u, 64},
    f8e5m2: {:f, 8},
    f8e4m3fn: {:f8_e4m3fn, 8},
    f16: {:f, 16},
    bf16: {:bf, 16},
    f32: {:f, 32},
    f64: {:f, 64},
    c64: {:c, 64},
    c128: {:c, 128}
  ]

  test "every type round-trips, and has its size" do
    for {name, {_kind, bits} = type} <- @types do
      typespec = Typespec.tensor(type, {2, 4})
      assert typespec == %Typespec{type: type, shape: {2, 4}}
      assert typespec == Typespec.tensor(name, {2, 4})
      assert Typespec.nif_encode(typespec) == {to_charlist(name), {2, 4}}
      assert Typespec.nif_decode({to_charlist(name), {2, 4}}) == typespec
      assert Typespec.byte_size(typespec) == bits
    end

    assert Typespec.nif_decode({~c"f8", {}}) == Typespec.tensor({:f, 8}, {})
  end

  test "a token has no shape and no data" do
    assert Typespec.token() == %Typespec{type: :token, shape: {}}
    assert Typespec.nif_encode(Typespec.token()) == {~c"token", {}}
    assert Typespec.nif_decode({~c"token", {}}) == Typespec.token()
    assert Typespec.byte_size(Typespec.token()) == 0
  end

  test "the type and the shape change apart" do
    scalar = Typespec.tensor(:u8, {})
    assert Typespec.byte_size(scalar) == 1
    assert Typespec.to_type(scalar, {:f, 16}) == Typespec.tensor(:f16, {})
    assert Typespec.to_shape(scalar, {0, 3}) == Typespec.tensor(:u8, {0, 3})
  end

  test "a descriptor's dynamic dimension stays open" do
    typespec = Typespec.from_descriptor(%{data_type: :f32, shape: [nil, 3]})
    assert typespec == %Typespec{type: {:f, 32}, shape: {nil, 3}}
    assert Typespec.byte_size(typespec) == 0
    assert to_string(typespec) == "f32[?,3]"
  end

  test "what is no type or shape raises" do
    for {call, words} <- [
          {fn -> Typespec.tensor({:u, 7}, {}) end, "{:u, 7}"},
          {fn -> Typespec.tensor({:u, 8.0}, {}) end, "{:u, 8.0}"},
          {fn -> Typespec.tensor(:u8, [1]) end, "tuple"},
          {fn -> Typespec.tensor(:u8, {-1}) end, "{-1}"},
          {fn -> Typespec.nif_decode({~c"q8", {}}) end, "q8"},
          {fn -> Typespec.from_descriptor(%{data_type: 0x20, shape: [1]}) end, "32"},
          {fn -> Typespec.from_descriptor(%{data_type: :u8, shape: nil}) end, "rank"},
          {fn -> Typespec.byte_size(Typespec.tensor(:u8, {2 ** 62, 2 ** 62})) end, ": "}
        ] do
      assert assert_raise(ArgumentError, call).message =~ words
    end
  end
end
