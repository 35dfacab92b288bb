"""Programs that spend their time in assembly or in generated code, and what the first use of a huge library costs."""

import contextlib
import pathlib
import tempfile

from rig import TOP, TRUNCATED, Cgroup, Daemon, run
from stacks import print_truncated, unbroken_share
from targets import report
from workloads import run_for

SECONDS = 15
LIBRARY_MIB = 200

PREPARATION = """
head -c 30000000 /usr/lib/chromium/chromium >blob; zstd -q blob
video() { ffmpeg -loglevel error -f lavfi -i testsrc2=size=1280x720:duration=2 "$@"; }
video -c:v libsvtav1 -preset 12 av1.ivf; video -c:v libvpx-vp9 -speed 8 vp9.webm; video -c:v libx264 h264.mkv
"""

DECODE = "ffmpeg -threads 1 -stream_loop -1 -i {} -vf scale=1000:500 -f null -"
ENCODE = "ffmpeg -f lavfi -i testsrc2=size=640x360 -threads 1 -c:v {} -f null -"
ENDLESS_BLOB = "while cat blob{}; do :; done | {}"

PROGRAMS = {
    "dav1d": DECODE.format("av1.ivf"),
    "FFmpeg's VP9 and scaler": DECODE.format("vp9.webm"),
    "FFmpeg's H.264": DECODE.format("h264.mkv"),
    "x265": ENCODE.format("libx265 -x265-params pools=1"),
    "libvpx": ENCODE.format("libvpx-vp9 -speed 6"),
    "SVT-AV1": ENCODE.format("libsvtav1"),
    "OpenSSL": "openssl speed -seconds 2 -bytes 8192 -evp aes-128-gcm rsa2048 ecdsap256 ecdhx25519 sha1 sha256 sha512",
    "libgcrypt": ENDLESS_BLOB.format("", "gpg --homedir . --print-mds"),
    "GMP": "ruby3.1 -e 'loop { (7**3_000_000).gcd(3**900_000 + 2).to_s }'",
    "zstd": ENDLESS_BLOB.format(".zst", "zstd -dc"),
    "PCRE2": ENDLESS_BLOB.format("", r"grep -acP '(\w+)\s(\w+)\d{7}'"),
    "LuaJIT": "luajit -e 'local t = {} for i = 1, 1e12 do t[i % 999] = (i * 31 % 1009) .. \"x\" end'",
}


@contextlib.contextmanager
def sampling(directory):
    with contextlib.closing(Cgroup()) as cgroup:
        daemon = Daemon(directory, "--cgroup", cgroup.path)
        try:
            yield cgroup, daemon.wait_until_ready()
        finally:
            daemon.stop()


def bench_sweep(seconds):
    seconds = seconds or SECONDS
    print(f"Whole stacks of programs with assembly or generated code, at default settings for {seconds} s")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as directory:
        run("sh", "-ec", PREPARATION, cwd=directory)
        for name, script in PROGRAMS.items():
            with sampling(directory) as (cgroup, daemon):
                script = f"cd {directory}; exec >/dev/null 2>&1 </dev/null; while :; do {script}; done"
                run_for(cgroup, seconds, ["sh", "-ec", script])
                profile = daemon.profile("--native")
            report(f"{name}, {profile.total} samples", f"{unbroken_share(profile):.2%}")
            if unbroken_share(profile) < 0.99:
                print_truncated(profile)


def build_large_library(directory):
    """A browser's own instructions lie before the functions that run, and none has CFI."""
    padding = f'.text\n.incbin "/usr/lib/chromium/chromium", 0, {LIBRARY_MIB << 20}\n.section .note.GNU-stack\n'
    (directory / "padding.s").write_text(padding)
    flags = ["-O2", "-D_GNU_SOURCE", "-fno-asynchronous-unwind-tables"]
    sources = [directory / "padding.s", TOP / "tests/workloads/chain.c"]
    run("gcc", *flags, "-DNAME=large", "-shared", "-fPIC", "-s", "-o", directory / "large.so", *sources)
    run("gcc", *flags[:2], "-DNAME=small", "-shared", "-fPIC", "-o", directory / "small.so", sources[1])
    run("gcc", *flags[:2], "-o", directory / "lives", TOP / "tests/workloads/lives.c")


def bench_large_library():
    print(f"The first use of a library with {LIBRARY_MIB} MiB of code and no CFI")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name, sampling(name) as (cgroup, daemon):
        directory = pathlib.Path(name)
        build_large_library(directory)

        def use(library):
            process = cgroup.run(directory / "lives", "take_turns", 1, 2000, directory / library)
            return daemon.profile("--pid", process.pid).having("enter"), daemon.status()

        # What any first program costs: the kernel's symbols, and libc's.
        for _ in range(3):
            _, before = use("small.so")
        profile, after = use("large.so")
        cpu_seconds = after["cpu_seconds"] - before["cpu_seconds"]
        report("profd's CPU time, s", f"{cpu_seconds:.3f}", "0.3", cpu_seconds < 0.3)
        report("Samples in 2 s", profile.total, "190 or more", profile.total >= 190)
        report("Of those, truncated", profile.count(TRUNCATED), "none", profile.count(TRUNCATED) == 0)
