"""The reconstruction node: frames in; poses, points, keyframe events and depth out, in the backbone's own units."""

import sys
from collections.abc import Mapping
from itertools import islice
from typing import Any

from geometry_msgs.msg import PoseStamped

from rail_recon import demo
from rail_recon.backbones.choice import make_backbone
from rail_recon.backbones.protocol import Backbone
from rail_recon.config import SourceSettings
from rail_recon.nodes import messages, topics
from rail_recon.nodes.base import publish_if_read, run
from rail_recon.nodes.chain import ChainNode, Envelopes, new_world
from rail_recon.nodes.links import Outlet, Parcel
from rail_recon.nodes.messages import UNSCALED_CAMERA, UNSCALED_WORLD, header
from rail_recon.nodes.values import from_values, to_values
from rail_recon.reconstruction import Reconstruction
from rail_recon.records import DepthMap, Estimate, Frame, Tracking
from rail_recon.sources import open_source
from rail_recon.sources.rectifier import Rectifier

WARM_UP_FRAMES = 20


class ReconstructionNode(ChainNode):
    name = "reconstruction"
    grace_s = 1.0

    def __init__(self, node: Any) -> None:
        super().__init__(node, topics.SOURCE)
        self._estimates = Outlet(self, topics.ESTIMATES)
        self._depth_maps = Outlet(self, topics.DEPTH_MAPS)
        self._pose = self.publisher(topics.UNSCALED_POSE)
        self._keyframes = self.publisher(topics.KEYFRAMES)
        self._camera_info = self.publisher(topics.CAMERA_INFO)
        self._depth_info = self.publisher(topics.UNSCALED_DEPTH_INFO)
        self._unused: Backbone | None = None

    def load(self) -> None:
        Rectifier(self.settings.source)  # A bad mask stops the node now, and not at the first frame.
        self._unused = backbone = self._make_backbone()
        self.health.values |= {
            "backbone": backbone.name,
            "gpu_memory_mb": _gpu_memory_mb(self.settings.backbone.device),
        }
        if backbone.name == "geometric" and not self.options.replay:
            self._unused = None
            _warm_up(Reconstruction(backbone, self.settings.context))

    def begin(self, first: Parcel) -> None:
        backbone, self._unused = self._unused or self._make_backbone(), None
        self._rectifier = Rectifier(self.settings.source)
        self._stage = Reconstruction(backbone, self.settings.context)
        self._world = self.health.values["world"] = new_world(first.world)
        self._envelopes = Envelopes(world=self._world, source=first.values["source"], backbone=backbone.name)
        self._scales = 0

    def process(self, parcel: Parcel) -> None:
        picture = messages.picture_arrays(parcel.parts[topics.SOURCE_IMAGE.name])
        self._envelopes.note(parcel)
        self._publish(*self._stage.process(self._rectifier.rectify(from_values(Frame, parcel.values, **picture))))

    def end(self) -> None:
        self._publish(*self._stage.finish())
        del self._stage  # Two networks may not fit on the GPU together.
        self._depth_maps.drain()
        self._estimates.end(self._world)

    def _make_backbone(self) -> Backbone:
        return make_backbone(self.settings, live=not self.options.replay)

    def _publish(self, estimates: list[Estimate], depth_maps: list[DepthMap]) -> None:
        for estimate in estimates:
            self._publish_estimate(estimate)
        for depth_map in depth_maps:
            self._publish_depth(depth_map)
            self.health.values["gpu_memory_mb"] = _gpu_memory_mb(self.settings.backbone.device)

    def _publish_estimate(self, estimate: Estimate) -> None:
        solution, frame = estimate.solution, estimate.solution.frame
        # A count, unlike the flag, still tells of a new scale when the frame that brought it is lost on the way.
        self._scales += solution.new_scale
        envelope = self._envelopes.take(frame.stamp_ns)
        head = header(frame.stamp_ns, self.options.camera_frame)
        parts = {
            topics.IMAGE: messages.picture_message(head, frame),
            topics.POINTS: messages.cloud_message(header(frame.stamp_ns, UNSCALED_CAMERA), solution.points),
        }
        self._note(estimate, envelope)
        values = to_values(estimate) | envelope | {"scale_changes": str(self._scales)}
        record = self._estimates.send(frame.stamp_ns, values, parts)
        if estimate.decision.keyframe:
            self._keyframes.publish(record)
        publish_if_read(self._camera_info, lambda: messages.camera_info_message(head, frame.camera))
        publish_if_read(
            self._pose,
            lambda: PoseStamped(
                header=header(frame.stamp_ns, UNSCALED_WORLD), pose=messages.pose_message(solution.world_from_camera)
            ),
        )

    def _publish_depth(self, depth_map: DepthMap) -> None:
        frame = depth_map.frame
        head = header(frame.stamp_ns, UNSCALED_CAMERA)
        parts = {
            topics.UNSCALED_DEPTH: messages.depth_message(head, depth_map.depth),
            topics.CONFIDENCE: messages.image_message(head, depth_map.confidence),
            topics.DEPTH_PICTURE: messages.picture_message(head, frame),
        }
        self._depth_maps.send(frame.stamp_ns, to_values(depth_map) | {"world": self._world}, parts)
        height, width = depth_map.depth.shape
        camera = frame.camera.resized(width, height)
        publish_if_read(self._depth_info, lambda: messages.camera_info_message(head, camera))

    def _note(self, estimate: Estimate, envelope: Mapping[str, str]) -> None:
        tracking = estimate.solution.tracking
        self.health.count_frame(int(envelope["arrival_ns"]))
        self.health.values |= {"tracking": tracking.value, "window": str(estimate.decision.window)}
        self.health.report(
            "tracking", "Coasting: the picture gives no motion." if tracking is Tracking.COASTING else None
        )


def _warm_up(stage: Reconstruction) -> None:
    """Compile or load the hot loops on the demo's first frames, so that it costs the train's ride none."""
    source = open_source([demo.VIDEO], SourceSettings(camera=demo.CAMERA))
    for _ in stage.stream(islice(source.frames(), WARM_UP_FRAMES)):
        pass


def _gpu_memory_mb(device: str) -> str:
    """What PyTorch holds on the GPU. It is asked only if a network has loaded it: importing it takes seconds."""
    torch = sys.modules.get("torch")
    used = torch is not None and device.startswith("cuda") and torch.cuda.is_initialized()
    return str(torch.cuda.memory_reserved(device) // 10**6) if torch and used else "0"


def main() -> None:
    run(ReconstructionNode)
