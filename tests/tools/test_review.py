import asyncio
import math
import re
from urllib.parse import unquote

import pytest
from reviewing import SECRET, ReviewRun

from handbell.domain.ledger import Finding, Published, Refused, Withheld
from handbell.domain.tool import ToolError
from handbell.forge.errors import Forbidden
from handbell.forge.reviews import last_reviewed_commit, own_findings
from handbell.rehearsal.repository import ACTIONS_BOT
from handbell.text.marker import Marker, read_marker

BEFORE = "".join(f"step({number})\n" for number in range(1, 61))
AFTER = BEFORE.replace("step(5)", "leap(5)").replace("step(30)", "leap(30)")
SUGGESTION = "```suggestion\n    title = '<!-- a -->' &amp; \"b\"\n```"
ALL_VERDICTS = ("comment", "request_changes", "approve")


@pytest.fixture
def pull(github):
    github.commit({"calc.py": BEFORE, "pkg/util.py": "old\n"})
    return github.open_pull({"calc.py": AFTER, "pkg/util.py": "new\n"})


@pytest.fixture
def review(github, http, pull):
    """Starts a run. Reviewing only reads commits, so GitHub's own repository serves as the checkout."""

    async def start(*, token=None, dry_run=False, **inputs):
        return await ReviewRun(github, http, github.git.path, token=token, dry_run=dry_run).start(
            github, pull, **inputs
        )

    return start


@pytest.fixture
def posted(github, pull):
    return lambda kind: github.posts_on(pull, kind)


async def reviewed(review, *findings, **inputs):
    run = await review(**inputs)
    results = [await run.find(*finding) for finding in findings]
    await run.submit()
    return results


async def test_findings_are_held_back_and_arrive_as_one_review(github, review, posted):
    run = await review()
    assert (await run.find(5, "One.", confirmed=True))["buffered"]
    await run.find(30, "Two.")
    assert not github.writes
    url = await run.submit()
    assert (len(posted("review")), len(posted("inline"))) == (1, 2)
    assert run.ledger.all(Published) == [Published("a review", url)]


async def test_the_review_is_of_the_reviewed_commit_after_a_later_push(github, pull, review, posted):
    run = await review()
    await run.find(5, "One.")
    github.push(pull, {"calc.py": "gone\n"})
    await run.submit()
    assert [(each.commit, each.verdict) for each in posted("review")] == [(run.commit, "COMMENTED")]


async def test_a_finding_keeps_its_range_and_side(review, posted):
    run = await review()
    await run.find(31, "A range.", startLine=29, side="LEFT")
    await run.submit()
    (finding,) = posted("inline")
    assert (finding.anchor.start_line, finding.anchor.line, finding.anchor.side) == (29, 31, "LEFT")


async def test_a_finding_loses_secrets_and_markers_and_keeps_its_suggestion(review, posted):
    await reviewed(review, (5, f"{SUGGESTION}\nLeaks {SECRET}. {Marker('answer')}"))
    (finding,) = posted("inline")
    assert finding.body.startswith(SUGGESTION)
    assert SECRET not in finding.body and "kind=answer" not in finding.body


@pytest.mark.parametrize(
    ("path", "start", "line", "told", "link"),
    [
        pytest.param("calc.py", 0, 50, "outside the diff.*2-8, 27-33", "calc.py?plain=1#L50", id="far away"),
        pytest.param("calc.py", 5, 30, "outside the diff", "calc.py?plain=1#L5-L30)", id="two hunks"),
        pytest.param("no such.py", 0, 1, "outside the diff", "no%20such.py", id="no such file"),
        pytest.param("calc.py", 6, 4, "`startLine` is after", "calc.py", id="backwards"),
    ],
)
async def test_what_cannot_be_anchored_is_flagged_and_goes_into_the_text(review, posted, path, start, line, told, link):
    run = await review()
    assert re.search(told, (await run.find(line, "A finding.", path, startLine=start))["message"])
    await run.submit()
    (whole,) = posted("review")
    assert not posted("inline")
    assert "A finding." in whole.body and f"/blob/{run.commit}/{link}" in whole.body


@pytest.mark.parametrize("start", [0, 5])
async def test_a_range_of_one_line_is_that_line(review, posted, start):
    run = await review()
    await run.find(5, "One line.", startLine=start)
    await run.submit()
    assert [(post.anchor.start_line, post.anchor.line) for post in posted("inline")] == [(None, 5)]


async def test_paths_may_be_absolute_dotted_or_from_the_working_directory(github, review):
    run = await review(cwd="pkg")
    for number, path in enumerate([f"{github.git.path}/pkg/util.py", "./pkg/util.py", "util.py", "./util.py"]):
        await run.find(1, f"Point {number}.", path)
    await run.find(5, "Up.", "../calc.py")
    await run.find(5, "From the root.", "calc.py")
    assert [(f.path, f.in_diff) for f in run.ledger.all(Finding)] == [("pkg/util.py", True)] * 4 + [
        ("calc.py", True)
    ] * 2


async def test_a_call_that_makes_no_finding_says_why(review):
    run = await review()
    for arguments, words in [
        ({"line": None, "startLine": 5}, "`line` is needed"),
        ({"body": " \n"}, "`body` is empty"),
        ({"path": "../elsewhere.py"}, "outside the repository"),
    ]:
        with pytest.raises(ToolError, match=words):
            await run.find(**{"line": 5, "body": "A point."} | arguments)
    assert await run.submit() == ""


@pytest.mark.parametrize("held", [True, False])
async def test_a_trial_is_never_posted_and_a_double_only_once(review, posted, held):
    run = await review(classify_inline_comments=held)
    await run.find(4, "Testing the tool.", confirmed=False)
    await run.find(5, "A point.", confirmed=False)
    await asyncio.gather(run.find(5, "A point."), run.find(5, "a  POINT."))
    await run.submit()
    assert [post.anchor.line for post in posted("inline")] == [5]


async def test_unclassified_findings_post_at_once_even_if_the_answer_is_lost(github, pull, review, posted):
    run = await review(classify_inline_comments=False)
    github.fail("POST .*/comments", after=True)
    result = await run.find(5, "A point.")
    (comment,) = posted("inline")
    assert (result["comment_id"], result["path"], result["line"]) == (comment.id, "calc.py", 5)
    assert [entry.url for entry in run.ledger.all(Published)] == [result["html_url"]]
    assert last_reviewed_commit((await review()).thread, "review") == pull.head_sha


async def test_a_refused_comment_is_recorded_and_can_be_tried_again(github, review, posted):
    run = await review(classify_inline_comments=False)
    github.fail("POST .*/comments", 403)
    with pytest.raises(Forbidden):
        await run.find(5, "A point.")
    assert [entry.publishes for entry in run.ledger.all(Refused)] == [True]
    await run.find(5, "A point.")
    assert len(posted("inline")) == 1


async def test_a_comment_whose_line_github_rejects_is_kept_for_the_text(github, review, posted):
    github.fail("POST .*/comments", 422)
    await reviewed(review, (5, "A point."), classify_inline_comments=False)
    assert "A point." in posted("review")[0].body


@pytest.mark.parametrize("held", [True, False])
async def test_a_finding_is_not_repeated_though_moved_or_resolved(github, pull, review, posted, held):
    await reviewed(review, (5, "Why leap?"), (30, "Too far."), (50, "Outside."), classify_inline_comments=held)
    posted("inline")[1].anchor.is_resolved = True
    github.push(pull, {"calc.py": "import a\nimport b\n" + AFTER})
    before = len(github.posts)
    results = await reviewed(review, (7, "why\n LEAP?"), (32, "Too far."), (52, "Outside."))
    assert len(github.posts) == before
    assert all("already made" in result["message"] for result in results)
    assert "is open" in results[0]["message"] and "resolved" in results[1]["message"]


async def test_the_same_words_far_away_or_on_changed_code_are_a_new_finding(github, pull, review, posted):
    await reviewed(review, (5, "Why leap?"), (30, "Too far."))
    github.push(pull, {"calc.py": AFTER.replace("leap(30)", "leap(5)")})
    await reviewed(review, (30, "Why leap?"), (30, "Too far."), (6, "Name it."))
    assert [post.anchor.line for post in posted("inline")] == [5, 30, 30, 30, 6]
    assert last_reviewed_commit((await review()).thread, "review") == pull.head_sha


@pytest.mark.parametrize(("first", "again"), [(5, 4), (5, 8), (50, 51)])
async def test_the_same_words_nearby_are_dropped_even_if_called_distinct(review, first, again):
    await reviewed(review, (first, "Why leap?"))
    run = await review()
    assert "already made" in (await run.find(again, "why leap?", distinct=True))["message"]
    assert await run.submit() == ""


@pytest.mark.parametrize(
    ("first", "again"),
    [
        pytest.param({"line": 5}, {"line": 5}, id="one line"),
        pytest.param({"line": 5, "side": "LEFT"}, {"line": 5, "side": "LEFT"}, id="a deleted line"),
        pytest.param({"line": 5}, {"startLine": 4, "line": 6}, id="a range around it"),
        pytest.param({"startLine": 4, "line": 6}, {"line": 5}, id="inside its range"),
        pytest.param({"line": 50}, {"line": 50}, id="outside the diff"),
    ],
)
async def test_other_words_on_an_earlier_findings_line_are_posted_only_if_called_distinct(review, first, again):
    earlier = await review(tag_mode=True)
    await earlier.find(body="Why leap?", **first)
    await earlier.submit()
    run = await review()
    for _ in range(2):
        message = (await run.find(body="Name it.", **again))["message"]
        assert "Why leap?" in message and "distinct: true" in message and "claude.ai" not in message
    assert not run.ledger.all(Finding)
    await run.find(body="Name it.", distinct=True, **again)
    assert [finding.body for finding in run.ledger.all(Finding)] == ["Name it."]


async def test_a_review_whose_marker_names_no_lines_is_still_remembered(review, posted):
    await reviewed(review, (50, "Outside."))
    (whole,) = posted("review")
    whole.body, count = re.subn(r" lines=\w+", "", whole.body)
    (result,) = await reviewed(review, (50, "Outside."))
    assert count == 1 and "already made" in result["message"]


@pytest.mark.parametrize(
    ("given", "links"),
    [({"tag_mode": True}, 1), ({"tag_mode": True, "include_fix_links": False}, 0), ({"tag_mode": False}, 0)],
)
async def test_a_finding_gets_a_fix_link_in_tag_mode(review, posted, given, links):
    await reviewed(review, (5, f"(a) & b: {SECRET}"), **given)
    found = re.findall(r"\[Fix this\]\(https://claude.ai/code\?q=([\w%.-]+)&repo=[\w/]+\)", posted("inline")[0].body)
    assert list(map(unquote, found)) == ["In pull request #1, fix calc.py:5: (a) & b: [REDACTED]"] * links


async def test_a_fix_link_of_the_agents_own_gets_no_second(review, posted):
    await reviewed(review, (5, "A point. [Fix](https://claude.ai/code?q=it)"), tag_mode=True)
    assert posted("inline")[0].body.count("claude.ai") == 1


async def test_a_thread_gets_one_reply_until_a_person_writes(github, review, posted):
    await reviewed(review, (5, "A point."))
    (first,) = posted("inline")
    for _ in range(2):
        github.reply(first, "By design.")
        run = await review()
        await run.call("reply_to_thread", thread_id=first.id, body="It still fails.")
        github.reply(first, "Beep.", by="linter[bot]")
        for each in (run, await review()):
            with pytest.raises(ToolError, match="until a person"):
                await each.call("reply_to_thread", thread_id=first.id, body="Really.")
    assert sum("It still fails." in post.body for post in posted("inline")) == 2


@pytest.mark.parametrize(("login", "standing"), [("outsider", 1), ("maintainer", 0)])
async def test_a_thumbs_down_dismisses_a_finding_only_with_write_access(github, review, posted, login, standing):
    await reviewed(review, (5, "A point."))
    posted("inline")[0].anchor.thumbs_down.append(github.user(login))
    assert (await review()).ledger.count_findings() == standing


async def test_a_dismissed_finding_gets_no_reply(github, review, posted):
    await reviewed(review, (5, "A point."))
    (first,) = posted("inline")
    first.anchor.thumbs_down.append(github.user("maintainer"))
    with pytest.raises(ToolError, match="until a person"):
        await (await review()).call("reply_to_thread", thread_id=first.id, body="But it fails.")


async def test_without_a_thumbs_down_nobodys_access_is_looked_up(github, review):
    await reviewed(review, (5, "A point."))
    assert (await review()).ledger.count_findings() == 1 and not github.seen("/permission")


async def test_markers_count_only_in_own_posts(github, review, posted):
    await reviewed(review, (5, "A point."))
    for post in github.posts:
        post.author = github.user("imitator")
    run = await review()
    assert (own_findings(run.thread), last_reviewed_commit(run.thread, "review")) == ([], "")
    assert (await run.find(5, "A point."))["buffered"]


async def test_own_threads_can_be_answered_and_resolved(review, posted):
    await reviewed(review, (5, "A point."))
    (first,), run = posted("inline"), await review()
    await run.call("reply_to_thread", thread_id=first.id, body=f"Fixed, {SECRET}.")
    await run.call("resolve_thread", thread_id=str(first.id))
    reply = posted("inline")[1]
    assert reply.reply_to == first.id and reply.body.startswith("Fixed, ") and SECRET not in reply.body
    assert not first.anchor.is_resolved
    await run.submit()
    assert first.anchor.is_resolved and run.ledger.count_findings() == 0


async def test_threads_of_people_and_of_other_tools_are_left_alone(github, pull, review):
    theirs = github.inline(pull, f"Mine.\n\n{Marker('finding', fingerprint='0')}", "calc.py", 5)
    github.reply(theirs, f"An answer.\n\n{Marker('finding')}", by=ACTIONS_BOT)
    linters = github.inline(pull, "E501", "calc.py", 5, by=ACTIONS_BOT)
    run = await review()
    for post in (theirs, linters):
        for tool, more in (("resolve_thread", {}), ("reply_to_thread", {"body": "No."})):
            with pytest.raises(ToolError, match="not yours"):
                await run.call(tool, thread_id=post.id, **more)
    assert not github.writes


async def test_resolving_names_the_permission_that_it_lacks(github, review, posted):
    await reviewed(review, (5, "A point."))
    run = await review(token=github.issue_token(permissions={"pull_requests": "write", "contents": "read"}))
    await run.call("resolve_thread", thread_id=posted("inline")[0].id)
    with pytest.raises(Forbidden, match="contents: write"):
        await run.submit()


async def test_by_default_a_review_can_only_comment(review):
    run = await review()
    assert run.tools["conclude_review"].description.endswith("Allowed verdicts: comment.")
    with pytest.raises(ToolError, match="review_verdicts"):
        await run.call("conclude_review", verdict="approve", summary="Fine.")
    assert await run.submit() == ""


@pytest.mark.parametrize(
    ("verdict", "finished", "state"),
    [("approve", True, "APPROVED"), ("approve", False, "COMMENTED"), ("request_changes", False, "CHANGES_REQUESTED")],
)
async def test_only_a_finished_run_approves(review, posted, verdict, finished, state):
    run = await review(review_verdicts=ALL_VERDICTS)
    await run.call("conclude_review", verdict="comment", summary="Undecided.")
    await run.call("conclude_review", verdict=verdict, summary="Decided.")
    await run.submit(finished=finished)
    (whole,) = posted("review")
    assert whole.verdict == state and "Decided." in whole.body
    assert ("did not finish" in whole.body) is not finished


async def test_a_verdict_on_ones_own_pull_request_becomes_a_comment_that_says_so(github, review, posted):
    run = await review(token=github.issue_token("maintainer"), review_verdicts=ALL_VERDICTS)
    await run.find(5, "A point.")
    await run.call("conclude_review", verdict="request_changes", summary="Not yet.")
    await run.submit()
    (whole,) = posted("review")
    assert whole.verdict == "COMMENTED" and len(posted("inline")) == 1
    assert "meant to request changes" in whole.body and "your own pull request" in whole.body


async def test_refused_anchors_cost_neither_the_findings_nor_the_verdict(github, review, posted):
    run = await review(review_verdicts=ALL_VERDICTS)
    await run.find(5, SUGGESTION)
    await run.call("conclude_review", verdict="request_changes", summary="Not yet.")
    github.fail("POST .*/reviews", 422, times=2)
    await run.submit()
    (whole,) = posted("review")
    assert whole.verdict == "CHANGES_REQUESTED" and SUGGESTION in whole.body and "refused" not in whole.body


async def test_if_no_review_is_accepted_a_comment_carries_it_and_is_remembered(github, review, posted):
    github.fail("POST .*/reviews", 422, times=math.inf)
    for _ in range(2):
        await reviewed(review, (5, "A point."))
    assert ["A point." in post.body for post in posted("comment")] == [True]


async def test_a_comment_in_place_of_a_review_says_that_the_verdict_was_not_given(github, review, posted):
    run = await review(review_verdicts=ALL_VERDICTS)
    await run.call("conclude_review", verdict="request_changes", summary="Not yet.")
    github.fail("POST .*/reviews", 422, times=math.inf)
    await run.submit()
    assert "meant to request changes" in posted("comment")[0].body


async def test_a_token_that_cannot_write_is_a_problem(github, review):
    with pytest.raises(Forbidden):
        await reviewed(review, (5, "A point."), token=github.issue_token(read_only=True))


@pytest.mark.parametrize("took_effect", [True, False])
async def test_a_lost_answer_neither_doubles_nor_drops_a_review(github, review, posted, took_effect):
    for _ in range(2):  # the second says the same as the first, and must not be mistaken for it
        run = await review()
        await run.call("conclude_review", verdict="comment", summary="Fine.")
        github.fail("POST .*/reviews", after=took_effect)
        assert str(await run.submit()).endswith(str(posted("review")[-1].id))
    assert len(posted("review")) == 2


async def test_text_that_no_post_can_hold_is_continued_in_comments(review, posted):
    lines = [f"Sentence {number} of a very long finding." for number in range(4000)]
    (result,) = await reviewed(review, (5, "\n".join(lines)))
    (whole,) = posted("review")
    assert "too long" in result["message"] and read_marker(whole.body).fingerprint
    assert set(lines) <= {line for post in (whole, *posted("comment")) for line in post.body.splitlines()}


async def test_hundreds_of_findings_take_one_request_and_are_all_remembered(github, review, posted):
    findings = [(5, f"Point {number}.") for number in range(250)]
    for _ in range(2):
        await reviewed(review, *findings)
    assert (len(github.writes), len(posted("inline"))) == (1, 250)


async def test_a_dry_run_shows_the_whole_review(github, review):
    run = await review(dry_run=True, review_verdicts=ALL_VERDICTS)
    await run.find(5, SUGGESTION, startLine=4)
    await run.find(50, "Far away.")
    await run.call("conclude_review", verdict="approve", summary="Fine.")
    assert await run.submit() == ""
    (withheld,) = run.ledger.all(Withheld)
    assert all(words in withheld.text for words in ("approve", "Fine.", "calc.py:4-5", SUGGESTION, "Far away."))
    assert not github.writes


async def test_another_jobs_findings_are_known_but_its_review_is_not_taken_for_this_jobs(review):
    await reviewed(review, (5, "This leaps."))
    thread = (await review()).thread
    assert (len(own_findings(thread)), last_reviewed_commit(thread, "security")) == (1, "")


async def test_a_fixed_finding_is_not_taken_for_a_line_elsewhere_that_reads_the_same(github, pull, review, posted):
    code = AFTER.replace("leap(30)", "leap(5)")
    github.push(pull, {"calc.py": code})
    await reviewed(review, (5, "Why leap?"))
    github.push(pull, {"calc.py": code.replace("leap(5)", "walk(5)", 1)})
    await reviewed(review, (30, "Why leap?"))
    assert [post.body[:9] for post in posted("inline")] == ["Why leap?"] * 2


async def test_a_finding_is_known_again_by_its_words_whatever_link_it_had(review, posted):
    await reviewed(review, (5, "Why leap?\n\n[Fix](https://claude.ai/code?q=x)"))
    posted("inline")[0].body = re.sub(r"fingerprint=\w+", "fingerprint=0123456789ab", posted("inline")[0].body)
    (result,) = await reviewed(review, (4, "Why leap?"))
    assert "already made" in result["message"]


@pytest.mark.parametrize("ending", ["", "\n```"])
async def test_nothing_is_added_inside_a_suggestion(review, posted, ending):
    await reviewed(review, (5, f"Walk.\n```suggestion\nwalk(5){ending}"), tag_mode=True)
    assert posted("inline")[0].body.startswith("Walk.\n```suggestion\nwalk(5)\n```\n\n[Fix this]")
