"""Where a chainage is: the line's kilometre and, in a georeferenced run, the place on the earth."""

import json

import numpy as np

from rail_recon.arrays import Array
from rail_recon.runs import layout
from rail_recon.runs.folder import Run
from rail_recon.runs.kilometrage import line_km
from rail_recon.survey.report.journey import Journey


class Places:
    def __init__(self, run: Run, journey: Journey) -> None:
        self.fit = run.fit()
        self._line = self.fit["settings"] if self.fit else run.settings.georeference
        self.plan: Array = journey.positions[:, :2]
        """(N, 2) for each frame: east and north when georeferenced, else the world's x and y."""
        self.coordinates: dict[int, list[float]] = {}
        """Longitude and latitude, by a finding's number."""
        self._chainages_m, self._corrections_m = np.zeros(1), np.zeros(1)
        if self.fit:
            self._read_georeferenced(run, journey)

    @property
    def has_kilometres(self) -> bool:
        return self._line.start_km is not None

    def along(self, chainage_m: float) -> float:
        """The number by which the report names a place: the line's kilometre if that is set, else the chainage."""
        km = line_km(chainage_m + float(np.interp(chainage_m, self._chainages_m, self._corrections_m)), self._line)
        return chainage_m if km is None else km

    def text(self, *chainages_m: float) -> str:
        """A place, or a stretch from one to another."""
        places = sorted(map(self.along, chainages_m))
        numbers = dict.fromkeys(f"{place:.3f}" if self.has_kilometres else f"{round(place):,}" for place in places)
        return f"km {' to '.join(numbers)}" if self.has_kilometres else f"{' to '.join(numbers)} m"

    def _read_georeferenced(self, run: Run, journey: Journey) -> None:
        from pyproj import Geod

        from rail_recon.survey.georeference.outputs import FINDINGS
        from rail_recon.survey.georeference.track_file import read_track

        folder, track = run.path / layout.GEOREFERENCED, read_track(run.path)
        features = json.loads((folder / FINDINGS).read_bytes())["features"]
        self.coordinates = {feature["id"]: feature["geometry"]["coordinates"] for feature in features}
        longitude, latitude = track.longitude, track.latitude
        bearings_deg, _, steps_m = Geod(ellps="WGS84").inv(longitude[:-1], latitude[:-1], longitude[1:], latitude[1:])
        east_north = steps_m * np.array([np.sin(np.radians(bearings_deg)), np.cos(np.radians(bearings_deg))])
        self.plan = np.column_stack(
            [np.interp(journey.times_s, track.time_s, np.r_[0, np.cumsum(steps)]) for steps in east_north]
        )
        # Kilometres follow the distance that the fixes measured, as they do in findings.geojson.
        own_steps_m = np.diff(track.chainage_m)
        corrections_m = np.r_[
            0, np.cumsum(np.hypot(steps_m, np.diff(track.height_m)) * np.sign(own_steps_m) - own_steps_m)
        ]
        self._chainages_m, first = np.unique(track.chainage_m, return_index=True)
        self._corrections_m = corrections_m[first]
