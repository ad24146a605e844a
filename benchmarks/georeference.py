"""How near the georeferenced route comes to the truth, and how the work after a run grows with its length.

python benchmarks/georeference.py accuracy DATA OUT    # runs two scenes of DATA/sim into OUT, unless they are there
python benchmarks/georeference.py scaling              # made-up rides of 1, 10 and 100 km
"""

import json
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import typer
from pyproj import Geod, Transformer
from scipy.spatial import KDTree

from rail_recon.columns import aligned_columns
from rail_recon.config import GeoreferenceSettings, Settings, SourceSettings
from rail_recon.evaluation import evaluate
from rail_recon.evaluation.files import read_trajectory
from rail_recon.runs.folder import Run
from rail_recon.sources.gnss import read_fixes
from rail_recon.sources.gnss.fixes import east_north_up
from rail_recon.survey.compare import compare
from rail_recon.survey.georeference import georeference

sys.path.insert(0, str(Path(__file__).parents[1] / "test"))
import made_rides

SHIFT_S, THROWN_SHARE, THROW_M = 1.7, 0.05, 30.0

app = typer.Typer(add_completion=False)


@app.command()
def accuracy(data: Path, out: Path, seeds: int = 3) -> None:
    """With the log's clock shifted by 1.7 s and 5% of its fixes thrown 30 m off: the worst of some throws."""
    rows = [("scene", "clock", "RMS by time", "RMS to the line", "worst in a tunnel", "clock error", "stated sigma")]
    for scene in (data / "sim/mainline", data / "sim/tunnel"):
        if not (out / scene.name).exists():
            from rail_recon import pipeline

            settings = Settings(source=SourceSettings(camera=scene / "camera.yaml"))
            pipeline.run(scene / "video.mp4", out / scene.name, settings)
        for clock, offset_s in (("estimated", None), ("given", SHIFT_S)):
            worst = np.max([errors(scene, Run(out / scene.name), seed, offset_s) for seed in range(seeds)], axis=0)
            units = "m", "m", "m", "s", "m"
            rows.append((scene.name, clock, *(f"{value:.3f} {unit}" for value, unit in zip(worst, units, strict=True))))
    print(aligned_columns(rows).replace("nan m", "-    "))


def errors(scene: Path, run: Run, seed: int, offset_s: float | None) -> tuple[float, ...]:
    rng, fixes = np.random.default_rng(seed), read_fixes(scene / "gnss.csv")
    count = len(fixes.times_s)
    throws_m = THROW_M * (rng.permutation(count) < THROWN_SHARE * count)
    bearings = rng.uniform(0, 360, count)
    longitude, latitude, _ = Geod(ellps="WGS84").fwd(fixes.longitude_deg, fixes.latitude_deg, bearings, throws_m)
    spoilt = replace(fixes, times_s=fixes.times_s + SHIFT_S, latitude_deg=latitude, longitude_deg=longitude)
    log = made_rides.write_log(run.path.with_suffix(".csv"), spoilt)
    folder = georeference(run, GeoreferenceSettings(gnss=log, clock_offset_s=offset_s), replace=True)

    fit, facts = (json.loads(path.read_text()) for path in (folder / "fit.json", scene / "scene.json"))
    origin, placed = facts["enu_origin"], read_trajectory(folder).positions
    longitude, latitude = Transformer.from_crs(fit["epsg"], 4326, always_xy=True).transform(*placed[:, :2].T)
    route = east_north_up(latitude, longitude, placed[:, 2], (origin["latitude"], origin["longitude"]))
    truth = read_trajectory(scene / "truth.tum").positions + np.array([0, 0, origin["altitude"]])
    by_time = np.linalg.norm(route - truth, axis=1)
    line = np.linspace(truth[:-1], truth[1:], 100).reshape(-1, 3)
    chainage_m = np.r_[0, np.cumsum(np.linalg.norm(np.diff(truth, axis=0), axis=1))]
    inside = [by_time[(chainage_m > start) & (chainage_m < end)].max() for start, end in facts["tunnels"]]
    rms = (float(np.sqrt(np.mean(misses**2))) for misses in (by_time, KDTree(line).query(route)[0]))
    return *rms, max(inside, default=np.nan), abs(fit["clock_offset_s"] - SHIFT_S), fit["position_sigma_m"]


@app.command()
def scaling() -> None:
    """Processor seconds at 20 frames and 10 fixes a second, with 20 findings a kilometre and a map of few points."""
    rows = [("km", "evaluate", "georeference", "compare")]
    for km in (1, 1, 10, 100):  # The first pays for the imports.
        with tempfile.TemporaryDirectory() as folder:
            rows.append((str(km), *(f"{seconds:.2f} s" for seconds in timed(Path(folder), km))))
    print(aligned_columns([rows[0], *rows[2:]]))


def timed(folder: Path, km: int) -> list[float]:
    truth = made_rides.true_ride(50 * km, fps=20)
    objects = [(chainage_m, 2.0) for chainage_m in np.arange(25, truth.chainage_m[-1], 50)]
    run = made_rides.surveyed_run(folder / "run", truth, made_rides.drifted(truth), objects)
    log = made_rides.write_log(folder / "log.csv", made_rides.logged(truth, every=2, thrown=THROWN_SHARE))
    jobs = (
        lambda: evaluate(run.path, log),
        lambda: georeference(run, GeoreferenceSettings(gnss=log)),
        lambda: compare(run, run),
    )
    seconds = []
    for job in jobs:
        began = time.process_time()
        job()
        seconds.append(time.process_time() - began)
    return seconds


if __name__ == "__main__":
    app()
