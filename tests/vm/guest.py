"""A throw-away Debian 12 machine with systemd as PID 1, under QEMU's software emulation and without a network."""

import hashlib
import pathlib
import re
import shutil

from rig import TOP, run

PACKAGES = (
    "systemd,dbus,curl,linux-perf,libdw1,libevent-2.1-7,libinih1,libjansson4,libncursesw6,libprotobuf-c1,libseccomp2,"
    "libsqlite3-0"
)

JOB_UNIT = """\
[Unit]
Wants=dbus.service
SuccessAction=poweroff-immediate
FailureAction=poweroff-immediate

[Service]
WorkingDirectory=/job
ExecStart=sh -c 'tar xf job.tar && mkdir out && sh -ex run.sh >out/log 2>&1; echo $$? >out/status; sync'
"""

# The cloud kernel has NVMe and ext4 built in, so it boots without an initramfs.
KERNEL_PACKAGE = "linux-image-cloud-amd64"
MODULES = ["loop.ko", "tun.ko"]
KERNEL_ARGUMENTS = (
    "root=/dev/nvme0n1 rw console=ttyS0 quiet panic=-1 "
    "init=/lib/systemd/systemd systemd.unit=job.service systemd.mask=ldconfig.service"
)


def build_machine(directory):
    run("apt-get", "update")
    sources = run("apt-get", "indextargets", "--format", "deb $(REPO_URI) $(RELEASE) main", "Origin: Debian").stdout
    (directory / "sources.list").write_text("\n".join(sorted(set(sources.splitlines()))))
    root = directory / "root"
    run(
        "mmdebstrap",
        "--variant=essential",
        f"--include={PACKAGES}",
        "bookworm",
        root,
        directory / "sources.list",
        timeout=600,
    )
    (root / "etc/systemd/system/job.service").write_text(JOB_UNIT)
    (root / "job").mkdir()
    run("mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d", root, directory / "disk.img", "1G")
    shutil.rmtree(root)

    package = re.search(r"Depends: (\S+)", run("apt-cache", "depends", KERNEL_PACKAGE).stdout)[1]
    run("apt-get", "download", package, cwd=directory)
    run("dpkg", "-x", next(directory.glob("*.deb")), directory / "unpacked")
    for module in MODULES:
        shutil.copy(next(directory.glob(f"unpacked/**/{module}")), directory)
    next(directory.glob("unpacked/boot/vmlinuz-*")).rename(directory / "vmlinuz")
    shutil.rmtree(directory / "unpacked")


def cached_machine():
    """The kernel arrives last, so a machine that has one is complete."""
    recipe = hashlib.sha256((PACKAGES + JOB_UNIT + "".join(MODULES)).encode()).hexdigest()[:12]
    directory = TOP / "build/guest" / recipe
    if not (directory / "vmlinuz").exists():
        shutil.rmtree(directory.parent, ignore_errors=True)
        directory.mkdir(parents=True)
        build_machine(directory)
    return directory


def run_job(job: pathlib.Path, work: pathlib.Path):
    """Copies the folder `job` and the MODULES to /job, runs run.sh as root, and returns what was /job/out."""
    machine, disk = cached_machine(), work / "disk.img"
    run("cp", "--sparse=always", machine / "disk.img", disk)
    run("tar", "cf", work / "job.tar", "-C", job, ".", "-C", machine, *MODULES)
    run("debugfs", "-w", "-R", "write job.tar /job/job.tar", disk, cwd=work)
    run(
        *"qemu-system-x86_64 -accel tcg,thread=single -cpu qemu64 -smp 4 -m 1G".split(),
        *"-nodefaults -nic none -display none -no-reboot -serial file:console.log".split(),
        *"-drive if=none,id=disk,format=raw,file=disk.img,cache=unsafe -device nvme,serial=guest,drive=disk".split(),
        *("-kernel", machine / "vmlinuz", "-append", KERNEL_ARGUMENTS),
        cwd=work,
        timeout=600,
    )
    run("debugfs", "-R", "rdump /job/out .", disk, cwd=work)
    out = work / "out"
    assert (out / "status").exists(), (work / "console.log").read_text()
    assert (out / "status").read_text() == "0\n", (out / "log").read_text()
    return out
