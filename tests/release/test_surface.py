from importlib import resources

from tests.release.surface import PINNED, surface


def test_the_public_surface_is_the_pinned_one():
    """A line may be added, or gain an argument with a default. None may otherwise change."""
    assert surface() == PINNED.read_text(encoding="utf-8").splitlines()


def test_the_package_ships_its_types():
    assert resources.files("sparkdl").joinpath("py.typed").is_file()
