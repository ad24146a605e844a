"""Listens to a camera driver, whatever its message type and QoS, and explains its silence."""

# mypy: allow-untyped-calls

import time
from collections.abc import Callable
from typing import Any

from rclpy.exceptions import InvalidTopicNameException
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.validate_topic_name import validate_topic_name
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from rail_recon.errors import RailReconError
from rail_recon.nodes import topics

DEFAULT_TOPIC = "/camera/image_raw"
IMAGE_TYPES = {"sensor_msgs/msg/Image": Image, "sensor_msgs/msg/CompressedImage": CompressedImage}
OWN_IMAGES = tuple(
    f"/{topic.name}" for topic in vars(topics).values() if isinstance(topic, topics.Topic) and topic.type is Image
)
INFO_PATIENCE_S = 2.0


class MatchedSubscription:
    """Asks of a topic's publishers exactly what they offer.

    A reliable subscriber gets nothing from a best-effort publisher, a best-effort one loses most large pictures,
    and only a latched one gets a message that was published once, earlier.
    """

    def __init__(self, node: Any, types: dict[str, Any], callback: Callable[[Any], None], *, latch: bool) -> None:
        self._node, self._types, self._callback, self._latch = node, types, callback, latch
        self._subscription: Any = None
        self._terms: tuple[Any, ...] | None = None
        self.offers: list[Any] = []
        """The publishers' endpoints, as last seen."""

    def match(self, names: list[str]) -> None:
        """Subscribe to the first of the topics that has a publisher. Call again from time to time."""
        for name in names:
            publishers = self._node.get_publishers_info_by_topic(self._node.resolve_topic_name(name))
            self.offers = [publisher for publisher in publishers if publisher.topic_type in self._types]
            if self.offers:
                self._subscribe(name)
                return

    @property
    def reliable(self) -> bool:
        return all(offer.qos_profile.reliability == ReliabilityPolicy.RELIABLE for offer in self.offers)

    def _subscribe(self, name: str) -> None:
        durabilities = {offer.qos_profile.durability for offer in self.offers}
        latched = self._latch and durabilities == {DurabilityPolicy.TRANSIENT_LOCAL}
        terms = (name, self.offers[-1].topic_type, self.reliable, latched)
        if terms == self._terms:
            return
        if self._subscription:
            self._node.destroy_subscription(self._subscription)
        qos = QoSProfile(
            depth=2,
            reliability=ReliabilityPolicy.RELIABLE if self.reliable else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
        )
        self._terms = terms
        self._subscription = self._node.create_subscription(self._types[terms[1]], name, self._callback, qos)


class Driver:
    """All but `info` and `awaits_info` runs on ROS's thread."""

    def __init__(self, node: Any, topic: str | None, on_image: Callable[[Any], None]) -> None:
        self._node, self._on_image = node, on_image
        try:
            validate_topic_name(topic := topic or DEFAULT_TOPIC)
        except InvalidTopicNameException:
            raise RailReconError(f"source.topic cannot be {topic!r}: that is no ROS topic name") from None
        self.topic: str = node.resolve_topic_name(topic)
        self.info: Any = None
        """The latest CameraInfo."""
        self.heard_s = time.monotonic()
        self._first_image_s: float | None = None
        self._images = MatchedSubscription(node, IMAGE_TYPES, self._take_image, latch=False)
        self._infos = MatchedSubscription(node, {"sensor_msgs/msg/CameraInfo": CameraInfo}, self._take_info, latch=True)

    def match(self) -> None:
        """Follow publishers as they come and go. Topics are named as image_transport names them."""
        base = self.topic.removesuffix("/compressed")
        self._infos.match([f"{base.rpartition('/')[0]}/camera_info"])
        self._images.match([self.topic, f"{base}/compressed"])

    @property
    def awaits_info(self) -> bool:
        """Whether a calibration is likely to come in a moment, so that a run had better not start without it."""
        recent = self._first_image_s is None or time.monotonic() < self._first_image_s + INFO_PATIENCE_S
        return self.info is None and bool(self._infos.offers) and recent

    def silence(self) -> str:
        """Why no picture comes."""
        if not self._images.offers:
            cause = "Nobody publishes images on it, so QoS is not the cause; source.topic names another."
        elif self._images.reliable:
            cause = "Its publisher is reliable, as the subscription is, so QoS is not the cause: the driver is silent."
        else:
            cause = (
                "Its publisher is best-effort, as the subscription is. The QoS match, but may be the cause: "
                "large best-effort pictures get lost unless the driver runs with config/fastdds.xml."
            )
        others = [
            name
            for name, types in sorted(self._node.get_topic_names_and_types())
            if IMAGE_TYPES.keys() & types and not name.endswith(OWN_IMAGES) and self._node.count_publishers(name)
        ]
        return f"No image on {self.topic}. {cause} Image topics: {', '.join(others) or 'none'}."

    def _take_image(self, message: Any) -> None:
        self.heard_s = time.monotonic()
        self._first_image_s = self._first_image_s or self.heard_s
        self._on_image(message)

    def _take_info(self, message: Any) -> None:
        self.info = message
