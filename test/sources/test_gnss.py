from datetime import datetime, timedelta, timezone
from functools import reduce
from operator import xor

import numpy as np
import pytest

from rail_recon.errors import RailReconError
from rail_recon.sources.gnss import read_fixes

START = datetime(2024, 3, 25, 23, 59, 58, tzinfo=timezone.utc)
MOMENTS = [START + timedelta(seconds=0.5 * step) for step in range(12)]
TIMES_S = np.array([moment.timestamp() for moment in MOMENTS])
LATITUDES, LONGITUDES = -33.5 - 1e-4 * np.arange(12), -70.25 + 2e-4 * np.arange(12)
ROWS = list(zip(MOMENTS, LATITUDES, LONGITUDES, strict=True))


def read(tmp_path, lines, name="log.txt"):
    (tmp_path / name).write_text("\r\n".join(lines), encoding="utf-8")
    return read_fixes(tmp_path / name)


def check(fixes, times_s=TIMES_S, altitude_m=520.5):
    assert fixes.times_s == pytest.approx(times_s, abs=2e-3)
    assert fixes.latitude_deg == pytest.approx(LATITUDES, abs=1e-7)
    assert fixes.longitude_deg == pytest.approx(LONGITUDES, abs=1e-7)
    assert fixes.altitude_m == pytest.approx(np.full(12, altitude_m), nan_ok=True, abs=1e-2)


@pytest.mark.parametrize(
    ("name", "spell"),
    [
        ("timestamp", lambda at: at.replace(tzinfo=None).isoformat()),
        ("Time (UTC)", lambda at: at.isoformat().replace("+00:00", "Z")),
        ("datetime", lambda at: at.astimezone(timezone(timedelta(hours=-3))).isoformat(" ")),
        ("Zeit", lambda at: f"{at:%d.%m.%Y %H:%M:%S,%f}"),
        ("time", lambda at: f"{at:%m/%d/%Y %I:%M:%S.%f %p}"),
        ("time", lambda at: f"{at + timedelta(hours=1):%d %b %Y %H:%M:%S.%f} CET"),
        ("time", lambda at: f"{at:%Y%m%dT%H%M%S.%fZ}"),
        ("gps_time", lambda at: at.timestamp()),
        ("time", lambda at: int(at.timestamp() * 1000)),
        ("field.header.stamp", lambda at: int(at.timestamp() * 10) * 10**8),
        ("Date", lambda at: at.timestamp() / 86400 + 25569),
    ],
)
def test_spellings_of_time(tmp_path, name, spell):
    check(read(tmp_path, [f"{name};lat;lon;alt", *(f"{spell(at)};{lat};{lon};520.5" for at, lat, lon in ROWS)]))


@pytest.mark.parametrize("spelling", ["%H:%M:%S.%f", "%H%M%S.%f", "%M:%S.%f"])
def test_a_time_of_day_runs_on_past_midnight(tmp_path, spelling):
    fixes = read(tmp_path, ["time,lat,lon", *(f"{at:{spelling}},{lat},{lon}" for at, lat, lon in ROWS)])
    check(fixes, TIMES_S - TIMES_S[0] + fixes.times_s[0], np.nan)


def test_a_spreadsheet_s_export(tmp_path):
    rows = [f"{at:%d/%m/%Y};{at:%H:%M:%S.%f};3;{lon};{lat};1707.68".replace(".", ",") for at, lat, lon in ROWS]
    header = "Date;Time;Latitude error;GPS Longitude [°];GPS Latitude [°];Altitude (ft)"
    check(read(tmp_path, ["\ufeffRide 7;;;;;", "", header, *reversed(rows), ";;;;;", rows[3]]))


def test_degrees_minutes_seconds_and_hemispheres(tmp_path):
    rows = [f"{at.timestamp()}\t33°30'{(-lat - 33.5) * 3600:.4f}\"S\t{-lon}\tW\t520.5 m" for at, lat, lon in ROWS]
    check(read(tmp_path, ["time\tlatitude\tlongitude\tE/W\theight", *rows]))


def test_positions_that_were_not_measured_are_left_out(tmp_path):
    rows = [f"{at.timestamp()},{lat},{lon},NARROW_INT" for at, lat, lon in ROWS]
    junk = ["1711411300,-33.6,-70.3,PROPAGATED", "1711411301,0,0,SINGLE", "1711411302,,,SINGLE"]
    check(read(tmp_path, ["time,latitude,longitude,position_type", *rows, *junk]), altitude_m=np.nan)


def test_whole_seconds_from_a_fast_logger_are_spread(tmp_path):
    check(read(tmp_path, ["time,lat,lon,alt", *(f"{at:%Y-%m-%d %H:%M:%S},{lat},{lon},520.5" for at, lat, lon in ROWS)]))


def test_a_date_that_reads_two_ways_is_pointed_out(tmp_path, caplog):
    fixes = read(tmp_path, ["time,lat,lon", *(f"01/02/2024 10:00:0{step},50.{step},4" for step in range(5))])
    assert fixes.times_s[0] == datetime(2024, 2, 1, 10, tzinfo=timezone.utc).timestamp()
    assert "01/02/2024" in caplog.text


@pytest.mark.parametrize(
    ("header", "row", "cause"),
    [
        ("time,x,y", "{},156759.2,175134.0", "needs columns named time, latitude and longitude.*time, x, y"),
        ("time,lat,lon", "{},5053.19,427.88", "5053.19 .* not degrees"),
        ("time,lat,lon", "{},50.1x,4.2", "line 2: '50.1x' in lat is not a latitude"),
        ("time,lat,lon", "{},0,0", "holds no GNSS fix"),
        ("time,lat,lon", "2024-03-25 10:00,50.{},4", "share one time"),
    ],
)
def test_a_table_that_cannot_be_read_names_the_cause(tmp_path, header, row, cause):
    with pytest.raises(RailReconError, match=cause):
        read(tmp_path, [header, *map(row.format, range(9))])


def gpx():
    points = [
        f'<trkpt lat="{lat}" lon="{lon}"><ele>520.5</ele><time>{at.isoformat()}</time></trkpt>' for at, lat, lon in ROWS
    ]
    start = '<?xml version="1.0"?><gpx xmlns="http://www.topografix.com/GPX/1/1"><wpt lat="1" lon="2"/><trk><trkseg>'
    return [start, *points[:5], "</trkseg><trkseg>", *points[5:], "</trkseg></trk></gpx>"]


def test_gpx_whole_and_cut_off(tmp_path, caplog):
    check(read(tmp_path, gpx()))
    check(read(tmp_path, [*gpx()[:-1], '<trkpt lat="-33']))
    assert "using the 12 fixes" in caplog.text


def test_gpx_that_expands_without_end_is_refused(tmp_path):
    entities = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(10))
    with pytest.raises(RailReconError, match="not readable GPX"):
        read(tmp_path, [f'<!DOCTYPE gpx [<!ENTITY e0 "text">{entities}]><gpx>&e10;</gpx>'])


def nmea(kinds):
    for at, latitude, longitude in ROWS:
        place = f"33{(-latitude - 33) * 60:09.6f},S,070{(-longitude - 70) * 60:09.6f},W"
        bodies = {"GGA": f"{place},4,12,0.8,520.5,M,30.1,M,,", "RMC": f"A,{place},40.0,120.0,{at:%d%m%y},,,D"}
        for kind in kinds:
            yield sentence(f"GN{kind},{at:%H%M%S.%f},{bodies[kind]}")


def sentence(body):
    return f"${body}*{reduce(xor, body.encode()):02X}"


@pytest.mark.parametrize("kinds", [("GGA", "RMC"), ("RMC", "GGA")])
def test_nmea_across_midnight_among_noise(tmp_path, kinds):
    lines = [f"12:00:01 {line}" for line in nmea(kinds)]
    reckoned, unfixed = (sentence(f"GPGGA,000009,3330.0,S,07015.0,W,{quality},0,,5,M,,M,,") for quality in "60")
    damaged = lines[2].replace("235958", "235948")
    check(read(tmp_path, ["\x01µb", *lines, reckoned, unfixed, damaged, sentence("GPGSV,1,1,00"), damaged[:60]]))


def test_nmea_with_one_kind_of_sentence(tmp_path):
    check(read(tmp_path, nmea(["RMC"])), altitude_m=np.nan)
    check(read(tmp_path, nmea(["GGA"])), TIMES_S - TIMES_S[0] + 86398)
