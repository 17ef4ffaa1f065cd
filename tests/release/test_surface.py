from importlib import resources

import pytest

import sparkdl
from tests.release.surface import PINNED, broken, surface


def test_every_pinned_line_still_holds():
    assert broken(PINNED.read_text(encoding="utf-8").splitlines(), surface()) == []


def test_the_public_surface_is_the_pinned_one():
    assert surface() == PINNED.read_text(encoding="utf-8").splitlines()


@pytest.mark.parametrize(
    ("line", "holds"),
    [
        ("f(a=0, b=(1, 2), d=3, *, e=4, c=None)", True),
        ("f(a, b=(1, 2), c=None)", True),
        ("f(a, b=(1, 3), *, c=None)", False),
        ("f(a, d=3, b=(1, 2), *, c=None)", False),
        ("f(a, *, b=(1, 2), c=None)", False),
        ("f(a, b=(1, 2), *, c=None, d)", False),
        ("f(a, b=(1, 2))", False),
        ("g(a, b=(1, 2), *, c=None)", False),
    ],
)
def test_a_line_holds_if_every_call_means_what_it_did(line, holds):
    assert (broken(["f(a, b=(1, 2), *, c=None)"], [line]) == []) == holds


def test_the_package_ships_its_types():
    assert resources.files("sparkdl").joinpath("py.typed").is_file()


@pytest.mark.parametrize("package", [sparkdl, sparkdl.spark])
def test_a_package_that_loads_late_offers_its_public_names_alone(package):
    assert set(dir(package)) - {"__version__"} == set(package.__all__)
    with pytest.raises(AttributeError, match=f"'{package.__name__}' has no attribute 'absent'"):
        _ = package.absent
