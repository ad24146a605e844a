"""A node in the chain, which follows the worlds that come down to it.

A world is one unbroken frame of reference. The camera node names it, and each stage that starts afresh adds a part
to the name: `camera/reconstruction/gauge`. A restart anywhere therefore gives every later node a new name.
"""

import secrets
import time
from abc import ABC, abstractmethod
from typing import Any

from rail_recon.nodes.base import BaseNode
from rail_recon.nodes.health import SILENCE_S
from rail_recon.nodes.links import Inlet, Parcel
from rail_recon.nodes.topics import Channel


def new_world(within: str | None = None) -> str:
    name = secrets.token_hex(3)
    return f"{within}/{name}" if within else name


class Envelopes:
    """What travels with each frame beside the stage's record, kept while the stage holds the frame back."""

    def __init__(self, **common: str) -> None:
        self._common = common
        self._arrivals_ns: dict[int, int] = {}

    def note(self, parcel: Parcel) -> None:
        self._arrivals_ns[parcel.stamp_ns] = parcel.arrival_ns

    def take(self, stamp_ns: int) -> dict[str, str]:
        return self._common | {"arrival_ns": str(self._arrivals_ns.pop(stamp_ns))}


class ChainNode(BaseNode, ABC):
    def __init__(self, node: Any, *channels: Channel) -> None:
        super().__init__(node)
        self.inlets = [Inlet(self, channel, self._receive) for channel in channels]
        self._followed: str | None = None
        self._ended = False

    @abstractmethod
    def begin(self, first: Parcel) -> None:
        """Start a world. `process` gets this parcel next."""

    @abstractmethod
    def process(self, parcel: Parcel) -> None: ...

    @abstractmethod
    def end(self) -> None:
        """Complete the world that was begun."""

    def load(self) -> None:
        """Slow work before the first world."""

    def prepare(self) -> None:
        self.load()
        for inlet in self.inlets:
            inlet.open()

    def idle(self) -> None:
        self.done = self._ended and self.stopping
        peer = self.inlets[0].peer
        if self.options.replay and not self.stopping:
            peer.check()
        if time.monotonic() - max(inlet.heard_s for inlet in self.inlets) > SILENCE_S:
            self.health.report("input", f"Waiting for {peer.topic}.")

    def finish(self) -> None:
        if self._followed:
            self._followed = None
            self.end()

    def _receive(self, parcel: Parcel) -> None:
        self.health.report("input", None)
        if parcel.is_end or parcel.world != self._followed:
            self.finish()
        self._ended = parcel.is_end
        if parcel.is_end:
            self.done = self.options.replay or self.stopping
            return
        if self._followed is None:
            self._followed = parcel.world
            self.begin(parcel)
        self.process(parcel)
