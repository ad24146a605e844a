"""Starts the nodes of a launch file as real processes. The ROS wheels have no `ros2 launch`, so this reads the XML."""

import fcntl
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import yaml

REPOSITORY = Path(__file__).parents[1]
DEADLINE_S = 300
"""For anything at all: a first start compiles, perhaps on a crowded machine. Only a failing test waits this long."""


@dataclass
class Action:
    """A <node> or an <executable>, with its substitutions made."""

    attributes: dict
    parameters: dict
    environment: dict


def read_launch_file(path, **given):
    return list(_actions(Path(path), {name: str(value) for name, value in given.items()}))


def _actions(path, variables):
    def substitute(match):
        name, _, default = match[2].strip().partition(" ")
        return variables[name] if match[1] == "var" else os.environ.get(name, default)

    def expand(text):
        return re.sub(r"\$\((var|env) ([^()]*)\)", substitute, text.replace("$(dirname)", str(path.parent)))

    for element in ElementTree.parse(path).getroot():
        if expand(element.get("if", "true")).lower() != "true":
            continue
        if element.tag == "arg":
            if element.get("name") not in variables:
                variables[element.get("name")] = expand(element.attrib["default"])
        elif element.tag == "let":
            variables[element.get("name")] = expand(element.get("value"))
        elif element.tag == "include":
            arguments = {arg.get("name"): expand(arg.get("value")) for arg in element}
            yield from _actions(Path(expand(element.get("file"))), variables | arguments)
        else:
            assert element.tag in ("node", "executable"), element.tag
            types = {"str": str, "bool": lambda text: {"true": True, "false": False}[text.lower()]}
            yield Action(
                {name: expand(value) for name, value in element.attrib.items()},
                {p.get("name"): types[p.get("type")](expand(p.get("value"))) for p in element.iter("param")},
                {env.get("name"): expand(env.get("value")) for env in element.iter("env")},
            )


def wait_until(condition, what, deadline_s=DEADLINE_S):
    """The condition's first true value."""
    end_s = time.monotonic() + deadline_s
    while not (value := condition()):
        assert time.monotonic() < end_s, f"gave up waiting for {what}"
        time.sleep(0.01)
    return value


class Launch:
    """The suite's nodes of one launch file, by name. Their logs go to `folder`."""

    def __init__(self, name, folder, *, only=None, parameters=None, prefixes=None, **arguments):
        self.folder = folder
        self.processes = {}
        self._prefixes = prefixes or {}
        actions = read_launch_file(REPOSITORY / "launch" / f"{name}.launch.xml", **arguments)
        self._actions = {action.attributes["exec"].removesuffix("_node"): action for action in actions}
        folder.mkdir(parents=True, exist_ok=True)
        for node in self._actions if only is None else only:
            self.start(node, parameters)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill(*self.processes)
        for node in self.processes:
            print(f"--- {node}\n{self.log(node)}") if self.log(node) and "PYTEST_VERSION" in os.environ else None

    def start(self, node, parameters=None, ros_arguments=()):
        action = self._actions[node]
        file = self.folder / f"{node}.yaml"
        file.write_text(yaml.safe_dump({"/**": {"ros__parameters": action.parameters | (parameters or {})}}))
        program = Path(sys.executable).with_name(action.attributes["exec"])
        namespace = f"__ns:=/{action.attributes['namespace']}"
        command = [*self._prefixes.get(node, ()), program, "--ros-args", "-r", namespace, "--params-file", file]
        environment = os.environ | action.environment | {"ROS_LOG_DIR": str(self.folder / "ros")}
        with (self.folder / f"{node}.log").open("a") as log:
            self.processes[node] = subprocess.Popen(
                [*command, *ros_arguments], stdout=log, stderr=subprocess.STDOUT, env=environment
            )

    def log(self, node):
        return (self.folder / f"{node}.log").read_text()

    def check_alive(self):
        for node, process in self.processes.items():
            assert process.poll() is None, f"{node} ended with {process.returncode}:\n{self.log(node)}"

    def kill(self, *nodes):
        """As a power cut does. Fast DDS's shared memory outlives such a death, and is removed here."""
        segments = set()
        for node in nodes:
            if (process := self.processes[node]).poll() is None:
                mapped = Path(f"/proc/{process.pid}/maps").read_text()
                segments |= set(re.findall(r"/dev/shm/fastrtps_[0-9a-f]{16}$", mapped, re.MULTILINE))
                process.kill()
        for node in nodes:
            self.processes[node].wait()
        _remove_orphans(segments)

    @contextmanager
    def frozen(self, node):
        self.processes[node].send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.processes[node].send_signal(signal.SIGCONT)

    def interrupt(self, *nodes):
        """Ctrl-C. Gives the exit statuses."""
        for node in nodes or self.processes:
            self.processes[node].send_signal(signal.SIGINT)
        return self.wait(*nodes)

    def wait(self, *nodes, deadline_s=DEADLINE_S):
        return {node: self.processes[node].wait(deadline_s) for node in nodes or self.processes}


def _remove_orphans(segments):
    """A segment's owner holds a lock on a file beside it for as long as it lives."""
    for segment in segments:
        lock = Path(f"{segment}_el")
        try:
            with lock.open() as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            continue
        Path(segment).unlink(missing_ok=True)
        lock.unlink(missing_ok=True)
