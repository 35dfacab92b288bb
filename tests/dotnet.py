"""Builds and runs a program for .NET, which ./dev fetches from conda-forge."""

import json

from rig import TOP, run

ROOT = TOP / "build/dotnets/10/lib/dotnet"


def compile_phases(directory):
    """Returns the arguments for env(1), to which the seconds to run for are added."""
    references = next(ROOT.glob("packs/Microsoft.NETCore.App.Ref/*/ref/net*"))
    compiler = next(ROOT.glob("sdk/*/Roslyn/bincore/csc.dll"))
    dotnet = ["DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1", "DOTNET_EnableDiagnostics_IPC=0", ROOT / "dotnet"]
    options = ["-nologo", "-optimize", f"-out:{directory}/phases.dll", f"-reference:{references}/System.Runtime.dll"]
    run("env", *dotnet, compiler, *options, TOP / "tests/workloads/Phases.cs")
    framework = {"name": "Microsoft.NETCore.App", "version": "10.0.0"}
    (directory / "phases.runtimeconfig.json").write_text(json.dumps({"runtimeOptions": {"framework": framework}}))
    return [*dotnet, directory / "phases.dll"]


def with_names(command):
    return ["DOTNET_PerfMapEnabled=1", "DOTNET_PerfMapStubGranularity=2", *command]


def files_of(pid):
    return [f"/tmp/perf-{pid}.map", f"/tmp/jit-{pid}.dump", f"/tmp/perfinfo-{pid}.map"]
