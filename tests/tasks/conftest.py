from tests.support.composing import composed_once  # noqa: F401
