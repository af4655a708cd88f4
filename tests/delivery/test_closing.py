import re
from dataclasses import replace

import pytest

from handbell.delivery import closing
from handbell.delivery.closing import closing_parts
from handbell.domain.ledger import Progress
from handbell.domain.outcome import CANCELLED
from handbell.domain.unpushed import FilePatch, Patch
from handbell.text.split import BODY_LIMIT


@pytest.fixture
def parts(delivery):
    def parts(patch):
        delivery.patches = [Patch((FilePatch("file.txt", patch),))]
        return closing_parts(delivery)

    return parts


@pytest.mark.parametrize(
    ("update", "final", "expected"),
    [
        ("", "Final", "Final"),
        ("- [x] Read", "No.", "- [x] Read\n\n---\n\nNo."),
        ("- [x] Notes", "No", "- [x] Notes\n\n---\n\nNo"),
        ("Same", "Same", "Same"),
        ("- [x] Read\nNo.", "No.", "- [x] Read\nNo."),
    ],
)
def test_the_final_message_is_always_posted_and_only_once(delivery, update, final, expected):
    delivery.services.ledger.add(Progress(update))
    assert replace(delivery, agents_outcome=replace(CANCELLED, answer=final)).answer == expected


def test_the_parts_of_a_patch_fit_a_comment_and_join_to_the_patch(parts):
    patch = "".join(f"+ліній {number} ```\n" for number in range(9000))
    comments = parts(patch)
    assert len(comments) > 2 and all(len(comment.encode()) < BODY_LIMIT for comment in comments)
    assert "".join(chunk for _, chunk in re.findall(r"(?s)(`{4,})diff\n(.*?)\1\n", "\n".join(comments))) == patch


def test_a_huge_patch_is_left_out_and_named(parts):
    [comment] = parts("+line\n" * 200_000)
    assert "The patch lacks `file.txt`" in comment


@pytest.mark.parametrize("is_held", [True, False])
def test_the_comment_says_when_one_click_would_start_the_tests(parts, delivery, monkeypatch, is_held):
    monkeypatch.setattr(closing, "holds_ci", lambda *_: is_held)
    delivery.pull_request_url = "https://github.com/acme/widgets/pull/2"
    assert ("Approve workflows to run" in parts("+line\n")[0]) == is_held
