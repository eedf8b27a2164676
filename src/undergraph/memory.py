"""How much memory the machine has to spare."""

import os
from pathlib import Path


def free_memory() -> float:
    """Bytes that this process can still take, within its container's limit."""
    try:
        free = float(Path("/proc/meminfo").read_text().split("MemAvailable:")[1].split()[0]) * 1024
    except (OSError, IndexError):
        free = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2 if hasattr(os, "sysconf") else 4e9
    for limit in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        try:
            free = min(free, float(Path(limit).read_text()))
        except (OSError, ValueError):
            continue
    return free
