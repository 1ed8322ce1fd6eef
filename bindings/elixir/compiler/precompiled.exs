defmodule CixP1.Build.Precompiled do
  @moduledoc false
  # The NIF archives of `./dev package`. Each holds `priv/`, licences, and a `BUILD` file that says
  # what it was built from and for.

  alias CixP1.Build.Files

  @doc "The files of the folder's archive for this version and target, once it has been checked."
  @spec read!(Path.t()) :: Files.built()
  def read!(folder) do
    target = target()
    name = "cix_p1_tpu-#{version()}-nif-#{target}.tar.gz"
    path = Path.join(folder, name)

    if not File.regular?(path) do
      others = folder |> Files.find(["cix_p1_tpu-*"]) |> Enum.map_join(", ", &Path.basename/1)
      refuse("#{path} is missing" <> if(others == "", do: "", else: ". The folder has #{others}"))
    end

    archive = File.read!(path)
    check_sum(path, archive)
    files = extract(path, archive)
    check_description(path, files["BUILD"] || "", target)
    Mix.shell().info("Using the precompiled #{path}")
    for {"priv/" <> name, bytes} <- files, do: {Path.basename(name), bytes}
  end

  @doc "The `BUILD` file of an archive that is made from these sources and this OTP's headers."
  @spec describe(String.t()) :: String.t()
  def describe(target),
    do: Enum.map_join(description(target), fn {name, value} -> "#{name} #{value}\n" end)

  # A version names many commits, and a NIF fits the Elixir code of only some of them.
  defp description(target) do
    [version: version(), target: target, source: Files.source_digest(), otp: System.otp_release()]
  end

  defp check_description(path, text, target) do
    stated =
      Map.new(Regex.scan(~r/^(\w+) (.*)$/m, text), fn [_, name, value] -> {name, value} end)

    for {name, needed} <- description(target),
        found = Map.get(stated, "#{name}", "unknown"),
        not fits?(name, found, needed),
        do: refuse("#{path} was built for #{name} #{found}, and this build has #{name} #{needed}")
  end

  # A NIF loads in later releases too.
  defp fits?(:otp, found, needed),
    do: found =~ ~r/^\d+$/ and String.to_integer(found) <= String.to_integer(needed)

  defp fits?(_name, found, needed), do: found == needed

  defp check_sum(path, archive) do
    # From Elixir 1.15, Mix keeps off the code path what the project does not name.
    if function_exported?(Mix, :ensure_application!, 1),
      do: apply(Mix, :ensure_application!, [:crypto])

    list = Path.join(Path.dirname(path), "SHA256SUMS")
    if not File.regular?(list), do: refuse("#{list} is missing")
    line = ~r/([[:xdigit:]]{64}) [ *]#{Regex.escape(Path.basename(path))}\r?$/m

    [_line, listed] =
      Regex.run(line, File.read!(list)) || refuse("#{list} does not list #{Path.basename(path)}")

    actual = Base.encode16(:crypto.hash(:sha256, archive), case: :lower)

    if actual != String.downcase(listed),
      do: refuse("#{path} has the checksum #{actual}, and SHA256SUMS lists #{listed}")
  end

  defp extract(path, archive) do
    case :erl_tar.extract({:binary, archive}, [:compressed, :memory]) do
      {:ok, files} -> Map.new(files, fn {name, bytes} -> {to_string(name), bytes} end)
      {:error, reason} -> refuse("#{path} cannot be unpacked: #{:erl_tar.format_error(reason)}")
    end
  end

  # Without its vendor, as in aarch64-linux-gnu.
  defp target do
    case String.split(machine(), "-") do
      [cpu, _vendor, "linux", abi] -> "#{cpu}-linux-#{abi}"
      [cpu, vendor, "linux"] when vendor in ~w(redhat suse amazon) -> "#{cpu}-linux-gnu"
      parts -> Enum.join(parts, "-")
    end
  end

  # Nerves names its target by its compiler.
  defp machine do
    cond do
      System.get_env("CC", "") != "" ->
        case System.shell("$CC -dumpmachine") do
          {machine, 0} -> String.trim(machine)
          _failure -> refuse("the target is unknown, since `$CC -dumpmachine` failed")
        end

      System.get_env("CMAKE_TOOLCHAIN_FILE", "") != "" or
          System.get_env("NPU_CMAKE_ARGS", "") =~ ~r/toolchain/i ->
        refuse("the target of a toolchain file is unknown unless CC names its compiler")

      true ->
        to_string(:erlang.system_info(:system_architecture))
    end
  end

  defp version, do: Mix.Project.config()[:version]

  @spec refuse(String.t()) :: no_return()
  defp refuse(reason),
    do: Mix.raise("No precompiled NIF: #{reason}. To compile it, unset NPU_PRECOMPILED.")
end
