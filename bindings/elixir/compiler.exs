for name <- ~w(files cmake lock cache_key cache precompiled),
    do: Code.require_file("compiler/#{name}.exs", __DIR__)

defmodule Mix.Tasks.Compile.Npu do
  @moduledoc """
  Puts libnpu, its helper programs and the NIF in the application's `priv`.

  They come from an archive in `NPU_PRECOMPILED` if that is set, else from the user's cache, else
  from a build with CMake. `--force` builds even if the cache has them.
  """
  use Mix.Task.Compiler

  alias CixP1.Build.{Cache, CacheKey, CMake, Files, Lock, Precompiled}

  @impl true
  @spec run([String.t()]) :: {:ok | :noop, []}
  def run(args) do
    force? = "--force" in args
    archives = Files.folder_from_env("NPU_PRECOMPILED")
    inputs = {CMake.folder(), input_stats(archives)}

    if not force? and File.read(manifest()) == {:ok, stamp(inputs)} do
      {:noop, []}
    else
      files = if archives, do: Precompiled.read!(archives), else: build(force?)
      Files.replace_all!(priv(), files)
      File.mkdir_p!(Path.dirname(manifest()))
      File.write!(manifest(), stamp(inputs))
      {:ok, []}
    end
  end

  @impl true
  @spec manifests() :: [Path.t()]
  def manifests, do: [manifest()]

  @impl true
  @spec clean() :: :ok
  def clean, do: Enum.each([CMake.folder(), priv(), manifest()], &File.rm_rf!/1)

  defp build(force?) do
    Lock.hold(CMake.folder() <> ".lock", fn ->
      Mix.shell().info("Preparing native code with CMake")
      CMake.configure()

      case CacheKey.compute() do
        nil -> CMake.build()
        key when force? -> build_and_store(key)
        key -> Cache.fetch(key, fn -> build_and_store(key) end)
      end
    end)
  end

  # An incremental build trusts the times of files, so other projects get only a whole one, and only
  # if nothing changed while it ran.
  defp build_and_store(key) do
    whole? = CMake.nothing_compiled?()
    files = CMake.build()
    if whole? and CacheKey.compute() == key, do: Cache.store(key, files)
    files
  end

  defp input_stats(archives) do
    prefix = CMake.prefix()

    {Files.stats(Files.sources()),
     prefix && Files.stats(Files.find(prefix, ["{include,lib*}/**/*npu*"])),
     archives && {archives, Files.stats(Files.find(archives, ["cix_p1_tpu-*", "SHA256SUMS"]))}}
  end

  defp stamp(inputs), do: Files.digest({inputs, Files.stats(Files.find(priv(), ["*"]))})
  defp priv, do: Path.join(Mix.Project.app_path(), "priv")
  defp manifest, do: Path.join(Mix.Project.manifest_path(), "compile.npu")
end
