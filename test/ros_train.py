"""The train's launch file with a driver in front of it, for tests and benchmarks of behaviour."""

import itertools
import time
from contextlib import ExitStack

from ros_launch import DEADLINE_S, Launch
from ros_probe import Driver, Probe
from ros_ride import START_NS

from rail_recon.nodes import topics
from rail_recon.nodes.messages import record_values

FRAME_NS = 50_000_000
ANSWER_S = 1.0


class Train(ExitStack):
    """Shows a picture only when the gauge has taken the one before, so that no outcome hangs on the machine's speed."""

    def __init__(self, folder, frames, namespace, **launch):
        super().__init__()
        self.out = launch.pop("out", folder / "runs")
        self.probe = self.enter_context(Probe(namespace))
        self.probe.listen(topics.ESTIMATES.receipts, topics.PLACEMENTS.records, topics.RUN)
        image = f"/{namespace}/driver/image_raw"
        self.driver = self.enter_context(Driver(self.probe, image))
        self.launch = self.enter_context(
            Launch("train", folder, out=self.out, namespace=namespace, image=image, **launch)
        )
        self._frames = frames
        self.stamp_ns = START_NS
        self.rewind()

    def rewind(self, frames=None):
        """The ride goes forward and backward for ever."""
        frames = frames or self._frames
        self._ride = itertools.cycle([*frames, *frames[-2:0:-1]])
        self.frame = next(self._ride)

    def show(self, *, move=True):
        self.stamp_ns += FRAME_NS
        self.driver.publish(self.frame, self.stamp_ns)
        if move:
            self.frame = next(self._ride)

    def ride_until(self, condition, what, *, receipts=topics.ESTIMATES.receipts):
        end_s = time.monotonic() + DEADLINE_S
        heard = self.probe.heard[receipts.name]
        while not (value := condition()):
            assert time.monotonic() < end_s, f"gave up waiting for {what}"
            self.launch.check_alive()
            count, again_s = len(heard), time.monotonic() + ANSWER_S
            self.show(move=False)
            while len(heard) == count and time.monotonic() < again_s:
                time.sleep(0.002)
            if len(heard) > count:
                self.frame = next(self._ride)
        return value

    def ride_on(self, frames):
        """Until so many more have been placed."""
        goal = len(self.placed) + frames
        self.ride_until(lambda: len(self.placed) >= goal, "more poses")

    def ride_into_new_run(self):
        """Gives the run's `folder` and `world`."""
        known = {run["folder"] for run in self.runs}
        return self.ride_until(
            lambda: next((run for run in self.runs if run["folder"] not in known), None), "a new run"
        )

    @property
    def placed(self):
        return self.probe.heard[topics.PLACEMENTS.records.name]

    @property
    def world(self):
        return record_values(self.placed[-1])["world"]

    @property
    def runs(self):
        return self.probe.records(topics.RUN)

    def is_finished(self, run):
        return any(other["folder"] == run["folder"] and other["finished"] == "true" for other in self.runs)
