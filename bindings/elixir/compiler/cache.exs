defmodule CixP1.Build.Cache do
  @moduledoc false
  # Finished builds, in the user's cache folder. Each is one compressed file, so that it appears and
  # goes at one stroke, and damage shows. A cache that cannot be used costs only time.

  alias CixP1.Build.{Files, Lock}

  @builds_kept 16
  @seconds_a_day 86_400

  @doc "Gives the stored build, or else calls the function, while others with this key wait."
  @spec fetch(String.t(), function()) :: Files.built()
  def fetch(key, build) do
    case folder() do
      nil ->
        build.()

      folder ->
        path = Path.join(folder, key <> ".build")
        read(path) || Lock.hold(path <> ".lock", fn -> read(path) || build.() end)
    end
  end

  @spec store(String.t(), Files.built()) :: :ok
  def store(key, files) do
    if folder = folder() do
      bytes = :zlib.gzip(:erlang.term_to_binary(files))
      Files.replace!(Path.join(folder, key <> ".build"), bytes, 0o644)
      evict(folder)
    end

    :ok
  rescue
    error in [File.Error, File.RenameError] ->
      Mix.shell().info("The build is not cached: #{Exception.message(error)}")
  end

  defp read(path) do
    files = path |> File.read!() |> :zlib.gunzip() |> :erlang.binary_to_term([:safe])
    File.touch(path)
    Mix.shell().info("Using the cached build #{path}")
    files
  rescue
    _missing_or_damaged in [File.Error, ErlangError, ArgumentError] -> nil
  end

  # The folder may hold files that are not ours.
  defp evict(folder) do
    name = String.duplicate("[0-9a-f]", 32) <> ".build"
    builds = folder |> Files.find([name]) |> Files.stats() |> List.keysort(2)
    for {path, _size, _used} <- Enum.drop(builds, -@builds_kept), do: File.rm(path)

    for {path, _size, made} <-
          folder |> Files.find([name <> ".{lock,*.partial}"]) |> Files.stats(),
        made < System.os_time(:second) - @seconds_a_day,
        do: File.rm(path)
  end

  defp folder do
    Files.folder_from_env("NPU_CACHE_DIR") ||
      if System.user_home(), do: :filename.basedir(:user_cache, "npu")
  end
end
