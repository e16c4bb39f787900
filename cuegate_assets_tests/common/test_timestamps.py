import pytest

from cuegate_assets.common.timestamps import rebase_timestamps_in_text, split_timestamps_from_text


@pytest.mark.parametrize(
    ("text", "expected_timestamps", "expected_shifted_text"),
    [
        ("Look at 0:14.", [14], "Look at 0:04."),
        ("Between 1:05.5 and 1:09, watch.", [65.5, 69], "Between 0:55.5 and 0:59, watch."),
        ("Watch from 12 to 15.5 s.", [12, 15.5], "Watch from 2 to 5.5 s."),
        ("Watch second 12, for 3 seconds.", [12], "Watch second 2, for 3 seconds."),
        ("Watch the last 5 seconds of 2 cars.", [], "Watch the last 5 seconds of 2 cars."),
        ("Look at the 1:00:20 mark.", [3620], "Look at the 60:10 mark."),
    ],
)
def test_timestamps_are_extracted_and_shifted_but_durations_are_not(text, expected_timestamps, expected_shifted_text):
    assert split_timestamps_from_text(text)[0] == expected_timestamps
    assert rebase_timestamps_in_text(text, 10) == expected_shifted_text
