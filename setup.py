"""The files that ROS looks for in the package's share folder. All else is in setup.cfg."""

from pathlib import Path

from setuptools import setup

SHARED_FOLDERS = ("config", "launch", "rviz")

setup(
    python_requires=">=3.10",  # colcon cannot read this one from setup.cfg.
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/rail_recon"]),
        ("share/rail_recon", ["package.xml"]),
        *((f"share/rail_recon/{name}", sorted(map(str, Path(name).iterdir()))) for name in SHARED_FOLDERS),
    ],
)
