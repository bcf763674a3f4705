"""The tests, and pytest's workers, share what they compile."""

import os
import tempfile


def pytest_configure(config):
    if "MOE_TEST_SHARED_CACHE" not in os.environ:
        folder = tempfile.TemporaryDirectory(prefix="moec-cache-")
        config.add_cleanup(folder.cleanup)
        os.environ["MOE_TEST_SHARED_CACHE"] = folder.name
