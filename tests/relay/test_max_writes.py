import asyncio

from handbell.domain.policy import PushPolicy

COMMENT = 'addComment(input: {subjectId: "I", body: "Hi"}) { clientMutationId }'


async def test_writes_at_once_do_not_overshoot_and_only_those_that_were_made_count(github, start, clone, logged):
    clone()
    issue, agent = github.open_issue(), await start(PushPolicy(scope="any_branch", max_writes=2))
    assert (await agent.api("POST", "~/issues/999/comments", {"body": "Lost"})).status_code == 404
    assert "max_writes" in (await agent.graphql(f"mutation {{ a: {COMMENT} b: {COMMENT} c: {COMMENT} }}")).text
    path = f"~/issues/{issue.number}/comments"
    answers = await asyncio.gather(*(agent.api("POST", path, {"body": str(number)}) for number in range(6)))
    assert sorted(answer.status_code for answer in answers) == [201, 201, 403, 403, 403, 403]
    assert (len(github.posts_on(issue)), logged().count("max_writes")) == (2, 1)
    await agent.sh("commit a; git push origin HEAD:work")
