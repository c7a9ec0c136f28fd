"""Stand-ins for sbatch, srun, sacct and scancel, which run jobs on this machine, with no wait.

`install` writes the four scripts. Each job leaves ID.json, with its options, and ID.state beside them.
"""

import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path


def install(folder):
    folder.mkdir()
    for program in ("sbatch", "srun", "sacct", "scancel"):
        words = shlex.join([sys.executable, "-I", "-S", __file__, program, str(folder)])
        (folder / program).write_text(f'#!/bin/sh\nexec {words} "$@"\n')
        (folder / program).chmod(0o755)


def submitted(folder):
    """Return each job's options, by its id, with how many jobs were `queued` once it was."""
    return {path.stem: json.loads(path.read_text()) for path in sorted(folder.glob("*.json"))}


def states(folder):
    return {path.stem: path.read_text() for path in folder.glob("*.state")}


def set_state(folder, job_id, state):
    (folder / f"{job_id}.{os.getpid()}").write_text(state)
    (folder / f"{job_id}.{os.getpid()}").replace(folder / f"{job_id}.state")


def sbatch(folder, path):
    script, options = Path(path).read_text(), {}
    for line in script.splitlines():
        if line.startswith("#SBATCH "):
            [word] = shlex.split(line.removeprefix("#SBATCH "))
            name, _, value = word.removeprefix("--").partition("=")
            options[name] = value
    if options.get("partition") == "absent":
        sys.exit("sbatch: error: invalid partition specified: absent")
    job_id = str(101 + len(submitted(folder)))
    set_state(folder, job_id, "RUNNING")
    options["queued"] = list(states(folder).values()).count("RUNNING")
    (folder / f"{job_id}.json").write_text(json.dumps(options))
    print(f"Submitted batch job {job_id}", flush=True)
    if os.fork():
        return
    os.setsid()
    for stream in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    variables = os.environ | {"SLURM_JOB_ID": job_id}
    job = subprocess.Popen(["bash", "-c", script], cwd=options["chdir"], env=variables, process_group=0)
    (folder / f"{job_id}.pid").write_text(str(job.pid))
    status = job.wait()
    if states(folder)[job_id] == "RUNNING":
        set_state(folder, job_id, "FAILED" if status else "COMPLETED")


def srun(folder, *words):
    words = list(words)
    while words[0].startswith("--"):
        if words.pop(0) == "--output":
            path = words.pop(0).replace("%j", os.environ["SLURM_JOB_ID"]).replace("%t", "0")
    for stream in (1, 2):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), stream)
    os.execvp(words[0], words)


def sacct(folder, *words):
    print("JobID|State|NodeList")
    for job_id, state in states(folder).items():
        if job_id in words:
            print(f"{job_id}|{state}|here\n{job_id}.batch|COMPLETED|here")


def terminate(folder, job_id):
    """Signal a job and leave its state to its exit status, as `--signal` does before the time limit."""
    os.killpg(int((folder / f"{job_id}.pid").read_text()), signal.SIGTERM)


def scancel(folder, job_id, state="CANCELLED by 1000"):
    if states(folder)[job_id] == "RUNNING":
        set_state(folder, job_id, state)
        terminate(folder, job_id)


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
