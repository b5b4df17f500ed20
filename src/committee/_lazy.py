"""Import a package's public names on first use."""

from collections.abc import Callable

from lazy_loader import attach_stub


def lazy_exports(
    package: str, init_file: str
) -> tuple[Callable[[str], object], Callable[[], list[str]], list[str]]:
    """A package's `__getattr__`, `__dir__` and `__all__`, from its `__init__.pyi`."""
    load, list_names, names = attach_stub(package, init_file)

    def get_attribute(name: str) -> object:
        try:
            return load(name)
        except AttributeError as error:
            if name not in names:
                raise
            # Python would replace an AttributeError by "cannot import name", and hide its cause.
            raise ImportError(f"Importing {package}.{name} failed: {error}") from error

    return get_attribute, list_names, names
