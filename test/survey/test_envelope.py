import numpy as np
import pytest

from rail_recon.config import SurveySettings
from rail_recon.errors import RailReconError
from rail_recon.survey.envelope import Envelope, widening_m

HEIGHTS_M = np.array([0.2, 0.5, 2.0, 3.5, 4.1])


def from_text(tmp_path, text, **settings):
    (tmp_path / "profile.csv").write_text(text)
    return Envelope(SurveySettings(profile=str(tmp_path / "profile.csv"), **settings))


@pytest.mark.parametrize(("name", "at_4_08_m", "top_m"), [("GA", 1.09, 4.35), ("gb", 1.37, 4.35), ("GC", 1.597, 4.7)])
def test_built_in_profiles(name, at_4_08_m, top_m):
    envelope = Envelope(SurveySettings(profile=name))
    assert envelope.heights_m("profile") == envelope.heights_m("margin") == (0.4, top_m)
    widths = envelope.half_width_m("profile", np.array([0.3, 1.0, 2.0, 4.08, 4.8]))
    assert widths == pytest.approx([-np.inf, 1.62, 1.645, at_4_08_m, -np.inf], abs=1e-3)


def test_the_margin_starts_where_it_is_told_and_reaches_over_the_top():
    envelope = Envelope(SurveySettings(side_margin_m=0.5, top_margin_m=1, margin_from_m=1))
    widths = envelope.half_width_m("margin", np.array([0.9, 1.1, 4.5, 5.7, 5.8]))
    assert widths == pytest.approx([1.62, 2.12, 2.145, 2.04, -np.inf], abs=1e-3)


@pytest.mark.parametrize("seed", range(20))
def test_the_margin_holds_the_profile_whatever_the_polygon(seed, tmp_path):
    rng = np.random.default_rng(seed)
    corners = np.c_[rng.uniform(0.6, 2, 7), np.sort(np.r_[0.3, rng.uniform(0.3, 4.5, 5), 4.5])].round(3)
    side, top, start = rng.uniform(0, 3, 3)
    text = "\n".join(f"{across},{up}" for across, up in corners)
    envelope = from_text(tmp_path, text, side_margin_m=side, top_margin_m=top, margin_from_m=start)
    heights = rng.uniform(0.3, 4.5, 200)
    profile = envelope.half_width_m("profile", heights)
    assert profile == pytest.approx(np.interp(heights, corners[:, 1], corners[:, 0]), abs=2e-3)
    assert np.all(envelope.half_width_m("margin", heights) > profile + side * (heights > start) - 2e-3)


@pytest.mark.parametrize(
    ("radius_m", "inside_m", "outside_m"),
    [(np.inf, 0, 0), (500, 0.0075, 0.0075), (200, 0.065, 0.075), (32, 0.1483, 0.175)],
)
def test_widening(radius_m, inside_m, outside_m):
    assert widening_m(1 / radius_m) == pytest.approx((inside_m, outside_m), abs=1e-4)
    outline = Envelope(SurveySettings()).outline("profile", -1 / radius_m)
    assert (outline[:, 0].max(), outline[:, 0].min()) == pytest.approx((1.645 + outside_m, -1.645 - inside_m), abs=1e-4)


@pytest.mark.parametrize(
    "text",
    [
        "half_width,height\n1.3,0.3\n1.3,3\n0.8,4\n",
        "1300 300\n1300 3000\n800 4000\n",
        "Tram profile\n\nHeight (cm);Half-width (cm)\n400;80\n300;130\n30;130\n",
        "corner;half_width_m;height_m\n1;1,3;0,3\n2;1,3;3\n3;0,8;4\n",
        "y,z\n-1.3,0.3\n-1.3,3\n-0.8,4\n0.8,4\n1.2,3\n1.2,0.3\n-1.3,0.3\n",
    ],
)
def test_a_users_profile_as_people_write_it(text, tmp_path):
    widths = from_text(tmp_path, text).half_width_m("profile", HEIGHTS_M)
    assert widths == pytest.approx([-np.inf, 1.3, 1.3, 1.05, -np.inf], abs=1e-3)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1.3,3\n", "1 corners"),
        ("1.3,0.3\n1.3,3\n" * 300, "600 corners"),
        ("half_width,height\n1.3,0.3\n1.3,tall\n0.8,4\n", "line 3"),
        ("width,height\n2.6,0.3\n2.6,4\n", "half of it"),
        ("1,1.3,0.3\n2,1.3,4\n", "two columns"),
        ("1300,0.3\n1300,4\n", "both in m, cm or mm"),
        ("0.4,1.6\n4.7,1.6\n", "half-width first"),
        ("1.3,4\n0.8,4\n", "starts 4 m above"),
    ],
)
def test_a_bad_profile_is_refused_with_its_cause(text, cause, tmp_path):
    with pytest.raises(RailReconError, match=cause):
        from_text(tmp_path, text)


def test_an_unknown_name_is_refused():
    with pytest.raises(RailReconError, match="neither GA, GB nor GC"):
        Envelope(SurveySettings(profile="G2"))
