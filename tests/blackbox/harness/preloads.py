"""Environments in which a child sees other host names, or another time."""

import glob
from pathlib import Path


def _preload(library):
    # The sanitizers want to be loaded first.
    return {"LD_PRELOAD": glob.glob(f"/usr/lib/*/{library}")[0], "ASAN_OPTIONS": "verify_asan_link_order=0"}


def shifted_clock(seconds):
    return {
        **_preload("faketime/libfaketimeMT.so.1"),
        "FAKETIME": f"{seconds:+}",
        "DONT_FAKE_MONOTONIC": "1",
        "TSAN_OPTIONS": f"suppressions={Path(__file__).with_name('faketime.supp')}",
    }


class Names:
    """A hosts file of the test's own, which nss_wrapper puts in place of the system's."""

    def __init__(self, directory):
        self._file = directory / "hosts"
        self._file.write_text("127.0.0.1 localhost\n")
        suppressions = directory / "suppressions"
        suppressions.write_text("mutex:libnss_wrapper.so\n")  # It unlocks what it has not locked.
        self.env = {
            "TSAN_OPTIONS": f"suppressions={suppressions}",
            **_preload("libnss_wrapper.so"),
            "NSS_WRAPPER_HOSTS": self._file,
            "NSS_WRAPPER_DISABLE_DEEPBIND": "1",  # The sanitizers do not bear it.
        }

    def point(self, name, *addresses):
        draft = self._file.with_suffix(".new")
        draft.write_text("".join(f"{address} {name}\n" for address in addresses))
        draft.replace(self._file)
