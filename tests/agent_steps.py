"""What a scripted agent does in many whole runs, and where to look for the result."""

from handbell.rehearsal.script import bash, call
from handbell.text.marker import read_marker

FIXED = "return a + b"
EDIT = (call("Read", file_path="app.py"), call("Edit", file_path="app.py", old_string="return a - b", new_string=FIXED))
COMMIT = bash("git add app.py && git commit -m 'Add, as the name says'")
PUSH = bash("git push origin HEAD")


def answers(github):
    """The texts of handbell's comments, oldest first."""
    return [post.body for post in github.posts if post.kind != "review" and read_marker(post.body)]


def branches_with_fix(github):
    return [name for name in github.git.refs() if FIXED in github.git.read(name, "app.py")]
