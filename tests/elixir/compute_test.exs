defmodule CixP1.ComputeTest do
  use CixP1.Case, async: true

  defp random(type, shape) do
    values = for _ <- 1..Tuple.product(shape)//1, do: Enum.random(-128..127)
    Tensor.from_list(values, Typespec.tensor(type, shape))
  end

  # Sums of these small integers are exact in f32 too.
  defp product(a, b) do
    columns = Enum.zip_with(b, & &1)
    for row <- a, do: for(column <- columns, do: Enum.sum(Enum.zip_with(row, column, &*/2)))
  end

  for {type, result} <- [f32: {:f, 32}, s8: {:s, 32}] do
    @tag type: type, result: result
    test "the three units agree with plain sums in #{type}", %{type: type, result: result} do
      :rand.seed(:exsss, 5)

      for {m, k, n} <- [{1, 1, 1}, {5, 33, 17}, {13, 7, 40}] do
        {a, b} = {random(type, {m, k}), random(type, {k, n})}
        c = ok!(Compute.gemm(a, b))
        assert c.typespec == Typespec.tensor(result, {m, n})
        assert Tensor.to_list(c) == product(Tensor.to_list(a), Tensor.to_list(b))

        image = Tensor.new(a.data, type, {1, m, 1, k})
        weights = Tensor.new(b.data, type, {1, 1, k, n})
        assert Compute.conv1x1(image, weights) == {:ok, Tensor.new(c.data, result, {1, m, 1, n})}

        {as, bs} = {random(type, {3, m, k}), random(type, {3, k, n})}
        cs = ok!(Compute.batched_gemm(as, bs, context: context(threads: 2)))

        assert Tensor.to_list(cs) ==
                 Enum.zip_with(Tensor.to_list(as), Tensor.to_list(bs), &product/2)
      end
    end
  end

  test "empty dimensions work" do
    assert Tensor.to_list(ok!(Compute.gemm(random(:f32, {2, 0}), random(:f32, {0, 1})))) == [
             [0],
             [0]
           ]

    assert Compute.gemm(random(:s8, {0, 2}), random(:s8, {2, 3})) ==
             {:ok, Tensor.new("", :s32, {0, 3})}
  end

  test "an error shows both operands" do
    a = random(:f32, {2, 3})

    for b <- [random(:f32, {4, 5}), random(:f32, {3}), random(:s8, {3, 2})] do
      assert {:error, message} = Compute.gemm(a, b)
      assert message =~ "#{a.typespec}" and message =~ "#{b.typespec}"
    end

    assert {:error, "invalid " <> _} = Compute.gemm(%{a | data: "short"}, random(:f32, {3, 2}))
    assert_error(Compute.gemm(a, a, context: 1), "invalid argument", [":context"])
  end

  test "operations are counted without the data" do
    {a, b} = {Typespec.tensor(:s8, {7, 4096, 2048}), Typespec.tensor(:s8, {7, 2048, 1024})}
    assert Compute.count_operations(:batched_gemm, a, b) == {:ok, 2 * 7 * 4096 * 2048 * 1024}

    assert Compute.count_operations(:gemm, random(:f32, {2, 3}), random(:f32, {3, 4})) ==
             {:ok, 48}
  end
end
