import re

import pytest

from handbell.delivery.closing import PATCH_COMMENTS, Closing, choose_answer, closing_parts
from handbell.delivery.receipt import Receipt
from handbell.domain.event import Subject
from handbell.domain.outcome import CANCELLED
from handbell.domain.thread import GHOST
from handbell.text.split import BODY_LIMIT


@pytest.fixture
def parts(job):
    def parts(patch):
        subject = Subject(number=1, is_pull=False, title="", body="", author=GHOST)
        facts = {"job": job, "job_url": job.url, "subject": subject, "asker": None, "seconds": 1, "answer": "So far"}
        return closing_parts(Closing(**facts, outcome=CANCELLED, receipt=Receipt(patch=patch)), str)

    return parts


@pytest.mark.parametrize(
    ("update", "final", "update_was_last", "expected"),
    [
        ("", "Final", False, "Final"),
        ("Update", "Final", True, "Update"),
        ("Update", "Final", False, "Update\n\n---\n\nFinal"),
        ("Same", "Same", False, "Same"),
        ("See below", "x" * 600, True, "See below\n\n---\n\n" + "x" * 600),
    ],
    ids=["no update", "update last", "work after it", "twice", "the answer came after it"],
)
def test_the_final_message_is_added_unless_the_update_was_the_answer(update, final, update_was_last, expected):
    assert choose_answer(update, final, update_was_last=update_was_last) == expected


def test_the_parts_of_a_patch_fit_a_comment_and_join_to_the_patch(parts):
    patch = "".join(f"+ліній {number} ```\n" for number in range(9000))
    comments = parts(patch)
    assert len(comments) > 2 and all(len(comment.encode()) < BODY_LIMIT for comment in comments)
    assert "".join(chunk for _, chunk in re.findall(r"(?s)(`{4,})diff\n(.*?)\1\n", "\n".join(comments))) == patch


def test_a_huge_patch_is_cut_and_says_so(parts):
    comments = parts("+line\n" * 200_000)
    assert len(comments) <= PATCH_COMMENTS + 1
    assert comments[-1].endswith("is cut here.")
