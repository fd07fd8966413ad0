import json
import shutil
from pathlib import Path

from casel.agents.batch import records
from casel.agents.batch.plan import Job

GOLDEN = Path(__file__).with_name("golden") / "job.json"


def test_a_record_of_the_released_version_is_written_as_it_was_read(tmp_path):
    (tmp_path / "gate").mkdir()
    shutil.copy(GOLDEN, tmp_path / "gate")
    record = records.load(tmp_path, Job("gate", "calc", "gate"))
    assert (record.status, record.attempts) == ("done", 1)
    records.save(tmp_path, record)
    assert json.loads((tmp_path / "gate/job.json").read_text()) == json.loads(GOLDEN.read_text())


def test_a_jobs_definition_has_the_hash_of_the_released_version(tmp_path):
    job = Job("n", "r", "run", "v1", "b", "t", "m", "u", "a", "s", "host")
    assert records.load(tmp_path, job).definition == "6693232467cb9afe"


def test_every_key_of_a_job_is_part_of_its_definition(tmp_path):
    job = Job("n", "r", "run")
    changed = [job._replace(**{key: "other"}) for key in Job._fields]
    definitions = {records.load(tmp_path, each).definition for each in [job, *changed]}
    assert len(definitions) == len(changed) + 1
