"""The outside world of the nodes under test: a private network, a listener and a camera driver."""

import ctypes
import os
import random
import shutil
import subprocess
import threading
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from ros_launch import REPOSITORY, wait_until
from sensor_msgs.msg import CameraInfo, Image
from std_srvs.srv import Trigger

from rail_recon.nodes import topics
from rail_recon.nodes.messages import camera_info_message, header, image_message, record_values, stamp_of

CLONE_NEWNET = 0x40000000
RELIABLE = QoSProfile(depth=5)
BEST_EFFORT = QoSProfile(depth=5, reliability=ReliabilityPolicy.BEST_EFFORT)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def _ip(*commands, prefix=()):
    subprocess.run([*prefix, "ip", "-batch", "-"], input="\n".join(commands) + "\n", text=True, check=True)


@contextmanager
def private_network(discovery="LOCALHOST"):
    """Keeps DDS on this machine, in a domain of its own and, where that is permitted, a network of its own."""
    libc = ctypes.CDLL(None)
    environment = {
        "ROS_DOMAIN_ID": str(random.SystemRandom().randrange(20, 100)),
        "ROS_AUTOMATIC_DISCOVERY_RANGE": discovery,
        "FASTRTPS_DEFAULT_PROFILES_FILE": str(REPOSITORY / "config" / "fastdds.xml"),
    }
    if os.environ.get("ROS_DISTRO") == "humble" and discovery == "LOCALHOST":
        environment["ROS_LOCALHOST_ONLY"] = "1"
    with Path("/proc/thread-self/ns/net").open() as home, patch.dict(os.environ, environment):
        apart = shutil.which("ip") and libc.unshare(CLONE_NEWNET) == 0
        assert apart or discovery == "LOCALHOST", "discovery may only go further inside a network of its own"
        try:
            if apart:
                # Fast DDS reads the interfaces once in a process, so all of these networks must have the same ones.
                _ip("link add cab type veth peer name rack", "address add 192.0.2.1/24 dev cab")
                _ip("link set lo up", "link set cab up", "link set rack up")
            yield
        finally:
            if apart:
                libc.setns(home.fileno(), CLONE_NEWNET)


class Probe:
    """A node of this process. It keeps what it hears in `heard`, by the topic's name within the namespace."""

    def __init__(self, namespace):
        self.namespace = namespace
        self.heard = defaultdict(list)
        self._context = rclpy.Context()
        rclpy.init(context=self._context, args=["--ros-args", "--disable-external-lib-logs"])
        self.node = rclpy.create_node("probe", namespace=namespace, context=self._context)
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.node)
        self._spinning = True
        self._thread = threading.Thread(target=self._spin, daemon=True)
        self._thread.start()
        self.listen(topics.DIAGNOSTICS)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._spinning = False
        self._executor.create_task(lambda: None)  # spin_once returns only after some work.
        self._thread.join()
        self.node.destroy_node()
        self._context.shutdown()

    def _spin(self):
        while self._spinning:
            self._executor.spin_once()

    def listen(self, *listened, keep=lambda message: message):
        for topic in listened:
            durability = DurabilityPolicy.TRANSIENT_LOCAL if topic.latched else DurabilityPolicy.VOLATILE
            qos = QoSProfile(depth=max(topic.depth, 200), durability=durability)
            self.node.create_subscription(topic.type, topic.name, self._keeper(topic.name, keep), qos)

    def _keeper(self, name, keep):
        return lambda message: self.heard[name].append(keep(message))

    def records(self, topic):
        """The values of a topic's records so far, each with its `stamp_ns`, less the ends of worlds."""
        records = [record_values(message) | {"stamp_ns": stamp_of(message)} for message in self.heard[topic.name][:]]
        return [record for record in records if "end" not in record]

    def status(self, node):
        """A node's latest diagnostics: its values, `level` and `message`."""
        for message in reversed(self.heard[topics.DIAGNOSTICS.name][:]):
            if (status := message.status[0]).name == f"/{self.namespace}/{node}":
                return record_values(message) | {"level": status.level, "message": status.message}
        return {"message": ""}

    def call(self, service, kind=Trigger, **request):
        client = self.node.create_client(kind, service)
        wait_until(client.service_is_ready, service)
        future = client.call_async(kind.Request(**request))
        wait_until(future.done, f"an answer from {service}")
        return future.result()


class Driver:
    """A camera driver, as somebody else might have written it."""

    def __init__(self, probe, topic="/camera/image_raw", kind=Image, qos=RELIABLE, info_qos=RELIABLE):
        self._node = probe.node
        self.images = probe.node.create_publisher(kind, topic, qos)
        info_topic = f"{topic.removesuffix('/compressed').rpartition('/')[0]}/camera_info"
        self.infos = probe.node.create_publisher(CameraInfo, info_topic, info_qos) if info_qos else None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for publisher in filter(None, (self.images, self.infos)):
            self._node.destroy_publisher(publisher)

    def publish(self, frame, stamp_ns=None):
        head = header(time.time_ns() if stamp_ns is None else stamp_ns, "driver")
        if self.infos:
            self.infos.publish(camera_info_message(head, frame.camera))
        self.images.publish(image_message(head, frame.image))


@contextmanager
def two_hosts():
    """This thread on one host, cabled to a second, with no way out of either. Needs privileges.

    Yields the command prefix that runs a program on the second host, and a function that sets the link up or down.
    """
    with private_network("SUBNET"):
        holder = ["unshare", "--net", "sh", "-c", "echo; read -r line"]
        with subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as second:
            second.stdout.readline()
            there = ("nsenter", f"--net=/proc/{second.pid}/ns/net")
            _ip(f"link set rack netns {second.pid}")
            _ip("address add 192.0.2.2/24 dev rack", "link set lo up", "link set rack up", prefix=there)
            wait_until(lambda: b"state UP" in subprocess.check_output(["ip", "link", "show", "cab"]), "the link")
            yield there, lambda state: _ip(f"link set cab {state}")
