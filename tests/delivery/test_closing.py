import re

import pytest

from handbell.delivery.closing import Closing, choose_answer, closing_parts
from handbell.delivery.deliverables import DeliveryStatus
from handbell.delivery.pull_request import Proposal
from handbell.domain.event import Subject
from handbell.domain.outcome import CANCELLED
from handbell.domain.thread import GHOST
from handbell.domain.unpushed import FilePatch, Patch
from handbell.text.split import BODY_LIMIT


@pytest.fixture
def parts(job):
    def parts(patch, **more):
        subject = Subject(number=1, is_pull=False, title="", body="", author=GHOST)
        proposal = Proposal(subject=subject, elsewhere="", work_title="", evidence="", redact=str)
        facts = {"job": job, "job_url": job.url, "proposal": proposal, "asker": None, "seconds": 1, "answer": "So far"}
        status = DeliveryStatus(patches=[Patch((FilePatch("file.txt", patch),))])
        return closing_parts(Closing(**facts, **more, outcome=CANCELLED, status=status), str)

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
def test_the_final_message_is_always_posted_and_only_once(update, final, expected):
    assert choose_answer(update, final) == expected


def test_the_parts_of_a_patch_fit_a_comment_and_join_to_the_patch(parts):
    patch = "".join(f"+ліній {number} ```\n" for number in range(9000))
    comments = parts(patch)
    assert len(comments) > 2 and all(len(comment.encode()) < BODY_LIMIT for comment in comments)
    assert "".join(chunk for _, chunk in re.findall(r"(?s)(`{4,})diff\n(.*?)\1\n", "\n".join(comments))) == patch


def test_a_huge_patch_is_left_out_and_named(parts):
    [comment] = parts("+line\n" * 200_000)
    assert "The patch lacks `file.txt`" in comment


@pytest.mark.parametrize("is_held", [True, False])
def test_the_comment_says_when_one_click_would_start_the_tests(parts, is_held):
    assert ("Approve workflows to run" in parts("+line\n", holds_ci=is_held)[0]) == is_held
