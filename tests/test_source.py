import re
from pathlib import Path

import handbell


def test_no_group_has_a_possessive_quantifier():
    """Python before 3.11.5, which Debian 12 has, matches `(?:…)*+` wrongly. `(?>(?:…)*)` means the same and works."""
    possessive = re.compile(r"(?<!\\)[)}][*+?]\+")
    sources = Path(handbell.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if possessive.search(path.read_text(encoding="utf-8"))] == []
