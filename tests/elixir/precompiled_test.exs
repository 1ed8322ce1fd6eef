Code.require_file("support/tiny_project.exs", __DIR__)

defmodule CixP1.PrecompiledTest do
  use CixP1.Case, async: true

  import CixP1.TinyProject

  @moduletag :full
  @target "aarch64-linux-gnu"
  @name "cix_p1_tpu-1.2.3-nif-#{@target}.tar.gz"

  setup do
    {project, folder} = {create(), scratch_folder()}
    describe = "IO.write(CixP1.Build.Precompiled.describe(#{inspect(@target)}))"
    {description, 0} = mix(project, ["run", "--no-compile", "--no-start", "-e", describe], [])
    pack(folder, description, 5)
    env = [NPU_PRECOMPILED: folder, CC: compiler("aarch64-nerves-linux-gnu")]
    %{project: project, folder: folder, description: description, env: env}
  end

  test "the target's archive replaces what priv held, and so does the next", context do
    %{project: project, env: env} = context
    write(priv(project), "stale", "")
    assert compile(project, env) =~ "Using the precompiled"
    assert File.ls!(priv(project)) == ["program"]
    assert number(project) == 5
    assert compile(project, env) == ""

    pack(context.folder, String.replace(context.description, ~r/otp \d+/, "otp 24"), 123_456)
    sums = File.read!("#{context.folder}/SHA256SUMS")
    write(context.folder, "SHA256SUMS", "\uFEFF" <> String.replace(sums, "\n", "\r\n"))
    compile(project, env)
    assert number(project) == 123_456
  end

  test "an archive that SHA256SUMS does not vouch for is refused", %{folder: folder} = context do
    File.write!(Path.join(folder, @name), "x", [:append])
    assert refusal(context) =~ ~r/has the checksum \w{64}, and SHA256SUMS lists \w{64}/
    write(folder, "SHA256SUMS", "")
    assert refusal(context) =~ "does not list #{@name}"
    File.rm!(Path.join(folder, "SHA256SUMS"))
    assert refusal(context) =~ "SHA256SUMS is missing"
  end

  test "an archive of another build is refused, whatever its name", context do
    for {field, value} <- [version: "1.2.2", target: "x86_64-linux-gnu", otp: "99"] do
      pack(
        context.folder,
        String.replace(context.description, ~r/#{field} .*/, "#{field} #{value}"),
        5
      )

      assert refusal(context) =~ "was built for #{field} #{value}, and this build has #{field} "
    end

    pack(context.folder, context.description, 5)
    set_number(context.project, 2)
    assert refusal(context) =~ "was built for source "
  end

  test "a target with no archive, or an unknown one, is refused", context do
    assert refusal(context, CC: compiler("aarch64-nerves-linux-musl")) =~
             "aarch64-linux-musl.tar.gz is missing. The folder has #{@name}"

    assert refusal(context, CC: "false") =~ "the target is unknown"
    assert refusal(context, CC: nil, CMAKE_TOOLCHAIN_FILE: "arm.cmake") =~ "unless CC names"
  end

  defp compiler(machine) do
    path = write(scratch_folder(), "gcc", "#!/bin/sh\necho #{machine}")
    File.chmod!(path, 0o755)
    path
  end

  defp pack(folder, description, number) do
    files = [{~c"BUILD", description}, {~c"priv/program", "#!/bin/sh\nprintf #{number}"}]
    path = Path.join(folder, @name)
    :ok = :erl_tar.create(to_charlist(path), files, [:compressed])
    sum = Base.encode16(:crypto.hash(:sha256, File.read!(path)), case: :lower)
    write(folder, "SHA256SUMS", "#{sum}  #{@name}\n")
  end

  defp refusal(context, more \\ []) do
    assert {output, 1} = mix(context.project, ["compile.npu"], context.env ++ more)
    refute File.exists?(priv(context.project))
    output
  end
end
