from casel.harness.lab.fit import Example
from casel.harness.lab.refit_edits import refit_edits
from casel.harness.router import calibration_file

SHIPPED = calibration_file.read(calibration_file.shipped(calibration_file.OF_EDITS))
# In this project, it is new files that break tests.
EDITS = [
    Example(f"run {n % 11}", ["new file" if n % 2 else "no code"], n % 2 == 1) for n in range(60)
]


def test_a_user_s_labels_correct_the_shipped_score():
    own = refit_edits(EDITS, SHIPPED).calibration
    assert (
        own.calibrated(own.score(["new file"]))
        > 0.5
        > SHIPPED.calibrated(SHIPPED.score(["new file"]))
    )


def test_too_few_labels_change_nothing():
    assert refit_edits(EDITS[:20], SHIPPED).calibration is None
    assert refit_edits([], SHIPPED).calibration is None
