"""Cross-builds for arm64, and runs the result in a throw-away machine that has an emulated PMU and only busybox."""

import base64
import hashlib
import io
import os
import pathlib
import re
import shutil
import tarfile

from rig import TOP, run

CACHE = TOP / "build/guest-arm64"
LIBRARIES = "usr/lib/aarch64-linux-gnu"
LOADER = "ld-linux-aarch64.so.1"

PACKAGES = """
    busybox-static libc6-dev libdw-dev libelf-dev libevent-dev libiberty-dev libinih-dev libjansson-dev liblzma-dev
    libncurses-dev libprotobuf-c-dev libseccomp-dev libsqlite3-dev libsystemd-dev libxxhash-dev libzstd-dev zlib1g-dev
    libbpf-dev python3.11-minimal
""".split()

# Only their own files are needed: two of the libraries are loaded on demand, and musl would bring a compiler.
LONE_PACKAGES = ["libcurl4-openssl-dev", "libdebuginfod-dev", "musl-dev"]
KERNEL_PACKAGE = "linux-image-cloud-arm64"

CROSS_FILE = """\
[binaries]
c = ['aarch64-linux-gnu-gcc', '--sysroot={sysroot}']
ar = 'aarch64-linux-gnu-ar'
strip = 'aarch64-linux-gnu-strip'
pkgconfig = 'pkg-config'

[built-in options]
# xxhash includes arm_neon.h, which takes longer to read than most files take to compile.
# At this level gcc misjudges strnlen(). Initializers are the same on x86-64, where lint checks them.
c_args = ['-U__ARM_NEON', '-Wno-stringop-overread', '-Wno-missing-field-initializers']
debug = false
# A lower level costs more in the emulator than it saves in the compiler.
optimization = '1'
werror = true

[properties]
sys_root = '{sysroot}'
pkg_config_libdir = '{sysroot}/{libraries}/pkgconfig'

[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
"""

# Counting instructions needs -icount. The guest's time then follows its instructions, whatever the load on the host.
# The standard's own cipher for signing addresses would take most of the emulator's time.
QEMU = """
    qemu-system-aarch64 -M virt -accel tcg,thread=single -cpu max,pauth-impdef=on,sve=off,pmu=on -smp 1 -m 512M
    -icount shift=3,sleep=off -nodefaults -nic none -display none -no-reboot -serial file:console.log
""".split()

# Debian 12's start-up code has no landings, so a program that asks for them to be checked would not run.
KERNEL_ARGUMENTS = "console=ttyAMA0 quiet panic=-1 cryptomgr.notests arm64.nobti"

# The console is the only way out, so the kernel must keep off it while the results pass.
INIT = """\
#!/bin/busybox sh
/bin/busybox --install -s /bin
mkdir -p /dev /proc /sys /tmp /run /out
mount -t devtmpfs dev /dev
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t cgroup2 cgroup /sys/fs/cgroup
cd /out
timeout 300 sh -ex /run.sh >log 2>&1
echo $? >status
dmesg -n 1
echo BEGIN RESULTS
tar cz * | base64
echo END RESULTS
poweroff -f
"""


def debian_sources():
    sources = run("apt-get", "indextargets", "--format", "deb $(REPO_URI) $(RELEASE) main", "Origin: Debian").stdout
    return "\n".join(sorted(set(sources.splitlines())))


def download_packages(directory):
    """With lists of its own, so that the host's architectures stay as they are."""
    if not (sources := debian_sources()):
        run("apt-get", "update")
        sources = debian_sources()
    (directory / "sources.list").write_text(sources)
    for folder in "lists", "archives":
        (directory / folder / "partial").mkdir(parents=True)
    settings = {
        "APT::Architecture": "arm64",
        "APT::Architectures": "arm64",
        "Acquire::Languages": "none",
        "Acquire::GzipIndexes": "false",
        "Dir::Cache": directory,
        "Dir::Cache::pkgcache": "packages.bin",
        "Dir::Etc::SourceList": directory / "sources.list",
        "Dir::Etc::SourceParts": "/dev/null",
        "Dir::State::Lists": directory / "lists",
        "Dir::State::Status": "/dev/null",
        "Debug::NoLocking": "true",
    }
    options = [f"-o{name}={value}" for name, value in settings.items()]
    run("apt-get", *options, "update")
    run("apt-get", *options, "install", "--yes", "--download-only", "--no-install-recommends", *PACKAGES)
    kernel = re.search(r"Depends: (\S+)", run("apt-cache", *options, "depends", KERNEL_PACKAGE).stdout)[1]
    run("apt-get", *options, "download", kernel, *LONE_PACKAGES, cwd=directory / "archives")
    return list(directory.glob("archives/*.deb"))


def build_machine(directory):
    sysroot = directory / "sysroot"
    packages = download_packages(directory / "apt")
    (kernel,) = (package for package in packages if package.name.startswith("linux-image"))
    for package in set(packages) - {kernel}:
        run("dpkg", "-x", package, sysroot)
    # Where an absolute link dangles, the linker silently takes the static library.
    for link in sysroot.glob("usr/lib/*/*"):
        if link.is_symlink() and link.readlink().is_absolute():
            target = sysroot / link.readlink().relative_to("/")
            link.unlink()
            link.symlink_to(os.path.relpath(target, link.parent))
    (directory / "cross.ini").write_text(CROSS_FILE.format(sysroot=sysroot, libraries=LIBRARIES))

    # tar stops at the kernel, before the modules are unpacked.
    image = "./boot/vmlinuz-" + re.match(r"linux-image-(.*?)(-unsigned)?_", kernel.name)[1]
    run("sh", "-c", 'dpkg --fsys-tarfile "$0" | tar x --occurrence "$1"', kernel, image, cwd=sysroot)
    shutil.rmtree(directory / "apt")
    (sysroot / image).rename(directory / "vmlinuz")


def cached_machine():
    """The kernel arrives last, so a machine that has one is complete."""
    recipe = hashlib.sha256(repr((PACKAGES, LONE_PACKAGES, CROSS_FILE, TOP)).encode()).hexdigest()[:12]
    directory = CACHE / recipe
    if not (directory / "vmlinuz").exists():
        shutil.rmtree(CACHE, ignore_errors=True)
        (directory / "apt").mkdir(parents=True)
        build_machine(directory)
    return directory


def sysroot():
    return cached_machine() / "sysroot"


def library_folders():
    return [sysroot() / LIBRARIES, sysroot() / LIBRARIES.removeprefix("usr/")]


def cross_compile(*arguments):
    run("aarch64-linux-gnu-gcc", f"--sysroot={sysroot()}", *arguments)


def run_build_tool(*command):
    """These report their errors on stdout."""
    result = run(*command, check=False, timeout=1200)
    assert result.returncode == 0, result.stdout + result.stderr


def cross_build(*targets):
    """Returns the paths of these meson targets."""
    machine = cached_machine()
    build = machine / "build"
    if not (build / "build.ninja").exists():
        run_build_tool("meson", "setup", build, TOP, "--cross-file", machine / "cross.ini")
    run_build_tool("ninja", "--quiet", "-C", build, "-j1", *targets)
    return [build / target for target in targets]


def copy_libraries(root):
    """Only those that the programs in `root` need, since the emulated kernel has to unpack them."""
    (root / LIBRARIES).mkdir(parents=True)
    pending = [path for path in (root / "bin").iterdir() if path.read_bytes().startswith(b"\x7fELF")]
    while pending:
        for name in re.findall(r"\(NEEDED\).*\[(.*)\]", run("readelf", "--dynamic", pending.pop()).stdout):
            found = [folder / name for folder in library_folders() if (folder / name).exists()]
            if found and not (root / LIBRARIES / name).exists():
                pending.append(shutil.copy(found[0], root / LIBRARIES))
    (root / "lib").mkdir(exist_ok=True)
    (root / "lib" / LOADER).symlink_to(f"/{LIBRARIES}/{LOADER}")


def run_job(root: pathlib.Path, work: pathlib.Path):
    """Boots with `root` as the file system, runs its run.sh, and returns {name: text} of what that left in /out."""
    shutil.copy(sysroot() / "bin/busybox", root / "bin")
    copy_libraries(root)
    (root / "init").write_text(INIT)
    (root / "init").chmod(0o755)
    run("sh", "-c", 'find . | cpio --quiet -o -H newc -R 0:0 >"$0"', work / "initrd", cwd=root)
    kernel = cached_machine() / "vmlinuz"
    run(*QEMU, "-kernel", kernel, "-initrd", "initrd", "-append", KERNEL_ARGUMENTS, cwd=work, timeout=1200)

    console = (work / "console.log").read_text(errors="replace")
    results = re.search(r"BEGIN RESULTS(.*)END RESULTS", console, re.DOTALL)
    assert results, console
    with tarfile.open(fileobj=io.BytesIO(base64.b64decode(results[1]))) as archive:
        out = {member.name: archive.extractfile(member).read().decode() for member in archive}
    assert out["status"] == "0\n", "".join(text for name, text in out.items() if name.endswith("log"))
    return out
