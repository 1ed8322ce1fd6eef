defmodule CixP1.Build.Files do
  @moduledoc false
  # The files that the native build reads and makes.

  @typedoc "What `priv` holds: programs and libraries, by name."
  @type built :: [{String.t(), binary()}]

  @root Path.expand("../../..", __DIR__)
  @sources ~w(CMakeLists.txt cmake/** capi/** core/** bindings/elixir/CMakeLists.txt
              bindings/elixir/c_src/*)

  @spec root() :: Path.t()
  def root, do: @root

  @doc "The native sources, without what editors and file browsers leave among them."
  @spec sources() :: [Path.t()]
  def sources, do: Enum.reject(find(@root, @sources), &(Path.basename(&1) =~ ~r/^[.#]|~$/))

  @doc "The same for equal sources in any folder, and under any release of OTP."
  @spec source_digest() :: String.t()
  def source_digest do
    sums = for path <- sources(), do: [Path.relative_to(path, @root), 0, content_digest(path)]
    sums |> :erlang.md5() |> Base.encode16(case: :lower)
  end

  @spec content_digest(Path.t()) :: binary()
  def content_digest(path), do: path |> File.read!() |> :erlang.md5()

  @spec digest(term()) :: String.t()
  def digest(term),
    do: term |> :erlang.term_to_binary() |> :erlang.md5() |> Base.encode16(case: :lower)

  @doc "The files that match. Unlike with `Path.wildcard/1`, the folder may have any name."
  @spec find(Path.t(), [String.t()]) :: [Path.t()]
  def find(folder, patterns) do
    for pattern <- patterns,
        name <- :filelib.wildcard(to_charlist(pattern), to_charlist(folder)),
        path = Path.join(folder, name),
        File.regular?(path),
        do: path
  end

  @spec stats([Path.t()]) :: [{Path.t(), size :: integer(), modified :: integer()}]
  def stats(paths) do
    for path <- paths,
        {:ok, stat} <- [File.stat(path, time: :posix)],
        do: {path, stat.size, stat.mtime}
  end

  @spec folder_from_env(String.t()) :: Path.t() | nil
  def folder_from_env(name) do
    path = System.get_env(name, "")
    if path != "", do: Path.expand(path)
  end

  @spec read_all!(Path.t()) :: built()
  def read_all!(folder),
    do: for(path <- find(folder, ["*"]), do: {Path.basename(path), File.read!(path)})

  @doc "Leaves the folder with these files alone."
  @spec replace_all!(Path.t(), built()) :: :ok
  def replace_all!(folder, files) do
    # A partial file may be that of another Mix, which is doing the same.
    for path <- find(folder, ["*"]),
        not List.keymember?(files, Path.basename(path), 0) and Path.extname(path) != ".partial",
        do: File.rm(path)

    Enum.each(files, fn {name, bytes} -> replace!(Path.join(folder, name), bytes, 0o755) end)
  end

  @doc "Replaces a file at one stroke: no one reads half of it, and a VM that maps it is unharmed."
  @spec replace!(Path.t(), binary(), non_neg_integer()) :: :ok
  def replace!(path, bytes, mode) do
    partial = "#{path}.#{:rand.uniform(1_000_000_000_000)}.partial"
    File.mkdir_p!(Path.dirname(path))

    try do
      File.write!(partial, bytes)
      File.chmod!(partial, mode)
      File.rename!(partial, path)
    after
      File.rm(partial)
    end
  end
end
