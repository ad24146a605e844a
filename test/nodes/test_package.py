"""The ROS package: its build, its launch files and its reference."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from node_reference import generated
from ros_launch import REPOSITORY, read_launch_file

from rail_recon.config import Settings
from rail_recon.config_file import load_settings

NODES = ("camera", "reconstruction", "gauge", "mapper", "visualizer", "evaluator")


@pytest.mark.ros
def test_colcon_builds_a_package_that_runs(tmp_path):
    source = tmp_path / "src" / "rail_recon"
    for name in ("rail_recon", "config", "launch", "resource", "rviz"):
        shutil.copytree(REPOSITORY / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("package.xml", "setup.py", "setup.cfg", "pyproject.toml", "README.md"):
        shutil.copy(REPOSITORY / name, source)
    subprocess.run([sys.executable, "-m", "colcon", "build"], cwd=tmp_path, check=True)

    prefix = tmp_path / "install" / "rail_recon"
    assert (prefix / "share/ament_index/resource_index/packages/rail_recon").is_file()
    for name in ("config", "launch", "rviz"):
        assert sorted(os.listdir(prefix / "share/rail_recon" / name)) == sorted(os.listdir(REPOSITORY / name))  # noqa: PTH208
    for program in ("rail-recon", *(f"{node}_node" for node in NODES)):
        assert os.access(prefix / "lib/rail_recon" / program, os.X_OK)
    script = 'source install/setup.bash && "$0" -c "from rail_recon import demo; print(demo.__file__)"'
    demo = Path(subprocess.check_output(["bash", "-c", script, sys.executable], cwd=tmp_path, text=True).strip())
    assert demo.is_relative_to(prefix)

    def files(package):
        return {path.relative_to(package) for path in package.rglob("*.*") if path.suffix != ".pyc"}

    assert files(demo.parents[1]) == files(source / "rail_recon")


def test_package_xml_names_every_ros_package_that_the_nodes_import():
    code = "".join(path.read_text() for path in (REPOSITORY / "rail_recon" / "nodes").glob("*.py"))
    imported = {"rclpy", *re.findall(r"^from (\w+)\.(?:msg|srv) import", code, re.MULTILINE)}
    assert imported <= {element.text for element in ElementTree.parse(REPOSITORY / "package.xml").iter("exec_depend")}


def test_the_train_respawns_its_nodes_and_can_record_the_camera_and_gnss_imu(tmp_path):
    *nodes, recorder = read_launch_file(REPOSITORY / "launch" / "train.launch.xml", record=True, out=tmp_path / "runs")
    assert [(node.attributes["exec"], node.attributes["respawn"]) for node in nodes] == [
        (f"{node}_node", "true") for node in NODES[:5]
    ]
    (tmp_path / "ros2").write_text('#!/bin/sh\necho "$PWD" "$@"')
    (tmp_path / "ros2").chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    folder, *command, pattern = subprocess.check_output(
        shlex.split(recorder.attributes["cmd"]), env=environment, text=True
    ).split()
    assert (folder, command[:2], command[-1]) == (str(tmp_path / "runs"), ["bag", "record"], "-e")
    assert all(re.fullmatch(pattern, topic) for topic in ("/camera/image_raw", "/gnss/fix", "/imu/data"))
    assert not re.search(pattern, "/rail_recon/source/image")


def test_the_rviz_launch_file_names_the_view():
    (rviz,) = read_launch_file(REPOSITORY / "launch" / "rviz.launch.xml")
    assert Path(rviz.attributes["args"].removeprefix("-d ")).is_file()


def test_the_reference_and_the_settings_file_follow_the_schema():
    for path, content in generated().items():
        assert path.read_text() == content, "run: python test/node_reference.py"
    assert load_settings(REPOSITORY / "config" / "rail_recon.yaml", {}) == Settings()
