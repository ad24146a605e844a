"""Placements as ROS expects a localisation's outputs: TF by REP 105, a pose, odometry and a path."""

import time

import numpy as np
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Odometry, Path
from tf2_msgs.msg import TFMessage

from rail_recon.nodes import topics
from rail_recon.nodes.base import BaseNode, publish_if_read
from rail_recon.nodes.covariance import DeadReckoning
from rail_recon.nodes.messages import header, pose_message, transform_message, vector_message
from rail_recon.records import Placement

PATH_POSES = 500
PATH_PERIOD_S = 1.0
FINEST_PATH_STEP_M = 1.0


class OdometryPublisher:
    def __init__(self, owner: BaseNode) -> None:
        self._frames = frames = owner.options
        self._tf, self._pose, self._odometry, self._path = map(
            owner.publisher, (topics.TF, topics.POSE, topics.ODOMETRY, topics.PATH)
        )
        identity = transform_message(header(0, frames.map_frame), frames.odom_frame, np.eye(4))
        owner.publisher(topics.TF_STATIC).publish(TFMessage(transforms=[identity]))
        self.reset()

    def reset(self) -> None:
        self._reckoning = DeadReckoning()
        self._waypoints: list[PoseStamped] = []
        self._waypoint_step_m, self._waypoint_chainage_m = FINEST_PATH_STEP_M, np.inf
        self._path_due_s = 0.0

    def publish(self, placement: Placement) -> None:
        """Takes every placement of the world, and publishes those that are metric."""
        self._reckoning.advance(placement)
        if not placement.metric:
            return
        publish_if_read(self._pose, lambda: self._camera_pose(placement))
        publish_if_read(self._odometry, lambda: self._odometry_message(placement))
        publish_if_read(self._tf, lambda: self._transforms(placement))
        self._extend_path(placement)

    def _camera_pose(self, placement: Placement) -> PoseStamped:
        head = header(placement.stamp_ns, self._frames.map_frame)
        return PoseStamped(header=head, pose=pose_message(placement.world_from_camera))

    def _track_pose(self, placement: Placement) -> PoseStamped:
        head = header(placement.stamp_ns, self._frames.map_frame)
        return PoseStamped(header=head, pose=pose_message(placement.world_from_track))

    def _transforms(self, placement: Placement) -> TFMessage:
        frames, stamp_ns = self._frames, placement.stamp_ns
        transforms = [
            transform_message(header(stamp_ns, frames.odom_frame), frames.base_frame, placement.world_from_track),
            transform_message(header(stamp_ns, frames.base_frame), frames.camera_frame, placement.track_from_camera),
        ]
        return TFMessage(transforms=transforms)

    def _odometry_message(self, placement: Placement) -> Odometry:
        head = header(placement.stamp_ns, self._frames.odom_frame)
        message = Odometry(header=head, child_frame_id=self._frames.base_frame)
        message.pose.pose = pose_message(placement.world_from_track)
        message.pose.covariance = self._reckoning.pose_covariance.ravel()
        message.twist.twist.linear.x = float(placement.speed_mps)
        message.twist.twist.angular = vector_message(self._reckoning.angular_velocity)
        message.twist.covariance = self._reckoning.twist_covariance.ravel()
        return message

    def _extend_path(self, placement: Placement) -> None:
        if abs(placement.chainage_m - self._waypoint_chainage_m) >= self._waypoint_step_m:
            self._waypoint_chainage_m = placement.chainage_m
            self._waypoints.append(self._track_pose(placement))
            if len(self._waypoints) >= PATH_POSES:
                self._waypoints, self._waypoint_step_m = self._waypoints[::2], 2 * self._waypoint_step_m
        if time.monotonic() >= self._path_due_s:
            self._path_due_s = time.monotonic() + PATH_PERIOD_S
            latest = self._track_pose(placement)
            publish_if_read(self._path, lambda: Path(header=latest.header, poses=[*self._waypoints, latest]))
