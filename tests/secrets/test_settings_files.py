from pathlib import Path

import pytest

from handbell.secrets.guessing import without_secrets


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("uv.toml", 'cache-keys = [\n  { file = "pyproject.toml" },\n]\n'),
        ("ignore", "credentials.json\n*.token\n"),
        ("config.toml", 'token = "ghs_standin"\n'),
        ("init.gradle", 'repositories { maven { url "https://a.test/m2" } }'),
        ("gradle.properties", "org.gradle.jvmargs=-Xmx1g\nmirror=https://a.test/m2\ngpr.key=ghs_standin\n"),
    ],
)
def test_settings_without_a_secret_stay_whole(name, text):
    assert without_secrets(Path(name), text, ["ghs_standin"]) == text


@pytest.mark.parametrize(
    ("name", "text", "left"),
    [
        (
            ".bunfig.toml",
            'own = { url = "https://a:b@a.test", token = "abc" }',
            'own = { url = "https://a.test", token = "" }',
        ),
        ("config.toml", 'secret-key = """\nabc\n"""\n', 'secret-key = ""\n'),
        ("init.gradle", 'def word = "abc"\ncredentials { password word }', ""),
        ("gradle.properties", "signingKey=abc\\\n  def\norg.gradle.project.password=abc\n", ""),
    ],
)
def test_a_secret_is_taken_out_and_the_file_can_still_be_parsed(name, text, left):
    assert without_secrets(Path(name), text, []) == left
