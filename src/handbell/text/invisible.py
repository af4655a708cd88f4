"""Characters that draw nothing, and the few places where a script or an emoji needs one."""

import re

# Controls but tab and line ends, halves of surrogate pairs, and Unicode's default-ignorable code points.
_RUN = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f"
    r"\u202a-\u202e\u2060-\u206f\u3164\ud800-\udfff\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffb"
    r"\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff]+"
)
_EMOJI = r"[\xa9\xae\u203c\u2049\u2122\u2139\u2194-\u2bff\u3030\u303d\u3297\u3299\U0001f000-\U0001faff]"
_JOINING_SCRIPT = r"[\u0620-\u109f\u1780-\u18af\ua840-\ua8ff\ufb50-\ufdff\ufe70-\ufefc\U0001e900-\U0001e95f]"
_IDEOGRAPH = r"[\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]"
_FLAGS = "|".join("".join(chr(0xE0000 + ord(letter)) for letter in region) for region in ("gbeng", "gbsct", "gbwls"))
_NEEDED = re.compile(
    rf"(?<={_EMOJI})(?:\ufe0f?\u200d(?={_EMOJI})|[\ufe0e\ufe0f])"
    r"|(?<=[0-9#*])\ufe0f(?=\u20e3)"
    rf"|(?<=\U0001f3f4)(?:{_FLAGS})\U000e007f"
    rf"|(?<={_JOINING_SCRIPT})[\u200c\u200d]"
    rf"|\u200d(?={_JOINING_SCRIPT})"
    r"|(?<=[\u1820-\u18aa])[\u180b-\u180f]"
    rf"|(?<={_IDEOGRAPH})[\ufe00-\ufe02\U000e0100-\U000e011f]"
)


def strip_invisible(text: str) -> str:
    def needed(run: re.Match[str]) -> str:
        match = _NEEDED.match(text, run.start())
        return match[0] if match else ""

    return _RUN.sub(needed, text)


def unix_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
