"""What RViz draws beside the clouds: keyframes, the envelope ahead and findings. All lie in the world."""

from collections.abc import Mapping, Sequence
from json import loads

import numpy as np
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker

from rail_recon.arrays import Array
from rail_recon.geometry.poses import transform
from rail_recon.nodes.messages import point_message, vector_message
from rail_recon.records import Placement
from rail_recon.survey.envelope import Envelope, Zone

GREY, BLUE, WHITE = (0.6, 0.6, 0.6, 1.0), (0.2, 0.6, 1.0, 1.0), (1.0, 1.0, 1.0, 1.0)
ZONE_COLOURS: dict[Zone, tuple[float, ...]] = {"profile": (1.0, 0.15, 0.15, 0.9), "margin": (1.0, 0.7, 0.1, 0.6)}
FRUSTUM_DEPTH_M = 0.7
FRUSTUM_EDGES = [0, 1, 0, 2, 0, 3, 0, 4, 1, 2, 2, 3, 3, 4, 4, 1]
RIB_STEP_M, FARTHEST_RIB_M = 10.0, 60.0


def clearing() -> Marker:
    return Marker(action=Marker.DELETEALL)


def keyframe_markers(head: Header, keyframes: Sequence[Placement], window: int) -> list[Marker]:
    """The last `window` keyframes as frusta, and earlier ones as dots."""
    earlier = [keyframe.world_from_camera[:3, 3] for keyframe in keyframes[:-window]]
    edges = [corner for keyframe in keyframes[-window:] for corner in _frustum(keyframe)[FRUSTUM_EDGES]]
    markers = [
        _marker(head, "earlier", Marker.SPHERE_LIST, GREY, 0.3, earlier),
        _marker(head, "window", Marker.LINE_LIST, BLUE, 0.06, edges),
    ]
    return [marker for marker in markers if marker.points]


def envelope_markers(head: Header, placement: Placement, envelope: Envelope) -> list[Marker]:
    """Each zone's outline at steps along the rails, as far as they are seen."""
    centre = _centre_line(placement)
    if len(centre) < 3:
        return []
    curve = np.polynomial.Polynomial.fit(centre[:, 0], centre[:, 1], 2)
    slope, curvature = curve.deriv(), float(curve.deriv(2)(0.0))
    markers = []
    for zone, colour in ZONE_COLOURS.items():
        left, up = envelope.outline(zone, curvature).T
        for number, ahead_m in enumerate(np.arange(RIB_STEP_M, centre[:, 0].max(), RIB_STEP_M)):
            heading = np.arctan(slope(ahead_m))
            rib = np.c_[ahead_m - left * np.sin(heading), curve(ahead_m) + left * np.cos(heading), up]
            corners = transform(placement.world_from_track, np.r_[rib, rib[:1]])
            markers.append(_marker(head, zone, Marker.LINE_STRIP, colour, 0.1, list(corners), number))
    return markers


def finding_markers(head: Header, number: int, finding: Mapping[str, str]) -> list[Marker]:
    """A ball at the point nearest to the track, and a label above it and above the overhead line."""
    position = np.array(loads(finding["position"]))
    colour = ZONE_COLOURS["profile" if finding["zone"] == "profile" else "margin"]
    ball = _marker(head, "findings", Marker.SPHERE_LIST, colour, 1.0, [position], number)
    label = _marker(head, "labels", Marker.TEXT_VIEW_FACING, WHITE, 1.0, [], number)
    label.pose.position = point_message(position + np.array([0, 0, 7.0]))
    label.text = f"{finding['kind']}\n{float(finding['min_lateral_m']):.2f} m {finding['side']}"
    return [ball, label]


def _frustum(placement: Placement) -> Array:
    camera = placement.camera
    corners = np.array([(0, 0), (camera.width, 0), (camera.width, camera.height), (0, camera.height)])
    return transform(placement.world_from_camera, np.r_[np.zeros((1, 3)), camera.rays(corners) * FRUSTUM_DEPTH_M])


def _centre_line(placement: Placement) -> Array:
    """(N, 2) ahead and to the left: where the rails' pixels meet the plane of the track beneath the camera."""
    if placement.rails is None:
        return np.empty((0, 2))
    rotation, origin = placement.track_from_camera[:3, :3], placement.track_from_camera[:3, 3]
    lines = []
    for pixels in (placement.rails.left, placement.rails.right):
        rays = placement.camera.rays(pixels) @ rotation.T
        rays = rays[-rays[:, 2] * (FARTHEST_RIB_M + 1) > rays[:, 0] * origin[2]]
        lines.append(origin[:2] - rays[:, :2] * origin[2] / rays[:, 2:])
    left, right = lines
    if not len(left) or not len(right):
        return np.empty((0, 2))
    centre: Array = np.c_[left[:, 0], (left[:, 1] + np.interp(left[:, 0], right[:, 0], right[:, 1])) / 2]
    return centre


def _marker(
    head: Header, name: str, kind: int, colour: Sequence[float], size_m: float, points: list[Array], number: int = 0
) -> Marker:
    red, green, blue, alpha = colour
    return Marker(
        header=head,
        ns=name,
        id=number,
        type=kind,
        scale=vector_message(np.full(3, size_m)),
        color=ColorRGBA(r=red, g=green, b=blue, a=alpha),
        points=[point_message(point) for point in points],
    )
