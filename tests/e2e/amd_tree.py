"""Small amdgpu trees in plain files, for what the simulator does not model."""

import shutil


class Tree:
    """A host's sys/ and proc/, with one idle MI300X to begin with."""

    ADDRESS = "0000:05:00.0"
    GPU_ID = 28851
    IDLE = 297611264
    TOTAL = 206141652992

    def __init__(self, root, device_id="74A1"):
        self.root = root
        self.device = root / "sys/class/drm/card1/device"
        self.hwmon = self.device / "hwmon/hwmon3"
        self.kfd = root / "sys/class/kfd/kfd"
        self.flags = ["--sysfs", root / "sys", "--procfs", root / "proc"]
        (root / "proc").mkdir(parents=True)
        (self.kfd / "proc").mkdir(parents=True)
        write(
            self.device,
            uevent=f"DRIVER=amdgpu\nPCI_ID=1002:{device_id}\nPCI_SLOT_NAME={self.ADDRESS}",
            vendor="0x1002",
            mem_info_vram_total=self.TOTAL,
            mem_info_vram_used=self.IDLE,
            gpu_busy_percent=0,
            power_dpm_force_performance_level="auto",
            pp_dpm_sclk="S: 132Mhz *\n0: 500Mhz\n1: 2100Mhz",
            pp_od_clk_voltage="OD_SCLK:\n0: 500Mhz\n1: 2100Mhz",
        )
        write(self.hwmon, freq1_input=132_000_000, power1_input=140_000_000, temp2_input=40_000)
        self.add_node(1, self.GPU_ID)

    def add_node(self, number, gpu_id, partition=0):
        properties = (
            f"simd_count 1216\nlocation_id {0x500 | partition}\ndomain 0\nmax_engine_clk_fcompute 2100"
        )
        write(self.kfd / f"topology/nodes/{number}", gpu_id=gpu_id, properties=properties)

    def remove_kfd(self):
        shutil.rmtree(self.kfd)

    def use(self, size):
        write(self.device, mem_info_vram_used=self.IDLE + size)

    def add_kfd_process(self, pid, size, gpu_id=GPU_ID, context=""):
        write(self.kfd / f"proc/{pid}" / context, **{f"vram_{gpu_id}": size})

    def add_process(self, pid, name, parent):
        write(self.root / f"proc/{pid}", comm=name, stat=f"{pid} ({name}) S {parent}" + " 0" * 17 + " 100")

    def add_drm_client(self, pid, size, client_id, descriptor=7, holds_kfd=False):
        process = self.root / f"proc/{pid}"
        lines = {
            "drm-driver": "amdgpu",
            "drm-pdev": self.ADDRESS,
            "drm-client-id": client_id,
            "drm-memory-vram": size if isinstance(size, str) else f"{size // 1024} KiB",
        }
        write(process, comm="client")
        write(process / "fdinfo", **{str(descriptor): "\n".join(f"{k}:\t{v}" for k, v in lines.items())})
        (process / "fd").mkdir(exist_ok=True)
        (process / f"fd/{descriptor}").symlink_to("/dev/dri/renderD128")
        if holds_kfd:
            write(process / "fdinfo", **{"3": "pos:\t0"})
            (process / "fd/3").symlink_to("/dev/kfd")


def write(folder, **files):
    """Replaces each file in one step, so that a reader never sees half of it."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        draft = folder / ".draft"
        draft.write_bytes(content if isinstance(content, bytes) else f"{content}\n".encode())
        draft.replace(folder / name)


def live(node):
    """A simulated AMD node whose files can fail, hang and take settings."""
    node.require_live_files()
    return node
