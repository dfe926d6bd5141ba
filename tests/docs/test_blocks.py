"""No code in the docs escapes the other tests here."""

import pytest
from blocks import ELSEWHERE, ROOT, Block, blocks_of


def test_blocks_are_found_with_their_headings_and_lines():
    text = "# Top\n```python\n# no heading\n```\n## Next\n- Item:\n  ~~~cpp\n  int x;\n  ~~~\n"
    assert list(blocks_of("page.md", text)) == [
        Block("page.md", "Top", 3, "python", "# no heading\n"),
        Block("page.md", "Next", 8, "cpp", "int x;\n"),
    ]


@pytest.mark.parametrize("text", ["```c++\nint x;\n```\n", "```\nint x;\n```\n", "```cpp\nint x;\n"])
def test_a_block_that_would_be_passed_over_is_an_error(text):
    with pytest.raises(ValueError, match=r"page\.md:1: "):
        list(blocks_of("page.md", text))


def test_pages_that_are_left_to_another_test_are_named_in_it():
    for (page, _), test in ELSEWHERE.items():
        assert page in (ROOT / test).read_text()
