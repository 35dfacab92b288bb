"""A throw-away Debian 12 machine with systemd as PID 1, under QEMU's software emulation and without a network."""

import hashlib
import pathlib
import re
import shutil

from rig import TOP, run

CACHE = TOP / "build/guest"

PACKAGES = (
    "systemd,dbus,curl,linux-perf,libdw1,libevent-2.1-7,libinih1,libjansson4,libncursesw6,libprotobuf-c1,libseccomp2,"
    "libsqlite3-0,libbpf1,python3-minimal"
)

# A job that hangs still leaves its log.
JOB_UNIT = """\
[Unit]
Wants=dbus.service
SuccessAction=poweroff-immediate
FailureAction=poweroff-immediate

[Service]
WorkingDirectory=/job
ExecStart=sh -c 'tar xf job.tar && mkdir out && timeout 1500 sh -ex run.sh >out/log 2>&1; echo $$? >out/status; \\
    journalctl -n 60 >>out/log; sync'
"""

# Version: suite and package. The cloud kernels have NVMe and ext4 built in, so they boot without an initramfs.
KERNELS = {
    "5.10": ("bullseye", "linux-image-cloud-amd64"),
    "6.1": ("$(RELEASE)", "linux-image-cloud-amd64"),
    "6.12": ("$(RELEASE)", "linux-image-6.12-cloud-amd64"),
}
MODULES = ["loop.ko", "tun.ko"]
KERNEL_ARGUMENTS = (
    "root=/dev/nvme0n1 rw console=ttyS0 quiet panic=-1 cryptomgr.notests "
    "init=/lib/systemd/systemd systemd.unit=job.service systemd.mask=ldconfig.service"
)


def write_sources(path, suite="$(RELEASE)"):
    """From the servers that this machine uses."""
    which = "Origin: Debian" if suite == "$(RELEASE)" else "Label: Debian"
    sources = run("apt-get", "indextargets", "--format", f"deb $(REPO_URI) {suite} main", which).stdout
    path.write_text("\n".join(sorted(set(sources.splitlines()))))
    return path


def make_disk(directory):
    root, sources = directory / "root", write_sources(directory / "sources.list")
    run("mmdebstrap", "--variant=essential", f"--include={PACKAGES}", "bookworm", root, sources, timeout=600)
    (root / "etc/systemd/system/job.service").write_text(JOB_UNIT)
    (root / "job").mkdir()
    run("mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d", root, directory / "disk.img", "1G")
    shutil.rmtree(root)


def fetch_kernel(directory, suite, metapackage):
    scratch, options = directory / "scratch", []
    (scratch / "lists/partial").mkdir(parents=True)
    if suite != "$(RELEASE)":
        settings = {
            "Dir::Cache": scratch,
            "Dir::Etc::SourceList": write_sources(scratch / "sources.list", suite),
            "Dir::Etc::SourceParts": "/dev/null",
            "Dir::State::Lists": scratch / "lists",
        }
        options = [f"-o{name}={value}" for name, value in settings.items()]
        run("apt-get", *options, "update")
    package = re.search(r"Depends: (\S+)", run("apt-cache", *options, "depends", metapackage).stdout)[1]
    run("apt-get", *options, "download", package, cwd=scratch)
    run("dpkg", "-x", next(scratch.glob("*.deb")), scratch / "files")
    for module in MODULES:
        found = shutil.copy(next(scratch.glob(f"files/**/{module}*")), directory)
        if found.endswith(".xz"):
            run("unxz", found)
    next(scratch.glob("files/boot/vmlinuz-*")).rename(directory / "vmlinuz")
    shutil.rmtree(scratch)


def cached(name, make, *arguments):
    recipe = hashlib.sha256(repr((PACKAGES, JOB_UNIT, MODULES, arguments)).encode()).hexdigest()[:12]
    directory, unfinished = CACHE / name / recipe, CACHE / name / "unfinished"
    if not directory.exists():
        shutil.rmtree(directory.parent, ignore_errors=True)
        unfinished.mkdir(parents=True)
        run("flock", TOP / "dev", "apt-get", "update")
        make(unfinished, *arguments)
        unfinished.rename(directory)
    return directory


def run_job(version: str, job: pathlib.Path, work: pathlib.Path, kernel_arguments=""):
    """Copies the folder `job` and the MODULES to /job, runs run.sh as root, and returns what was /job/out."""
    kernel, disk = cached(version, fetch_kernel, *KERNELS[version]), work / "disk.img"
    run("cp", "--sparse=always", cached("disk", make_disk) / "disk.img", disk)
    run("tar", "cf", work / "job.tar", "-C", job, ".", "-C", kernel, *MODULES)
    run("debugfs", "-w", "-R", "write job.tar /job/job.tar", disk, cwd=work)
    run(
        *"qemu-system-x86_64 -accel tcg,thread=single -cpu qemu64 -smp 4 -m 1G".split(),
        *"-nodefaults -nic none -display none -no-reboot -serial file:console.log".split(),
        *"-drive if=none,id=disk,format=raw,file=disk.img,cache=unsafe -device nvme,serial=guest,drive=disk".split(),
        *("-kernel", kernel / "vmlinuz", "-append", f"{KERNEL_ARGUMENTS} {kernel_arguments}"),
        cwd=work,
        timeout=1600,
    )
    run("debugfs", "-R", "rdump /job/out .", disk, cwd=work)
    disk.unlink()
    out = work / "out"
    assert (out / "status").exists(), (work / "console.log").read_text()
    assert (out / "status").read_text() == "0\n", (out / "log").read_text()
    return out
