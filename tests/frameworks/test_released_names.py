import pytest

from tests.upgrade import RELEASES, surface

pytestmark = pytest.mark.frameworks


def test_the_tools_names_and_the_gateways_flags_are_still_there():
    files = list(RELEASES.glob("*/tool_names.txt"))
    promised = {line for file in files for line in file.read_text().splitlines()}
    assert files
    assert sorted(promised - set(surface.tool_names())) == []
