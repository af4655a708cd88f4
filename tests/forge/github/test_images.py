import pytest

from handbell.forge import images

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def download(forge, warnings):
    async def download(issue, *, is_pull=False):
        thread = await forge.thread(issue.number, is_pull=is_pull)
        posts = [*thread.comments, *thread.reviews, *(post for talk in thread.review_threads for post in talk.posts)]
        sources = [(None, issue.body), *((post, post.body) for post in posts)]
        return await forge.download_images(issue.number, sources, warnings.append)

    return download


async def test_images_of_every_kind_of_post_are_saved_by_their_content(download, github, job, warnings):
    contents = {".png": PNG, ".jpg": b"\xff\xd8\xff\xe0", ".gif": b"GIF89a", ".webp": b"RIFF\n\0\0\0WEBP"}
    urls = [github.attach(content) for content in contents.values()]
    pull = github.open_pull({"app.py": "new\n"}, body=f"![]({urls[0]})")
    github.comment(pull, f'<img width="9" src="{urls[1]}"> and again ![]({urls[0]})')
    github.review(pull, f"![]({urls[2]})")
    github.inline(pull, f"![]({urls[3]})", "app.py", 1)

    files = await download(pull, is_pull=True)

    assert {files[url].suffix: files[url].read_bytes() for url in urls} == contents
    assert ({path.parent for path in files.values()}, warnings) == ({job.downloads}, [])
    assert [request.token for request in github.seen("private-user-images")] == [""] * 4


async def test_other_addresses_cost_no_request(download, github):
    video = github.attach(b"video")
    foreign = video.replace(github.url, "https://example.com")
    assert await download(github.open_issue(body=f"{video}\n![]({foreign})")) == {}
    assert not github.seen("GET")


async def test_only_a_signed_link_to_githubs_own_storage_is_followed(download, github, warnings):
    url = github.attach(PNG)
    name = url.rpartition("/")[2]
    other_origin = github.url.replace("127.0.0.1", "localhost")
    links = [url, f"{other_origin}/private-user-images/1/2-{name}.png?jwt={github.signature}"]
    github.fail("GET .*/issues/1", 200, json={"body_html": "".join(f'<img src="{link}">' for link in links)})
    assert await download(github.open_issue(body=f"![]({url})")) == {}
    assert len(github.seen("GET")) == 1
    assert "no signed link" in warnings[0]


@pytest.mark.parametrize(
    ("content", "fault", "reason"),
    [
        (b"<svg/>", {}, "not a PNG"),
        (PNG + bytes(2**20), {}, "larger than 1 MB"),
        (PNG, {"status": 404}, "HTTP 404"),
        (PNG, {"status": 0}, "failed"),
    ],
    ids=["format", "size", "missing", "broken"],
)
async def test_one_bad_image_is_a_warning(download, github, warnings, monkeypatch, content, fault, reason):
    monkeypatch.setattr(images, "IMAGE_BYTES", 2**20)
    bad, good = github.attach(content), github.attach(PNG)
    if fault:
        github.fail(bad.rpartition("/")[2], **fault)
    assert list(await download(github.open_issue(body=f"![]({bad}) ![]({good})"))) == [good]
    [warning] = warnings
    assert bad in warning
    assert reason in warning


async def test_a_stalled_image_is_given_up(download, github, warnings, monkeypatch):
    monkeypatch.setattr(images, "IMAGE_SECONDS", 0.05)
    github.fail("private-user-images", None, delay=600)
    assert await download(github.open_issue(body=f"![]({github.attach(PNG)})")) == {}
    assert "did not arrive" in warnings[0]


async def test_past_the_limit_the_request_and_the_opening_text_come_first(download, github, warnings, monkeypatch):
    monkeypatch.setattr(images, "IMAGE_LIMIT", 2)
    opening, old, newest = (github.attach(PNG) for _ in range(3))
    issue = github.open_issue(body=f"![]({opening})")
    for url in (old, newest):
        github.comment(issue, f"![]({url})")
    assert set(await download(issue)) == {opening, newest}
    assert "has 3 images" in warnings[0]
