import pytest

from rail_recon.config import GaugeSettings, Settings
from rail_recon.config_file import load_settings
from rail_recon.errors import RailReconError

METRE_GAUGE = Settings(gauge=GaugeSettings(gauge_m=1.067))
ALIAS_BOMB = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}, *a{n}]\n" for n in range(15))


@pytest.fixture
def load(tmp_path):
    def load(text, **overrides):
        (tmp_path / "settings.yaml").write_text(text, encoding="utf-8")
        return load_settings(tmp_path / "settings.yaml", overrides)

    return load


@pytest.mark.parametrize(
    "text",
    [
        "gauge:\n  gauge_m: 1.067\nsurvey:\n",
        "\ufeffGauge:\r\n\tGAUGE_M: 1,067\r\n",
        "gauge.gauge-m: '1.067'",
        '{"gauge": {"gauge_m": 1067e-3}, "backbone": {"name": "Auto"}}',
        "/**:\n  ros__parameters:\n    use_sim_time: true\n    source.camera: ''\n    gauge: {gauge_m: 1.067}\n",
    ],
)
def test_spellings_of_one_setting(load, text):
    assert load(text) == METRE_GAUGE


def test_a_file_of_comments_is_the_defaults(load):
    assert load("# nothing yet\n") == Settings()


def test_overrides_beat_the_file_which_beats_the_base(load):
    settings = load(
        "gauge: {gauge_m: 1.0, camera_height_m: 3}", **{"gauge.gauge_m": 1.6, "gauge.camera_height_m": None}
    )
    assert (settings.gauge.gauge_m, settings.gauge.camera_height_m) == (1.6, 3)
    assert load_settings(None, {"source.fps": 10}, METRE_GAUGE).gauge.gauge_m == 1.067


def test_paths_are_relative_to_the_file(load, tmp_path):
    settings = load("source: {camera: cab/camera.yaml, mask: /masks/a.png}\nsurvey: {profile: tram.csv}")
    assert settings.source.camera == tmp_path / "cab/camera.yaml"
    assert str(settings.source.mask) == "/masks/a.png"
    assert settings.survey.profile == str(tmp_path / "tram.csv")
    assert load("survey: {profile: GB}").survey.profile == "GB"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gauge: {guage_m: 1}", "'gauge.guage_m' is not a setting: did you mean gauge.gauge_m?"),
        ("gauge: 1.435", "did you mean gauge.gauge_m?"),
        ("survey: {camera_height_m: 2}", "did you mean gauge.camera_height_m?"),
        ("/**: {ros__parameters: {gauge_m: 1}}", "did you mean gauge.gauge_m?"),
        ("gauge: {gauge_m: 1435}", "it is in metres, so for 1435 millimetres give 1.435"),
        ("gauge: {gauge_m: 600}", "for 600 millimetres give 0.6"),
        ("gauge: {camera_height_m: 250}", "for 250 centimetres give 2.5"),
        ("gauge: {gauge_m: 1435 mm}", "in metres"),
        ("gauge: {gauge_m: yes}", "gauge.gauge_m cannot be"),
        ("gauge: {gauge_m: .nan}", "gauge.gauge_m cannot be"),
        ("gauge: {gauge_m: 1}\ngauge: {gauge_m: 1.5}", "line 2: not valid YAML: 'gauge' is given twice"),
        ("context: {min_window: 40, max_window: 20}", "context: min_window is above max_window"),
        ("gauge: [1,\n", "not valid YAML"),
        ("", "is empty"),
        ("gauge:\n  gauge_m:\n", "gauge.gauge_m has no value"),
        ("- 1", "not a settings file"),
        ("a: !!python/object/apply:os.getcwd []", "not valid YAML"),
        pytest.param("[" * 5000, "past the limits", id="deep"),
        pytest.param(ALIAS_BOMB, "past the limits", id="aliases"),
        pytest.param("a: &a [*a]", "past the limits", id="cycle"),
        pytest.param("#" * 300_000, "larger than the limit", id="large"),
    ],
)
def test_faults_are_one_line_that_names_the_cause(load, text, message):
    with pytest.raises(RailReconError) as raised:
        load(text)
    assert message in str(raised.value)
    assert "\n" not in str(raised.value)


def test_a_fault_on_the_command_line_does_not_blame_the_file(load):
    with pytest.raises(RailReconError) as raised:
        load("gauge: {gauge_m: 1}", **{"gauge.gauge_m": 1435.0})
    assert str(raised.value) == "gauge.gauge_m cannot be 1435: it is in metres, so for 1435 millimetres give 1.435"
