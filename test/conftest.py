"""Deselects, by mark, the tests that need something which this machine lacks. Nothing is ever skipped."""

import importlib.util
import os
import shutil
import subprocess
from functools import cache

# Without it, rclpy sends an int or a float32 that is put into a float64 field as garbage.
os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"


def has_gpu():
    if shutil.which("nvidia-smi") is None or importlib.util.find_spec("torch") is None:
        return False
    import torch

    return torch.cuda.is_available()


def has_weights():
    return "RAIL_RECON_WEIGHTS" in os.environ


def is_privileged():
    probe = ["unshare", "--net", "--mount", "sh", "-c", "ip link set lo up && mount -t tmpfs none /mnt"]
    return shutil.which("unshare") is not None and subprocess.run(probe, capture_output=True).returncode == 0


def has_browser():
    return shutil.which("chromium") is not None


NEEDS = {"gpu": has_gpu, "weights": has_weights, "privileged": is_privileged, "browser": has_browser}


@cache
def is_met(mark):
    return mark not in NEEDS or NEEDS[mark]()


def pytest_collection_modifyitems(config, items):
    unmet = [item for item in items if not all(is_met(mark.name) for mark in item.iter_markers())]
    config.hook.pytest_deselected(items=unmet)
    items[:] = [item for item in items if item not in unmet]
