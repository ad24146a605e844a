"""Positions in a bag's messages."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rail_recon.errors import RailReconError
from rail_recon.sources.gnss.fixes import Fix
from rail_recon.sources.recording import BAG_SUFFIXES

NAV_SAT_FIX = "sensor_msgs/msg/NavSatFix"

log = logging.getLogger(__name__)


def is_bag(path: Path) -> bool:
    return path.is_dir() or path.name.lower().endswith(BAG_SUFFIXES)


def fix_from_message(message: Any, time_s: float) -> Fix | None:
    """A NavSatFix's position; None where the receiver says that it has none."""
    no_fix = -1
    return None if message.status.status == no_fix else (time_s, message.latitude, message.longitude, message.altitude)


def position_messages(path: Path, types: Sequence[str], topic: str | None) -> Iterator[tuple[Any, float]]:
    """The messages of `topic` with their times. Without one: the busiest topic of the first of `types` in the bag."""
    from rail_recon.sources.bag import open_bag

    with open_bag(path) as reader:
        usable = [connection for connection in reader.connections if connection.msgtype in types]
        usable.sort(key=lambda connection: (types.index(connection.msgtype), -connection.msgcount))
        topics = list(dict.fromkeys(connection.topic for connection in usable if connection.msgcount))
        if not topics:
            raise RailReconError(f"{path} has no {' or '.join(name.split('/')[-1] for name in types)} messages")
        if topic is not None and topic not in topics:
            raise RailReconError(f"{path} has no positions on {topic}; it has them on {', '.join(topics)}")
        if topic is None and len(topics) > 1:
            log.info("Taking positions from %s; the bag also has %s.", topics[0], ", ".join(topics[1:]))
        chosen = [connection for connection in usable if connection.topic == (topic or topics[0])]
        for connection, recorded_ns, data in reader.messages(chosen):
            message = reader.deserialize(data, connection.msgtype)
            stamp = message.header.stamp
            yield message, (stamp.sec + stamp.nanosec / 1e9) or recorded_ns / 1e9


def read_bag_fixes(path: Path, topic: str | None) -> list[Fix]:
    messages = position_messages(path, [NAV_SAT_FIX], topic)
    return [fix for message, time_s in messages if (fix := fix_from_message(message, time_s))]
